#include "router/policy/balancer.h"

#include <algorithm>
#include <memory>
#include <set>
#include <vector>

#include "gtest/gtest.h"
#include "router/policy/fair_queue.h"

namespace pando::router {
namespace {

using Tokens = std::vector<int32_t>;

// `start`, then `count` tokens that no other prompt has.
Tokens Extend(Tokens start, int count) {
  static int32_t next = 0;
  while (count-- > 0) start.push_back(next++);
  return start;
}

constexpr GroupLoad kIdle{.free_kv_tokens = 1'000'000};

// One router's view of groups that keep all that they are sent.
class Cluster {
 public:
  explicit Cluster(int groups, const BalancerOptions& options = {}) : balancer(options) {
    for (int group = 0; group < groups; ++group) Join({.fingerprint = 1});
  }

  void Join(const GroupTraits& traits) {
    balancer.Join(sequences_.size(), traits);
    sequences_.push_back(0);
    Report(sequences_.size() - 1, {});
  }

  absl::StatusOr<Route> Place(const Tokens& tokens, RouteRequest request = {},
                              std::string_view salt = "") {
    const auto prompt = std::make_shared<HashedPrompt>(1, salt, tokens);
    prompt->output_tokens = 16;
    const std::shared_ptr<const HashedPrompt> prompts[] = {prompt};
    request.prompts = prompts;
    return balancer.Place(request, now);
  }

  Route Start(const Tokens& tokens, std::string_view salt = "") {
    return Place(tokens, {.may_wait = false}, salt).value();
  }

  void Finish(const Route& route, bool computed = true) {
    if (computed) balancer.MarkComputed(route, now);
    balancer.Close(route);
  }

  void Report(GroupId group, const CacheUpdate::Event& event, const GroupLoad& load = kIdle,
              bool draining = false) {
    const uint64_t sequence = sequences_[group]++;
    const CacheUpdate update{group, sequence, sequence == 0, {event}};
    ASSERT_TRUE(balancer.Report(group, update, load, draining, now).ok());
  }

  // From start to report. Returns the group.
  int Serve(const Tokens& tokens) {
    const Route route = Start(tokens);
    Finish(route);
    Report(route.group, {true, route.prompt->blocks});
    now += absl::Milliseconds(100);
    return static_cast<int>(route.group);
  }

  // Where the prompt would go.
  Route Try(const Tokens& tokens, std::string_view salt = "") {
    Route route = Start(tokens, salt);
    Finish(route, /*computed=*/false);
    return route;
  }

  int Predict(const Tokens& tokens, std::string_view salt = "") {
    return Try(tokens, salt).predicted_cached_tokens;
  }

  Balancer balancer;
  absl::Time now;

 private:
  std::vector<uint64_t> sequences_;
};

CacheUpdate::Event Stored(const Tokens& tokens, Tier tier = Tier::kDevice) {
  return {true, HashedPrompt(1, "", tokens).blocks, tier};
}

TEST(Balancer, InterleavedConversationsStayPutAndUseEveryGroup) {
  for (const int groups : {2, 4}) {
    for (const int system_tokens : {0, 25, 400, 407}) {
      for (const int turn_tokens : {12, 40, 300}) {
        SCOPED_TRACE(testing::Message() << groups << " " << system_tokens << " " << turn_tokens);
        Cluster cluster(groups);
        const int conversations = 2 * groups;
        std::vector<Tokens> prompts(conversations, Extend({}, system_tokens));
        std::vector<int> homes;
        for (int turn = 0; turn < 6; ++turn) {
          for (int i = 0; i < conversations; ++i) {
            prompts[i] = Extend(prompts[i], turn_tokens);
            const int group = cluster.Serve(prompts[i]);
            if (turn == 0) homes.push_back(group);
            ASSERT_EQ(group, homes[i]) << "turn " << turn << " of " << i;
          }
        }
        EXPECT_EQ(std::set(homes.begin(), homes.end()).size(), groups);
      }
    }
  }
}

TEST(Balancer, TwoChatsUnderATemplatesOwnPreambleUseBothGroups) {
  Cluster cluster(2);
  const Tokens preamble = Extend({}, 35);
  EXPECT_NE(cluster.Serve(Extend(preamble, 10)), cluster.Serve(Extend(preamble, 10)));
}

TEST(Balancer, LoneConversationNeverMoves) {
  Cluster cluster(4);
  Tokens prompt;
  for (int turn = 0; turn < 200; ++turn) {
    prompt = Extend(prompt, 30);
    ASSERT_EQ(cluster.Serve(prompt), 0);
    ASSERT_EQ(cluster.Serve(prompt), 0);
  }
}

TEST(Balancer, OneSystemPromptSpreadsEvenly) {
  Cluster cluster(4);
  const Tokens system = Extend({}, 400);
  std::vector<int> served(4);
  for (int i = 0; i < 1000; ++i) ++served[cluster.Serve(Extend(system, 8))];
  EXPECT_LT(std::ranges::max(served), 275);
}

TEST(Balancer, QuestionsFollowTheirDocument) {
  Cluster cluster(2);
  const std::vector<Tokens> documents = {Extend({}, 500), Extend({}, 500)};
  for (int i = 0; i < 200; ++i) ASSERT_EQ(cluster.Serve(Extend(documents[i % 2], 20)), i % 2);
}

TEST(Balancer, BurstOnAnUncomputedPrefixStaysTogether) {
  Cluster cluster(2);
  for (int i = 0; i < 20; ++i) cluster.Serve(Extend({}, 50));
  const Tokens document = Extend({}, 2000);
  const GroupId first = cluster.Start(Extend(document, 20)).group;
  for (int i = 0; i < 8; ++i) {
    const Route next = cluster.Start(Extend(document, 20));
    EXPECT_EQ(next.group, first);
    EXPECT_EQ(next.predicted_cached_tokens, 2000);
  }
}

TEST(Balancer, FloodOfOnePromptSpillsOver) {
  Cluster cluster(2);
  const Tokens prompt = Extend({}, 64);
  std::vector<int> running(2);
  for (int i = 0; i < 200; ++i) ++running[cluster.Start(prompt).group];
  EXPECT_GT(std::ranges::min(running), 80);
}

TEST(Balancer, FinishedPromptCountsUntilItsReportIsOverdue) {
  Cluster cluster(1);
  const Tokens prompt = Extend({}, 100);
  cluster.Finish(cluster.Start(prompt));
  cluster.Report(0, {});
  EXPECT_EQ(cluster.Predict(prompt), 99);
  cluster.now += absl::Seconds(3);
  cluster.Report(0, {});
  EXPECT_EQ(cluster.Predict(prompt), 0);
}

TEST(Balancer, RefusedPromptLeavesNoTrace) {
  Cluster cluster(1);
  const Tokens prompt = Extend({}, 100);
  cluster.Finish(cluster.Start(prompt), /*computed=*/false);
  EXPECT_EQ(cluster.Predict(prompt), 0);
}

TEST(Balancer, UncacheablePromptMatchesNothingAndIsNotMatched) {
  Cluster cluster(1);
  const Tokens prompt = Extend({}, 100);
  ASSERT_TRUE(cluster.Place(prompt, {.cacheable = false}).ok());
  EXPECT_EQ(cluster.Start(prompt).predicted_cached_tokens, 0);
  EXPECT_EQ(cluster.Place(prompt, {.cacheable = false})->predicted_cached_tokens, 0);
}

TEST(Balancer, RemembersPromptsThatNoGroupHoldsAnyMore) {
  Cluster cluster(1);
  const Tokens first = Extend({}, 8000);
  EXPECT_EQ(cluster.Try(first).seen.times, 0);
  for (int i = 0; i < 3; ++i) cluster.Join({.fingerprint = 1});
  const Tokens second = Extend(first, 8000);
  const Seen seen = cluster.Try(second).seen;
  EXPECT_EQ(seen.times, 1);
  EXPECT_GT(seen.tokens, 6000);
  EXPECT_LE(seen.tokens, 8000);
  EXPECT_EQ(cluster.Try(first).seen.times, 2);

  const Tokens anothers = Extend({}, 8000);
  cluster.Report(0, Stored(anothers));
  EXPECT_EQ(cluster.Try(anothers).seen.times, 1);
}

TEST(Balancer, OtherSaltMatchesNothing) {
  Cluster cluster(1);
  for (const int size : {10, 100}) {
    const Tokens prompt = Extend({}, size);
    cluster.Serve(prompt);
    EXPECT_EQ(cluster.Predict(prompt, "salt"), 0);
    EXPECT_EQ(cluster.Predict(prompt), size - 1);
  }
}

TEST(Balancer, RoundRobinIgnoresTheCache) {
  Cluster cluster(3, {.policy = Policy::kRoundRobin});
  const Tokens prompt = Extend({}, 100);
  for (int i = 0; i < 9; ++i) EXPECT_EQ(cluster.Serve(prompt), i % 3);
}

TEST(Balancer, NearerTierWinsAndAnyTierBeatsComputing) {
  Cluster cluster(0);
  for (int i = 0; i < 4; ++i) cluster.Join({.fingerprint = 1, .kv_bytes_per_token = 100'000});
  const Tokens prefix = Extend({}, 1600);
  GroupId group = 0;
  for (const Tier tier : {Tier::kDisk, Tier::kHost, Tier::kDevice}) {
    cluster.Report(++group, Stored(prefix, tier));
    cluster.balancer.ForgetPrompts();
    cluster.now += absl::Hours(1);
    const Route route = cluster.Try(Extend(prefix, 1));
    EXPECT_EQ(route.group, group);
    EXPECT_EQ(route.predicted_cached_tokens, 1600);
  }
  const std::vector<GroupMatch> matches = cluster.balancer.Matches(HashedPrompt(1, "", prefix));
  ASSERT_EQ(matches.size(), 3);
  EXPECT_EQ(matches[0].group, 3);
  EXPECT_EQ(matches[1].host_tokens, 0);
  EXPECT_EQ(matches[1].disk_tokens, 1600);
}

TEST(Balancer, ColdPromptEvictsWhatHasGoneUnusedLongest) {
  Cluster cluster(3);
  for (const auto& [group, idle] : {std::pair(0, 10.0), {1, 300.0}, {2, 100.0}}) {
    cluster.Report(group, {}, {.eviction_idle_seconds = idle});
  }
  EXPECT_EQ(cluster.Try(Extend({}, 1000)).group, 1);
}

TEST(Balancer, SlowGroupIsAvoidedAndLaterTriedAgain) {
  Cluster cluster(3);
  const auto report = [&] {
    for (const auto& [group, rate] : {std::pair(0, 100.0), {1, 10'000.0}, {2, 10'000.0}}) {
      cluster.Report(group, {}, {.prefill_tokens_per_second = rate, .prompt_tokens = 10'000});
    }
  };
  const auto sent_to_it = [&] {
    int count = 0;
    for (int i = 0; i < 30; ++i) count += cluster.Try(Extend({}, 1000)).group == 0 ? 1 : 0;
    return count;
  };
  report();
  EXPECT_EQ(sent_to_it(), 0);
  cluster.now += absl::Minutes(3);
  report();
  EXPECT_GE(sent_to_it(), 5);
}

// Group 0 holds a prefix and is busy. Group 1 is idle.
Route RouteBesideABusyHolder(const GroupTraits& other, const GroupLoad& others_load = kIdle,
                             bool draining = false) {
  Cluster cluster(0);
  cluster.Join({1, "avx2", 1000});
  cluster.Join(other);
  const Tokens prefix = Extend({}, 1600);
  cluster.Report(0, Stored(prefix), {.pending_prompt_tokens = draining ? 0 : 100'000}, draining);
  cluster.Report(1, {}, others_load);
  return cluster.Try(Extend(prefix, 10));
}

TEST(Balancer, PullsFromABusyOrDrainingHolder) {
  for (const bool draining : {false, true}) {
    const Route route = RouteBesideABusyHolder({1, "avx2", 1000}, kIdle, draining);
    EXPECT_EQ(route.group, 1);
    EXPECT_EQ(route.reason, Reason::kTransfer);
    ASSERT_TRUE(route.pull);
    EXPECT_EQ(route.pull->group, 0);
    EXPECT_EQ(route.pull->tokens, 1600);
    EXPECT_EQ(route.predicted_cached_tokens, 1600);
  }
}

TEST(Balancer, ComputesIfTheArithmeticDiffersOrPullingIsSlower) {
  for (const Route& route :
       {RouteBesideABusyHolder({1, "avx512", 1000}),
        RouteBesideABusyHolder({1, "avx2", 1000}, {.pull_tokens_per_second = 900})}) {
    EXPECT_EQ(route.reason, Reason::kLoad);
    EXPECT_FALSE(route.pull);
    EXPECT_EQ(route.predicted_cached_tokens, 0);
    EXPECT_EQ(route.best.tokens, 1600);
  }
}

TEST(Balancer, PeersShareFingerprintAndArithmetic) {
  Cluster cluster(0);
  for (const GroupTraits& traits :
       {GroupTraits{1, "a"}, {1, "a"}, {1, "b"}, {2, "a"}, {1, "a"}, {1, ""}, {1, ""}}) {
    cluster.Join(traits);
  }
  cluster.Report(1, {}, {.running_requests = 3});
  EXPECT_EQ(cluster.balancer.Peers(0), (std::vector<GroupId>{4, 1}));
  EXPECT_TRUE(cluster.balancer.Peers(5).empty());
}

TEST(Balancer, WaitsOnlyWhileEveryGroupIsFull) {
  Cluster cluster(2, {.full_at_waiting = 4});
  const Tokens prompt = Extend({}, 100);
  cluster.Report(0, Stored(prompt), {.waiting_requests = 1, .queue_room = 0});
  cluster.Report(1, {}, {.waiting_requests = 3});
  const Route last = cluster.Place(prompt).value();
  EXPECT_EQ(last.group, 1);
  EXPECT_TRUE(absl::IsResourceExhausted(cluster.Place(prompt).status()));
  cluster.Finish(last);
  EXPECT_TRUE(cluster.Place(prompt).ok());
}

TEST(Balancer, AnswersThatWaitForTheirReadersFillNoGroup) {
  // The group has ended them, or has paused them.
  for (const GroupLoad& load : {kIdle, GroupLoad{.waiting_requests = 6, .paused_requests = 6}}) {
    Cluster cluster(1, {.full_at_waiting = 4});
    for (int i = 0; i < 6; ++i) {
      cluster.balancer.MarkComputed(cluster.Start(Extend({}, 10)), cluster.now);
    }
    cluster.Report(0, {}, load);
    for (int i = 0; i < 4; ++i) EXPECT_TRUE(cluster.Place(Extend({}, 10)).ok());
    EXPECT_TRUE(absl::IsResourceExhausted(cluster.Place(Extend({}, 10)).status()));
  }
}

TEST(Balancer, PromptThatCannotUseTheFreeGroupQueuesInAFullOne) {
  Cluster cluster(2, {.full_at_waiting = 4});
  const GroupId excluded[] = {1};
  const auto place = [&] { return cluster.Place(Extend({}, 10), {.excluded = excluded}); };
  cluster.Report(0, {}, {.waiting_requests = 4, .queue_room = 1});
  EXPECT_EQ(place().value().group, 0);
  EXPECT_TRUE(absl::IsResourceExhausted(place().status()));

  cluster.Report(0, {}, {.waiting_requests = 5, .queue_room = 100});
  cluster.Report(1, {}, {.waiting_requests = 4});
  EXPECT_TRUE(absl::IsResourceExhausted(place().status()));
}

TEST(Balancer, ExcludedAndDepartedGroupsAreLeftOut) {
  Cluster cluster(3);
  const Tokens prompt = Extend({}, 100);
  const Route open = cluster.Start(prompt);
  cluster.Report(0, Stored(prompt));
  cluster.balancer.Leave(0);
  cluster.Finish(open);
  EXPECT_EQ(cluster.balancer.indexed_blocks(), 0);
  const GroupId excluded[] = {1, 2};
  EXPECT_TRUE(absl::IsUnavailable(cluster.Place(prompt, {.excluded = excluded}).status()));
  EXPECT_EQ(cluster.Place(prompt, {.excluded = std::span(excluded, 1)})->group, 2);
  EXPECT_EQ(cluster.Place(prompt, {.preferred = 1})->group, 1);
}

TEST(Balancer, RoutersThatSeeTheSameLoadsAgreeOnAPrefixAndScatterOthers) {
  const auto first_choice = [](uint64_t seed, const Tokens& prompt) {
    Cluster cluster(16, {.seed = seed});
    GroupLoad load = kIdle;
    load.prompt_tokens = 1000;  // From other routers.
    for (GroupId group = 0; group < 16; ++group) cluster.Report(group, {}, load);
    return cluster.Try(prompt).group;
  };
  std::set<GroupId> chosen;
  for (uint64_t router = 1; router <= 16; ++router) {
    const Tokens prompt = Extend({}, 100);
    chosen.insert(first_choice(router, prompt));
    EXPECT_EQ(first_choice(router, prompt), first_choice(0, prompt));
  }
  EXPECT_GE(chosen.size(), 7);
}

TEST(FairQueue, TenantsGetEqualSharesOfTheCost) {
  FairQueue queue(1000);
  for (int i = 0; i < 100; ++i) queue.Push(i, "large", 400);
  for (int i = 100; i < 200; ++i) queue.Push(i, "small", 100);
  std::vector<FairQueue::Id> large;
  for (int i = 0; i < 50; ++i, queue.Pop()) {
    if (queue.Front() < 100) large.push_back(queue.Front());
  }
  EXPECT_EQ(large, (std::vector<FairQueue::Id>{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}));
  // A newcomer neither waits behind the backlog, nor has credit for the time that it was away.
  for (int i = 200; i < 210; ++i) queue.Push(i, "late", 100);
  int late = 0;
  for (int i = 0; i < 9; ++i, queue.Pop()) late += queue.Front() >= 200 ? 1 : 0;
  EXPECT_EQ(late, 4);
}

TEST(FairQueue, FullQueueRefusesTheNewestOfTheGreediest) {
  FairQueue queue(3);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(queue.Push(i, "greedy", 1), std::nullopt);
  EXPECT_EQ(queue.Push(3, "greedy", 1), 3);
  EXPECT_EQ(queue.Push(4, "modest", 1), 2);
  EXPECT_FALSE(queue.Remove(2));
  EXPECT_TRUE(queue.Remove(0));
  EXPECT_EQ(queue.Front(), 4);
  EXPECT_EQ(queue.size(), 2);
}

TEST(FairQueue, NewcomerDisplacesNoRequestWhoseSpareRoomLasts) {
  FairQueue queue(3);
  EXPECT_EQ(queue.Push(0, "list", 1), std::nullopt);
  for (int i = 1; i < 4; ++i) EXPECT_EQ(queue.Push(i, "list", 1, /*spare=*/2), std::nullopt);
  EXPECT_EQ(queue.Push(4, "a", 1), 0);
  EXPECT_EQ(queue.Push(5, "b", 1), std::nullopt);
  EXPECT_EQ(queue.Push(6, "c", 1), 3);
}

}  // namespace
}  // namespace pando::router
