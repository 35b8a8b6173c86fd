// Many concurrent requests: what the cache gains, and plain throughput.

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/prefix_hash.h"
#include "base/status_macros.h"
#include "tools/bench/bench.h"
#include "tools/bench/concurrently.h"
#include "tools/bench/optimal_hits.h"
#include "tools/bench/programs.h"
#include "tools/bench/prompts.h"

namespace pando::bench {
namespace {

struct Workload {
  std::string name;
  Prompts prompts;
  bool chat = false;  // Messages, as against one raw prompt.
  int max_tokens = 0;
  int concurrency = 0;
};

struct Pass {
  double seconds = 0;
  double prompt_tokens = 0;
  double cached_tokens = 0;
  double scheduler_share = 0;
  std::vector<Exchange> exchanges;
};

absl::Status WarmUp(const Session& session) {
  return session
      .Generate({.tokens = std::vector<int32_t>(64, 1), .max_tokens = 4, .salt = FreshSalt()})
      .status();
}

// An empty `salt` gives each request a cache of its own.
absl::Status Converse(const Session& session, const Workload& workload,
                      const std::vector<std::string>& turns, const std::string& salt, Pass& pass) {
  Call call = {.max_tokens = workload.max_tokens};
  for (const std::string& turn : turns) {
    std::vector<int32_t> prompt;
    if (workload.chat) {
      call.messages.emplace_back("user", turn);
      ASSIGN_OR_RETURN(prompt, session.TokenizeMessages(call));
    } else {
      ASSIGN_OR_RETURN(prompt, session.Tokenize(turn));
      call.tokens = prompt;
    }
    call.salt = salt.empty() ? FreshSalt() : salt;
    ASSIGN_OR_RETURN(Answer answer, session.Generate(call));
    if (workload.chat) call.messages.emplace_back("assistant", answer.text);
    pass.prompt_tokens += answer.prompt_tokens;
    pass.cached_tokens += answer.cached_tokens;
    pass.exchanges.push_back({std::move(prompt), std::move(answer.tokens)});
  }
  return absl::OkStatus();
}

absl::StatusOr<Pass> RunPass(const Target& target, const Workload& workload, bool cache,
                             Report& report) {
  ASSIGN_OR_RETURN(const Session session,
                   cache ? Session::Open(target) : Session::Open(target, {"--no-prefix-cache"}));
  RETURN_IF_ERROR(WarmUp(session));
  ASSIGN_OR_RETURN(const Facts before, Describe(session, report));
  // A running server's cache cannot be switched off, but salts can keep every request from it.
  const std::string salt = cache || target.server.empty() ? FreshSalt() : "";
  const auto& conversations = workload.prompts.conversations;
  std::vector<Pass> parts(conversations.size());
  Pass pass;
  ASSIGN_OR_RETURN(
      pass.seconds,
      TimeConcurrently(static_cast<int>(parts.size()), workload.concurrency, [&](int i) {
        return Converse(session, workload, conversations[i], salt, parts[i]);
      }));
  for (const Pass& part : parts) {
    pass.prompt_tokens += part.prompt_tokens;
    pass.cached_tokens += part.cached_tokens;
    pass.exchanges.insert(pass.exchanges.end(), part.exchanges.begin(), part.exchanges.end());
  }
  ASSIGN_OR_RETURN(const Facts after, session.GetFacts());
  pass.scheduler_share = (after.scheduler_seconds - before.scheduler_seconds) /
                         std::max(after.step_seconds - before.step_seconds, 1e-9);
  return pass;
}

// At most `most` of the conversations, evenly spread, one at a time.
Workload SampleOf(const Workload& workload, size_t most) {
  const auto& all = workload.prompts.conversations;
  const size_t count = std::min(most, all.size());
  Workload sample = workload;
  sample.concurrency = 1;
  sample.prompts.conversations.resize(count);
  for (size_t i = 0; i < count; ++i) sample.prompts.conversations[i] = all[i * all.size() / count];
  return sample;
}

absl::StatusOr<Report> CompareWithNoCache(const Options& options, const Workload& workload) {
  Report report = {
      .name = workload.name,
      .settings = {{"prompts", workload.prompts.source},
                   {"conversations", absl::StrCat(workload.prompts.conversations.size())},
                   {"concurrency", absl::StrCat(workload.concurrency)},
                   {"new_tokens", absl::StrCat(workload.max_tokens)}}};
  const Workload sample = SampleOf(workload, options.requests > 0 ? options.requests : 8);
  for (int repeat = 1; repeat <= options.repeats; ++repeat) {
    Log(Severity::kInfo, "measuring", {{"repeat", repeat}, {"of", options.repeats}});
    ASSIGN_OR_RETURN(const Pass cached, RunPass(options.target, workload, true, report));
    ASSIGN_OR_RETURN(const Pass plain, RunPass(options.target, workload, false, report));
    ASSIGN_OR_RETURN(const Pass alone, RunPass(options.target, sample, true, report));
    ASSIGN_OR_RETURN(const Pass sequential, RunPass(options.target, sample, false, report));
    CompareWithSequential({.programs = static_cast<int>(workload.prompts.conversations.size()),
                           .batch_seconds = cached.seconds,
                           .sample = static_cast<int>(sample.prompts.conversations.size()),
                           .alone_seconds = alone.seconds,
                           .sequential_seconds = sequential.seconds},
                          report);
    const auto requests = static_cast<double>(cached.exchanges.size());
    const auto optimal = static_cast<double>(OptimalHits(cached.exchanges));
    double same = 0;
    for (size_t i = 0; i < cached.exchanges.size(); ++i) {
      if (cached.exchanges[i].output == plain.exchanges[i].output) ++same;
    }
    report.Add("speedup", plain.seconds / cached.seconds);
    report.Add("requests_per_s", requests / cached.seconds);
    report.Add("requests_per_s_without_cache", requests / plain.seconds);
    report.Add("mean_prompt_tokens", cached.prompt_tokens / requests);
    report.Add("hit_rate", cached.cached_tokens / cached.prompt_tokens);
    report.Add("hit_rate_of_optimal", optimal > 0 ? cached.cached_tokens / optimal : 1);
    report.Add("same_answers", same / requests);
    report.Add("scheduler_share", cached.scheduler_share);
  }
  return report;
}

absl::StatusOr<Report> RunFewShot(const Options& options) {
  ASSIGN_OR_RETURN(Prompts prompts, FewShotPrompts(options.data, Or(options.requests, 32)));
  return CompareWithNoCache(
      options, {"few-shot", std::move(prompts), false, 16, Or(options.concurrency, 16)});
}

absl::StatusOr<Report> RunChat(const Options& options) {
  ASSIGN_OR_RETURN(Prompts prompts, ChatPrompts(options.data, Or(options.requests, 80)));
  return CompareWithNoCache(options,
                            {"chat", std::move(prompts), true, 64, Or(options.concurrency, 16)});
}

absl::StatusOr<Report> RunThroughput(const Options& options) {
  constexpr int kTokens = 128;
  Report report = {.name = "throughput"};
  ASSIGN_OR_RETURN(const Session session, Session::Open(options.target));
  ASSIGN_OR_RETURN(const Facts facts, Describe(session, report));
  const bool cpu = facts.device.starts_with("cpu");
  const int concurrency = Or(options.concurrency, cpu ? 32 : 512);
  const int requests = Or(options.requests, (cpu ? 1 : 4) * concurrency);
  report.settings["concurrency"] = absl::StrCat(concurrency);
  report.settings["requests"] =
      absl::StrCat(requests, ", each of 128 random tokens in and 128 out");
  RETURN_IF_ERROR(WarmUp(session));
  for (int repeat = 0; repeat < options.repeats; ++repeat) {
    ASSIGN_OR_RETURN(
        const double seconds, TimeConcurrently(requests, concurrency, [&](int request) {
          Call call = {.max_tokens = kTokens, .salt = FreshSalt()};
          for (int i = 0; i < kTokens; ++i) {
            call.tokens.push_back(static_cast<uint8_t>(StableHash(absl::StrCat(i), request)));
          }
          return session.Generate(call).status();
        }));
    report.Add("output_tokens_per_s", 1.0 * requests * kTokens / seconds);
  }
  return report;
}

const bool kWorkloadsRegistered = Register("few-shot", RunFewShot) && Register("chat", RunChat) &&
                                  Register("throughput", RunThroughput);

}  // namespace
}  // namespace pando::bench
