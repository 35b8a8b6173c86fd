#include <atomic>
#include <latch>
#include <memory>
#include <numeric>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "gtest/gtest.h"
#include "router/fleet/replicas.h"
#include "router/fleet/task_thread.h"
#include "router/relay/text_pool.h"
#include "router/relay/waiting_room.h"
#include "tests/threads/at_once.h"

namespace pando::router {
namespace {

TEST(Router, EachWaiterStartsOrGivesUpOnce) {
  constexpr int kThreads = 3;
  constexpr int kEach = 200;
  std::vector<int> ends(kThreads * kEach);
  std::latch all_ended(kThreads * kEach);
  std::atomic<int> tries = 0;
  const auto end = [&](int waiter) {
    ++ends[waiter];
    all_ended.count_down();
  };
  {
    Metrics metrics;
    WaitingRoom room({.prompts = 50, .time = absl::Milliseconds(100)}, metrics);
    TaskThread timer;
    const auto join = [&](int waiter) {
      const std::function<void()> cancel =
          room.Join({.model = waiter % 2 == 0 ? "even" : "odd",
                     .tenant = absl::StrCat(waiter % 5),
                     .tokens = waiter,
                     .since = SteadyNow(),
                     .deadline = absl::InfiniteFuture(),
                     .try_start =
                         [&, waiter] {
                           if (++tries % 4 == 0) return false;
                           end(waiter);
                           return true;
                         },
                     .give_up = [&, waiter](const absl::Status&) { end(waiter); }});
      if (waiter % 3 == 0) timer.Post(cancel, absl::Microseconds(waiter));
    };
    TextPool pool;
    const auto post = [&](int thread) {
      for (int waiter = thread * kEach; waiter < (thread + 1) * kEach; ++waiter) {
        pool.Post(waiter % 7 == 0 ? 1 << 20 : 100, [&, waiter] { join(waiter); });
      }
      all_ended.wait();
    };
    AtOnce(kThreads, post, {[&] { room.Wake(); }, [&] { room.HasWaiters("odd"); }});
  }
  EXPECT_EQ(ends, std::vector<int>(ends.size(), 1));
}

std::shared_ptr<const HashedPrompt> PromptOf(int number) {
  std::vector<int32_t> tokens(8 * kHashBlockTokens);
  std::iota(tokens.begin(), tokens.end(), number % 50);
  return std::make_shared<HashedPrompt>(1, "", std::move(tokens));
}

TEST(Router, PromptsArePlacedWhileGroupsReportAndRestart) {
  Warming warming;
  Replicas replicas({.transfers = false}, warming);
  const auto text = ModelText::Create({.fingerprint = 1, .context_tokens = 1000}, {}).value();
  const auto start = [&](GroupId id) {
    auto session = std::make_shared<Session>(Session{
        .id = id,
        .address = absl::StrCat(id),
        .identity = {.description = {.epoch = id, .limits = text->limits()}, .text = text}});
    EXPECT_EQ(replicas.Apply(session, {.cache = {.epoch = id, .snapshot = true}}),
              absl::OkStatus());
    return session;
  };
  GroupId last = 1;
  const auto steady = start(last);
  const auto live_briefly = [&] {
    const auto session = start(++last);
    for (uint64_t sequence = 1; sequence <= 20; ++sequence) {
      const CacheUpdate::Event event = {.stored = sequence % 3 != 0,
                                        .blocks = PromptOf(last + sequence / 2)->blocks};
      EXPECT_EQ(replicas.Apply(session, {.cache = {last, sequence, false, {event}}}),
                absl::OkStatus());
    }
    replicas.Remove(*session);
  };
  const auto place = [&](int thread) {
    for (int i = 0; i < 300; ++i) {
      const std::shared_ptr<const HashedPrompt> prompt = PromptOf(thread + i);
      const RouteRequest request = {.prompts = {&prompt, 1}, .may_wait = false};
      const absl::StatusOr<Assignment> assignment = replicas.Assign(request);
      ASSERT_EQ(assignment.status(), absl::OkStatus());
      EXPECT_TRUE(replicas.HomeOf("layout", request));
      EXPECT_FALSE(replicas.LikelyHolders(*prompt, 2).empty());
      replicas.MarkComputed(*assignment);
      replicas.Reconsider(*prompt, 0, *assignment->session, Miss::kNew);
      replicas.RecordHolder(*prompt, *assignment->session);
      replicas.Close(*assignment);
    }
  };
  const auto inspect = [&] {
    EXPECT_EQ(replicas.Texts().size(), 1);
    EXPECT_GT(replicas.balancer().index_bytes(), 0);
    replicas.NoteFlush();
  };
  AtOnce(3, place, {live_briefly, inspect});
  EXPECT_EQ(replicas.balancer().indexed_blocks(), 0);
}

}  // namespace
}  // namespace pando::router
