// The sanitizer must report these, or its silence elsewhere means nothing.

#include <array>
#include <atomic>
#include <cstdlib>
#include <functional>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "gtest/gtest.h"
#include "tests/threads/at_once.h"
#include "worker/scheduler/scheduler.h"

namespace pando {
namespace {

// Runs `work` for threads 0 and 1 in turn, by a signal that orders nothing.
void ExpectReport(const char* words, const std::function<void(int thread)>& work) {
  const auto run = [&] {
    std::atomic<int> turn = 0;
    AtOnce(2, [&](int thread) {
      while (turn.load(std::memory_order_relaxed) != thread) std::this_thread::yield();
      work(thread);
      turn.fetch_add(1, std::memory_order_relaxed);
    });
    std::exit(0);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(run(), testing::ExitedWithCode(66), words);
}

TEST(PlantedDeathTest, SchedulerUnderTwoDifferentLocks) {
  Scheduler scheduler({.limits = {.kv_slots = 16, .max_rows = 1, .max_samples = 1}});
  std::array<absl::Mutex, 2> mutexes;
  ExpectReport("data race.*Scheduler::Plan", [&](int thread) {
    const absl::MutexLock lock(mutexes[thread]);
    scheduler.Plan(absl::UnixEpoch());
  });
}

TEST(PlantedDeathTest, ConditionSetWithoutItsLock) {
  absl::Mutex mutex;
  bool ready = false;
  ExpectReport("data race", [&](int thread) {
    if (thread == 0) {
      ready = true;
    } else {
      const absl::MutexLock lock(mutex);
      const auto is_ready = [&] { return ready; };
      mutex.Await(absl::Condition(&is_ready));
    }
  });
}

TEST(PlantedDeathTest, LocksTakenInBothOrders) {
  std::array<absl::Mutex, 2> mutexes;
  ExpectReport("lock-order-inversion", [&](int thread) {
    const absl::MutexLock first(mutexes[thread]);
    const absl::MutexLock second(mutexes[1 - thread]);
  });
}

}  // namespace
}  // namespace pando
