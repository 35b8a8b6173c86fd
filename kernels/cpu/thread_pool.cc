#include "kernels/cpu/thread_pool.h"

#include <algorithm>

#include "hwy/cache_control.h"

namespace pando::cpu {
namespace {

constexpr int kTurnsBeforeYield = 512;
// About a millisecond: long enough to span the gap between two steps.
constexpr int kTurnsBeforeSleep = 4096;
constexpr int64_t kElementsPerTask = 8192;

}  // namespace

void Pause(int64_t turn) {
  if (turn < kTurnsBeforeYield) {
    hwy::Pause();
  } else {
    std::this_thread::yield();
  }
}

ThreadPool::ThreadPool(int threads) : stretches_(std::max(threads, 1)) {
  for (int thread = 1; thread < threads; ++thread) {
    helpers_.emplace_back([this, thread] { Serve(thread); });
  }
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++wakeups_;
  wakeups_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::Run(int tasks, absl::FunctionRef<void(int, int)> body) {
  if (tasks <= 1 || helpers_.empty()) {
    for (int task = 0; task < tasks; ++task) body(task, 0);
    return;
  }
  body_ = &body;
  unfinished_ = tasks;
  for (int64_t thread = threads() - 1; thread >= 0; --thread) {
    const auto bound = [&](int64_t i) { return static_cast<int>(tasks * i / threads()); };
    stretches_[thread].end = bound(thread + 1);
    stretches_[thread].unclaimed = bound(thread + 1) - bound(thread);
  }
  if (sleepers_ > 0) {
    ++wakeups_;
    wakeups_.notify_all();
  }
  Work(0);
  for (int64_t turn = 0; unfinished_ > 0; ++turn) Pause(turn);
}

void ThreadPool::ForRows(int rows, int64_t elements_per_row, absl::FunctionRef<void(int)> body) {
  const int step = static_cast<int>(std::max<int64_t>(1, kElementsPerTask / elements_per_row));
  Run((rows + step - 1) / step, [&](int task, int) {
    for (int row = task * step; row < std::min(rows, (task + 1) * step); ++row) body(row);
  });
}

bool ThreadPool::HasWork() const {
  return std::ranges::any_of(stretches_, [](const Stretch& s) { return s.unclaimed > 0; });
}

void ThreadPool::Work(int thread) {
  int finished = 0;
  for (size_t i = 0; i < stretches_.size(); ++i) {
    Stretch& stretch = stretches_[(thread + i) % stretches_.size()];
    while (stretch.unclaimed > 0) {
      const int left = stretch.unclaimed--;
      if (left <= 0) break;
      (*body_)(stretch.end - left, thread);
      ++finished;
    }
  }
  if (finished > 0) unfinished_ -= finished;
}

void ThreadPool::Serve(int thread) {
  for (int turn = 0; !stopping_; ++turn) {
    // Another thread's stretch is looked at less often, since that slows its owner.
    if (stretches_[thread].unclaimed > 0 || (turn % 64 == 63 && HasWork())) {
      Work(thread);
      turn = 0;
    } else if (turn < kTurnsBeforeSleep) {
      Pause(turn);
    } else {
      const uint32_t seen = wakeups_;
      ++sleepers_;
      if (!HasWork() && !stopping_) wakeups_.wait(seen);
      --sleepers_;
      turn = 0;
    }
  }
}

}  // namespace pando::cpu
