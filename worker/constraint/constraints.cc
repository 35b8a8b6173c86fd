#include "worker/constraint/constraints.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "grammar/compile.h"
#include "grammar/schema/json_schema.h"
#include "worker/constraint/grammar_guide.h"
#include "worker/constraint/model_vocabulary.h"

namespace pando {
namespace {

using Kind = ConstraintSpec::Kind;

constexpr size_t kMaxWaiting = 1024;
constexpr size_t kMaxKept = 4096;
// No grammar's lazily built states take more than this part of the cache.
constexpr int kSharesOfCache = 16;

// With the namespace, so that no user can learn of another's schemas by timing.
std::string KeyOf(const ConstraintSpec& spec, std::string_view cache_namespace) {
  std::string key = absl::StrCat(static_cast<int>(spec.kind), spec.starts_text ? "s" : "c");
  const auto add = [&key](std::string_view text) { absl::StrAppend(&key, text.size(), ":", text); };
  add(cache_namespace);
  add(spec.text);
  std::ranges::for_each(spec.choices, add);
  for (const ConstraintSpec::Rule& rule : spec.rules) {
    absl::StrAppend(&key, "r", static_cast<int>(rule.kind), ":");
    add(rule.name);
    add(rule.text);
  }
  return key;
}

grammar::ExternalRule ToExternal(const ConstraintSpec::Rule& rule) {
  if (rule.kind == Kind::kRegex) return grammar::RegexRule(rule.name, rule.text);
  if (rule.kind == Kind::kTextWithout) return grammar::TextWithoutRule(rule.name, rule.text);
  return grammar::JsonSchemaRule(rule.name, rule.text);
}

absl::StatusOr<std::shared_ptr<const grammar::Grammar>> Build(
    const std::shared_ptr<const grammar::Vocabulary>& vocabulary, const ConstraintSpec& spec,
    const grammar::CompileOptions& options) {
  if (spec.kind == Kind::kRegex) return grammar::CompileRegex(vocabulary, spec.text, options);
  if (spec.kind == Kind::kChoices)
    return grammar::CompileChoices(vocabulary, spec.choices, options);
  if (spec.kind == Kind::kJsonSchema) {
    return grammar::CompileJsonSchema(vocabulary, spec.text, options);
  }
  std::vector<grammar::ExternalRule> rules;
  std::ranges::transform(spec.rules, std::back_inserter(rules), ToExternal);
  return grammar::CompileGbnf(vocabulary, spec.text, rules, options);
}

}  // namespace

Constraints::Constraints(ConstraintOptions options)
    : options_(std::move(options)), thread_([this] { Run(); }) {}

Constraints::~Constraints() {
  {
    const absl::MutexLock lock(mutex_);
    stopping_ = true;
  }
  thread_.join();
}

void Constraints::Compile(const ConstraintSpec& spec, std::string_view cache_namespace, Done done) {
  std::string key = KeyOf(spec, cache_namespace);
  GrammarPtr known;
  {
    const absl::MutexLock lock(mutex_);
    known = Find(key);
    Trim();
    if (known == nullptr && jobs_.size() < kMaxWaiting) {
      jobs_.push_back({std::move(key), spec, std::move(done), std::string(cache_namespace)});
      return;
    }
  }
  if (known != nullptr) return done(GuideFor(std::move(known), spec));
  done(absl::ResourceExhaustedError("too many constraints are waiting to be compiled"));
}

int64_t Constraints::memory_bytes() const {
  const absl::MutexLock lock(mutex_);
  return Bytes();
}

void Constraints::Run() {
  std::string last_namespace;
  while (true) {
    Job job;
    {
      const auto wanted = [this] { return stopping_ || !jobs_.empty(); };
      const absl::MutexLock lock(mutex_, absl::Condition(&wanted));
      if (stopping_) return;
      // No namespace has two turns in a row while another waits.
      auto next = std::ranges::find_if(
          jobs_, [&](const Job& other) { return other.cache_namespace != last_namespace; });
      if (next == jobs_.end()) next = jobs_.begin();
      job = std::move(*next);
      jobs_.erase(next);
    }
    last_namespace = job.cache_namespace;
    if (absl::StatusOr<GrammarPtr> grammar = FindOrBuild(job); grammar.ok()) {
      job.done(GuideFor(std::move(*grammar), job.spec));
    } else {
      Refuse(job, grammar.status());
    }
  }
}

void Constraints::Refuse(const Job& job, const absl::Status& why) {
  std::vector<Done> refused = {job.done};
  {
    const absl::MutexLock lock(mutex_);
    for (Job& other : jobs_) {
      if (other.key == job.key) refused.push_back(std::move(other.done));
    }
    std::erase_if(jobs_, [&](const Job& other) { return other.key == job.key; });
  }
  for (const Done& done : refused) done(why);
}

absl::StatusOr<Constraints::GrammarPtr> Constraints::FindOrBuild(const Job& job) {
  {
    const absl::MutexLock lock(mutex_);
    if (GrammarPtr known = Find(job.key)) return known;
  }
  if (vocabulary_ == nullptr) {
    vocabulary_ =
        VocabularyOf(*options_.tokenizer, options_.sampleable_tokens, options_.end_tokens);
  }
  const absl::StatusOr<GrammarPtr> built = Build(
      vocabulary_, job.spec,
      {.skip_leading_space = job.spec.starts_text && options_.tokenizer->strips_leading_space(),
       .cache_bytes = options_.cache_bytes / kSharesOfCache});
  // Even one that is past a budget: asking again would not help.
  if (!built.ok()) return absl::InvalidArgumentError(built.status().message());

  const absl::MutexLock lock(mutex_);
  entries_.push_back({job.key, *built});
  by_key_[entries_.back().key] = std::prev(entries_.end());
  if (Trim()) return *built;
  by_key_.erase(entries_.back().key);
  entries_.pop_back();
  return absl::ResourceExhaustedError(
      "the constraints in use fill the worker's --constraint-cache");
}

std::shared_ptr<const Guide> Constraints::GuideFor(GrammarPtr grammar,
                                                   const ConstraintSpec& spec) const {
  return std::make_shared<GrammarGuide>(std::move(grammar), *options_.tokenizer, spec);
}

Constraints::GrammarPtr Constraints::Find(std::string_view key) {
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return nullptr;
  entries_.splice(entries_.end(), entries_, found->second);
  return found->second->grammar;
}

int64_t Constraints::Bytes() const {
  int64_t bytes = 0;
  for (const Entry& entry : entries_)
    bytes += std::ssize(entry.key) + entry.grammar->memory_bytes();
  return bytes;
}

bool Constraints::Trim() {
  int64_t bytes = Bytes();
  for (auto entry = entries_.begin();
       entry != entries_.end() && (bytes > options_.cache_bytes || entries_.size() > kMaxKept);) {
    if (entry->grammar.use_count() > 1) {
      ++entry;
      continue;
    }
    bytes -= std::ssize(entry->key) + entry->grammar->memory_bytes();
    by_key_.erase(entry->key);
    entry = entries_.erase(entry);
  }
  if (bytes <= options_.cache_bytes) return true;
  // What is left is in use, but its states and masks can be built again.
  for (const Entry& entry : entries_) entry.grammar->DropCaches();
  return Bytes() <= options_.cache_bytes;
}

}  // namespace pando
