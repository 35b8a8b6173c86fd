#include "tools/bench/router_fleet.h"

#include <algorithm>
#include <deque>
#include <memory>
#include <numeric>
#include <vector>

#include "base/clock.h"
#include "base/format.h"
#include "base/status_macros.h"
#include "router/policy/balancer.h"
#include "tools/sim/random.h"

namespace pando::bench {
namespace {

using router::CacheUpdate;
using router::HashedPrompt;

constexpr int kGroups = 1000;
constexpr int kBlocksPerGroup = 10'000;
constexpr int kConversationTokens = 8000;
constexpr int kSystemTokens = 512;  // Every prompt starts with them, and every group holds them.
constexpr int kNewTokensOfATurn = 512;
constexpr int kOpenRoutes = 4 * kGroups;
constexpr int kBlocksPerReport = 128;
constexpr int kChurnedPrompts = 2000;

double MicrosecondsSince(absl::Time start) {
  return absl::ToDoubleMicroseconds(SteadyNow() - start);
}

double Quantile(std::vector<double> values, double share) {
  const auto place = values.begin() + static_cast<int>(share * static_cast<double>(values.size()));
  std::ranges::nth_element(values, place);
  return *place;
}

// Groups that each hold their latest conversations, and a router's balancer that hears of them.
class Fleet {
 public:
  absl::Status Fill() {
    for (int group = 0; group < kGroups; ++group) {
      balancer.Join(group, {1, "bench", 131'072});
      RETURN_IF_ERROR(Report(group, {true, HashedPrompt(1, "", Tokens(0, kSystemTokens)).blocks}));
      while (balancer.indexed_blocks() < (group + 1) * kBlocksPerGroup) {
        RETURN_IF_ERROR(Report(group, {true, OwnBlocks(Adopt(group))}));
      }
    }
    return absl::OkStatus();
  }

  // Groups replace their oldest conversations. Returns block events a second.
  absl::StatusOr<double> Churn(int prompts) {
    double blocks = 0;
    double microseconds = 0;
    for (; prompts > 0; --prompts) {
      const int group = random_.Below(kGroups);
      const int oldest = groups_[group].conversations.front();
      groups_[group].conversations.pop_front();
      for (const auto& [stored, conversation] : {std::pair(false, oldest), {true, Adopt(group)}}) {
        const std::vector<uint64_t> all = OwnBlocks(conversation);
        blocks += static_cast<double>(all.size());
        const absl::Time start = SteadyNow();
        for (auto next = all.begin(); next != all.end();) {
          const auto end = next + std::min<int64_t>(kBlocksPerReport, all.end() - next);
          RETURN_IF_ERROR(Report(group, {stored, {std::exchange(next, end), end}}));
        }
        microseconds += MicrosecondsSince(start);
      }
    }
    return blocks / microseconds * 1e6;
  }

  // Hashes and places a next turn, or a new conversation. Returns the microseconds that it took.
  absl::StatusOr<double> Route(bool next_turn) {
    const int home = random_.Below(kGroups);
    const int conversation = next_turn ? groups_[home].conversations.back() : ++conversations_;
    std::vector<int32_t> tokens = Tokens(conversation, kConversationTokens);
    std::fill(tokens.end() - kNewTokensOfATurn, tokens.end(), ++conversations_);

    const absl::Time start = SteadyNow();
    const auto prompt = std::make_shared<const HashedPrompt>(1, "", std::move(tokens));
    ASSIGN_OR_RETURN(router::Route route, balancer.Place({.prompts = {&prompt, 1}}, start));
    const double took = MicrosecondsSince(start);

    if (route.best.tokens !=
        (next_turn ? kConversationTokens - kNewTokensOfATurn : kSystemTokens)) {
      return absl::InternalError("the router missed a prefix that a group holds");
    }
    open_.push_back(std::move(route));
    if (open_.size() > kOpenRoutes) {
      balancer.Close(open_.front());
      open_.pop_front();
    }
    return took;
  }

  router::Balancer balancer{{}};

 private:
  struct Group {
    uint64_t sequence = 0;
    std::deque<int> conversations;
  };

  static std::vector<int32_t> Tokens(int conversation, int count) {
    std::vector<int32_t> tokens(count, conversation);
    std::iota(tokens.begin(), tokens.begin() + kSystemTokens, 0);
    return tokens;
  }

  static std::vector<uint64_t> OwnBlocks(int conversation) {
    const HashedPrompt prompt(1, "", Tokens(conversation, kConversationTokens - kNewTokensOfATurn));
    return {prompt.blocks.begin() + kSystemTokens / kHashBlockTokens, prompt.blocks.end()};
  }

  int Adopt(int group) { return groups_[group].conversations.emplace_back(++conversations_); }

  absl::Status Report(int group, CacheUpdate::Event event) {
    const uint64_t sequence = groups_[group].sequence++;
    CacheUpdate update{static_cast<uint64_t>(group), sequence, sequence == 0};
    update.events.push_back(std::move(event));
    const router::GroupLoad load{.running_requests = random_.Below(8),
                                 .prefill_tokens_per_second = 9000 + 2000 * random_.Uniform(),
                                 .decode_step_seconds = 0.01 + 0.005 * random_.Uniform(),
                                 .eviction_idle_seconds = 100 + 20 * random_.Uniform()};
    return balancer.Report(group, update, load, /*draining=*/false, SteadyNow());
  }

  sim::Random random_{1};
  std::vector<Group> groups_{kGroups};
  int conversations_ = 0;
  std::deque<router::Route> open_;
};

double TimeHashing() {
  std::vector<int32_t> tokens(100'000);
  std::iota(tokens.begin(), tokens.end(), 0);
  std::vector<double> times;
  uint64_t root = 0;
  for (int i = 0; i < 100; ++i) {
    const absl::Time start = SteadyNow();
    root = HashBlocks(root, tokens).back();
    times.push_back(MicrosecondsSince(start));
  }
  return Quantile(times, 0.5);
}

}  // namespace

absl::Status MeasureRouting(int repeats, int routes, Report& report) {
  Fleet fleet;
  RETURN_IF_ERROR(fleet.Fill());
  for (int i = 0; i < kOpenRoutes; ++i) RETURN_IF_ERROR(fleet.Route(i % 2 == 0).status());
  for (int repeat = 0; repeat < repeats; ++repeat) {
    std::vector<double> times;
    for (int i = 0; i < routes; ++i) {
      RETURN_IF_ERROR(fleet.Churn(1).status());
      ASSIGN_OR_RETURN(times.emplace_back(), fleet.Route(i % 2 == 0));
    }
    report.Add("route_p50_us", Quantile(times, 0.5));
    report.Add("route_p99_us", Quantile(times, 0.99));
    ASSIGN_OR_RETURN(const double events, fleet.Churn(kChurnedPrompts));
    report.Add("events_per_s", events);
    report.Add("hash_100k_tokens_us", TimeHashing());
    report.Add("index_bytes_per_block", static_cast<double>(fleet.balancer.index_bytes()) /
                                            static_cast<double>(fleet.balancer.indexed_blocks()));
  }
  report.settings["groups"] = WithCommas(kGroups);
  report.settings["blocks"] = WithCommas(fleet.balancer.indexed_blocks());
  report.settings["prompts in flight"] = WithCommas(kOpenRoutes);
  return absl::OkStatus();
}

}  // namespace pando::bench
