// What a long prompt does to other streams, and how costs grow with prompts, queues and the tree.

#include <algorithm>
#include <array>
#include <atomic>
#include <latch>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "tools/bench/bench.h"
#include "tools/bench/concurrently.h"
#include "tools/bench/costs.h"

namespace pando::bench {
namespace {

constexpr int kLongPrompt = 3000;
constexpr int kStreamTokens = 1000;

constexpr int kFactor = 10;
constexpr int kUsualPrompt = 400;
constexpr int kLoadedDecodeTokens = 32;
constexpr int kUsualQueue = 64;  // It fills a CPU's seats, so a longer one gains no larger batch.
constexpr int kUsualNodes = 300;
constexpr int kShortPrompt = 8;
constexpr int kShortAnswer = 4;

// Streams that decode for as long as one long prompt takes.
class Bystanders {
 public:
  Bystanders(const Session& session, int streams)
      : session_(session), started_(streams), gaps_(streams) {}

  absl::Status Measure(const std::string& prefix, Report& report) {
    const int streams = static_cast<int>(gaps_.size());
    const auto run = [&](int task) { return task == streams ? Prefill() : Stream(gaps_[task]); };
    RETURN_IF_ERROR(TimeConcurrently(streams + 1, streams + 1, run).status());
    report.Add(prefix + "longest_gap_s", absl::ToDoubleSeconds(std::ranges::max(gaps_)));
    report.Add(prefix + "prefill_s", prefill_seconds_);
    report.Add(prefix + "stream_messages_per_s", 1.0 * arrivals_ / streams / prefill_seconds_);
    return absl::OkStatus();
  }

  double prefill_seconds() const { return prefill_seconds_; }

 private:
  absl::Status Prefill() {
    started_.wait();
    prefilling_ = true;
    const absl::StatusOr<Answer> answer = session_.Generate(ColdCall(kLongPrompt, 1));
    ended_ = true;
    if (answer.ok()) prefill_seconds_ = answer->first_token_seconds;
    return answer.status();
  }

  absl::Status Stream(absl::Duration& longest) {
    bool counted = false;
    absl::Status status;
    while (status.ok() && !ended_) {
      absl::Time last = absl::InfiniteFuture();  // A request's first token follows no gap.
      Call call = ColdCall(kShortPrompt, kStreamTokens);
      call.on_tokens = [&] {
        const absl::Time now = SteadyNow();
        if (prefilling_) {
          longest = std::max(longest, now - last);
          ++arrivals_;
        }
        last = now;
        if (!std::exchange(counted, true)) started_.count_down();
        return !ended_;
      };
      status = session_.Generate(call).status();
    }
    if (!counted) started_.count_down();
    return status;
  }

  const Session& session_;
  std::latch started_;
  std::vector<absl::Duration> gaps_;  // The longest of each stream.
  std::atomic<bool> prefilling_ = false;
  std::atomic<bool> ended_ = false;
  std::atomic<int> arrivals_ = 0;
  double prefill_seconds_ = 0;
};

absl::StatusOr<Report> RunGap(const Options& options) {
  const int streams = Or(options.concurrency, 4);
  Report report = {.name = "gap",
                   .settings = {{"streams", absl::StrCat(streams)},
                                {"prompt_tokens", absl::StrCat(kLongPrompt)}}};
  const std::string pool = PoolFlag(options, 2 * kLongPrompt + streams * kStreamTokens);
  ASSIGN_OR_RETURN(const Sides sides,
                   OpenSides(options, {pool}, {pool, "--token-gap-seconds=0"}, report));
  for (int repeat = 1; repeat <= options.repeats; ++repeat) {
    Log(Severity::kInfo, "measuring", {{"repeat", repeat}, {"of", options.repeats}});
    Bystanders bounded(sides[0], streams);
    Bystanders unbounded(sides[1], streams);
    RETURN_IF_ERROR(bounded.Measure("", report));
    RETURN_IF_ERROR(unbounded.Measure("unbounded_", report));
    report.Add("prefill_slowdown", bounded.prefill_seconds() / unbounded.prefill_seconds());
  }
  report.Add("bound_s", options.token_gap_seconds);
  return report;
}

struct TokenCost {
  double seconds = 0;
  double scheduler_seconds = 0;
};

// Short requests, all sent at once. An empty `salt` gives each its own.
absl::StatusOr<TokenCost> TimeBurst(const Session& session, int requests, const std::string& salt,
                                    int round) {
  const auto settled = [&session]() -> absl::StatusOr<Facts> {
    // A group's totals reach the router with its next heartbeat.
    ASSIGN_OR_RETURN(Facts facts, session.GetFacts());
    for (double earlier = -1; facts.step_seconds != earlier;) {
      earlier = facts.step_seconds;
      absl::SleepFor(absl::Milliseconds(300));
      ASSIGN_OR_RETURN(facts, session.GetFacts());
    }
    return facts;
  };
  const auto ask = [&](int request) {
    Call call = ColdCall(kShortPrompt, kShortAnswer);
    call.salt = salt.empty() ? call.salt : salt;
    call.tokens[0] = request % kFactor;
    call.tokens[1] = kFactor + request / kFactor;
    call.tokens[2] = round % 251;
    return session.Generate(call).status();
  };
  ASSIGN_OR_RETURN(const Facts before, settled());
  ASSIGN_OR_RETURN(const double seconds, TimeConcurrently(requests, requests, ask));
  ASSIGN_OR_RETURN(const Facts after, settled());
  const double tokens = requests * (kShortPrompt + kShortAnswer);
  return TokenCost{seconds / tokens, (after.scheduler_seconds - before.scheduler_seconds) / tokens};
}

void AddGrowth(const std::string& name, TokenCost usual, TokenCost large, Report& report) {
  report.Add(name + "_growth", large.seconds / usual.seconds);
  report.Add(name + "_usual_scheduler_us", usual.scheduler_seconds * 1e6);
  report.Add(name + "_large_scheduler_us", large.scheduler_seconds * 1e6);
}

// Each node is a number's digits, so it adds one token to the node of a smaller number.
absl::Status GrowTree(const Session& session, int nodes, const std::string& salt) {
  const auto add = [&](int node) {
    Call call = {.salt = salt};
    for (const char digit : absl::StrCat(node)) call.tokens.push_back(digit - '0');
    return session.Generate(call).status();
  };
  return TimeConcurrently(nodes, kUsualQueue, add).status();
}

absl::Status ScaleTree(const Options& options, Report& report) {
  const std::string pool = PoolFlag(options, 16384);
  ASSIGN_OR_RETURN(const Sides sides, OpenSides(options, {pool}, {pool}, report));
  const std::string salt = FreshSalt();
  RETURN_IF_ERROR(GrowTree(sides[0], kUsualNodes, salt));
  RETURN_IF_ERROR(GrowTree(sides[1], kFactor * kUsualNodes, salt));
  for (int repeat = 0; repeat < options.repeats; ++repeat) {
    ASSIGN_OR_RETURN(const TokenCost usual, TimeBurst(sides[0], kUsualQueue, salt, repeat));
    ASSIGN_OR_RETURN(const TokenCost large, TimeBurst(sides[1], kUsualQueue, salt, repeat));
    AddGrowth("tree", usual, large, report);
  }
  return absl::OkStatus();
}

absl::Status ScalePrompt(const Session& session, const Costs& costs, Report& report) {
  constexpr std::array kLengths = {kUsualPrompt, kFactor * kUsualPrompt};
  std::array<double, 2> prefill = {};
  std::array<double, 2> decode = {};
  for (const int i : {0, 1}) {
    Call call = ColdCall(kLengths[i], 1);
    ASSIGN_OR_RETURN(const Answer cold, session.Generate(call));
    call.max_tokens = kLoadedDecodeTokens;
    ASSIGN_OR_RETURN(const Answer cached, session.Generate(call));
    prefill[i] = cold.first_token_seconds / kLengths[i];
    decode[i] = cached.first_token_seconds + cached.later_seconds;
  }
  report.Add("prefill_growth", prefill[1] / prefill[0]);
  report.Add("prefill_growth_of_arithmetic",
             costs.PrefillFlops(kLengths[1]) / costs.PrefillFlops(kLengths[0]) / kFactor);
  const double usual = kLengths[0] + kLoadedDecodeTokens / 2.0;
  const double large = kLengths[1] + kLoadedDecodeTokens / 2.0;
  report.Add("decode_growth", decode[1] / decode[0]);
  report.Add("decode_growth_of_bytes", costs.DecodeBytes(large) / costs.DecodeBytes(usual));
  report.Add("decode_growth_of_arithmetic", costs.DecodeFlops(large) / costs.DecodeFlops(usual));
  return absl::OkStatus();
}

absl::StatusOr<Report> RunScaling(const Options& options) {
  const auto both = [](int usual) { return absl::StrCat(usual, " and ", kFactor * usual); };
  Report report = {.name = "scaling",
                   .settings = {{"prompt_tokens", both(kUsualPrompt)},
                                {"queue", both(kUsualQueue)},
                                {"tree_nodes", both(kUsualNodes)}}};
  RETURN_IF_ERROR(ScaleTree(options, report));
  ASSIGN_OR_RETURN(const Session session, Session::Open(options.target, {PoolFlag(options, 8192)}));
  ASSIGN_OR_RETURN(const Facts facts, session.GetFacts());
  ASSIGN_OR_RETURN(const Costs costs, CostsOf(options, facts));
  RETURN_IF_ERROR(session.Generate(ColdCall(kUsualPrompt, kShortAnswer)).status());  // To warm up.
  for (int repeat = 1; repeat <= options.repeats; ++repeat) {
    Log(Severity::kInfo, "measuring", {{"repeat", repeat}, {"of", options.repeats}});
    RETURN_IF_ERROR(ScalePrompt(session, costs, report));
    ASSIGN_OR_RETURN(const TokenCost usual, TimeBurst(session, kUsualQueue, "", 0));
    ASSIGN_OR_RETURN(const TokenCost large, TimeBurst(session, kFactor * kUsualQueue, "", 0));
    AddGrowth("queue", usual, large, report);
  }
  return report;
}

const bool kHeavyLoadsRegistered = Register("gap", RunGap) && Register("scaling", RunScaling);

}  // namespace
}  // namespace pando::bench
