#include "worker/constraint/grammar_guide.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "base/status_macros.h"
#include "base/utf8.h"

namespace pando {
namespace {

constexpr size_t kMaxRunBytes = 1024;

// Another group would fail in the same way, so no error may look like one to retry.
absl::Status BlameTheRequest(const absl::Status& status) {
  return status.ok() ? status : absl::InvalidArgumentError(status.message());
}

}  // namespace

std::optional<Guide::Forced> GrammarGuide::Next() {
  if (forces_ && run_.empty() && !std::exchange(has_looked_, true)) {
    // If looking fails, the mask is left to say why.
    run_ = FindRun().value_or(std::vector<int32_t>());
    std::ranges::reverse(run_);
  }
  if (run_.empty()) return std::nullopt;
  return Forced{.token = run_.back(), .ends = matcher_.grammar().vocabulary().is_end(run_.back())};
}

absl::Status GrammarGuide::FillMask(std::span<uint32_t> mask) {
  const auto allow = [mask](int32_t token) { mask[token / 32] |= 1U << token % 32; };
  if (const std::optional<Forced> forced = Next()) {
    std::ranges::fill(mask, 0);
    allow(forced->token);
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(BlameTheRequest(matcher_.FillMask(mask)));
  if (ends_late_) {
    const std::span<const int32_t> ends = matcher_.grammar().vocabulary().end_tokens();
    for (const int32_t token : ends) mask[token / 32] &= ~(1U << token % 32);
    if (std::ranges::count(mask, 0) == std::ssize(mask)) std::ranges::for_each(ends, allow);
  }
  return absl::OkStatus();
}

absl::Status GrammarGuide::Accept(int32_t token) {
  const std::optional<Forced> forced = Next();
  RETURN_IF_ERROR(BlameTheRequest(matcher_.Accept(token)));
  run_.resize(forced && forced->token == token ? run_.size() - 1 : 0);
  has_looked_ = false;
  last_token_ = token;
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int32_t>> GrammarGuide::FindRun() {
  const grammar::Vocabulary& vocabulary = matcher_.grammar().vocabulary();
  std::vector<int32_t> run;
  if (matcher_.MustEnd() && !vocabulary.end_tokens().empty()) {
    run.push_back(vocabulary.end_tokens().front());
    return run;
  }
  ASSIGN_OR_RETURN(const std::string forced, matcher_.ForcedBytes(kMaxRunBytes));
  if (forced.empty()) return run;
  ASSIGN_OR_RETURN(const size_t held_back, matcher_.MergeableSuffix(forced));

  // A tokenizer can normalise text, or find a special token in it. The run stops short of both.
  std::string_view rest = std::string_view(forced).substr(0, forced.size() - held_back);
  size_t whole_characters = 0;
  for (const int32_t token : Tokenize(forced)) {
    if (token >= vocabulary.size() || !vocabulary.is_text(token) ||
        !rest.starts_with(vocabulary.bytes(token))) {
      break;
    }
    rest.remove_prefix(vocabulary.bytes(token).size());
    run.push_back(token);
    const bool inside_character = !StartsCharacter(*rest.data());
    if (!inside_character) whole_characters = run.size();
  }
  run.resize(whole_characters);
  return run;
}

// Where a word begins can depend on what stands before it, so the last token is encoded with it.
std::vector<int32_t> GrammarGuide::Tokenize(const std::string& forced) const {
  if (last_token_ >= 0 && IsValidUtf8(tokenizer_.TokenBytes(last_token_))) {
    const auto both =
        tokenizer_.EncodeContinuation(std::string(tokenizer_.TokenBytes(last_token_)) + forced);
    if (both.ok() && !both->empty() && both->front() == last_token_) {
      return {both->begin() + 1, both->end()};
    }
  }
  return tokenizer_.EncodeContinuation(forced).value_or(std::vector<int32_t>());
}

}  // namespace pando
