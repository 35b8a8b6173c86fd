#ifndef PANDO_KERNELS_CPU_THREAD_POOL_H_
#define PANDO_KERNELS_CPU_THREAD_POOL_H_

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"

namespace pando::cpu {

// Runs loops whose tasks take microseconds. Idle threads spin briefly, then sleep. The caller works
// too, and waits only for tasks that were begun, so a descheduled thread delays little. One caller
// at a time.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const { return static_cast<int>(helpers_.size()) + 1; }

  // Calls `body` once for each task. `thread` is below threads(). Each thread starts on a stretch
  // of the tasks that is its own, so loops over the same rows find them in its cache. Then it
  // helps.
  void Run(int tasks, absl::FunctionRef<void(int task, int thread)> body);

  // Calls `body` for each row, on one thread if there are too few elements to be worth sharing.
  void ForRows(int rows, int64_t elements_per_row, absl::FunctionRef<void(int row)> body);

 private:
  struct alignas(64) Stretch {
    std::atomic<int> unclaimed = 0;
    int end = 0;
  };

  bool HasWork() const;
  void Work(int thread);
  void Serve(int thread);

  // Read only by a thread that holds a task, which keeps Run from returning.
  const absl::FunctionRef<void(int, int)>* body_ = nullptr;
  std::vector<Stretch> stretches_;  // By thread.

  alignas(64) std::atomic<int> unfinished_ = 0;
  alignas(64) std::atomic<int> sleepers_ = 0;
  std::atomic<uint32_t> wakeups_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::thread> helpers_;
};

// One turn of a wait loop. Later turns offer the processor to others, who may be what is awaited.
void Pause(int64_t turn);

}  // namespace pando::cpu

#endif  // PANDO_KERNELS_CPU_THREAD_POOL_H_
