#include "kernels/cuda/watchdog.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/log.h"

namespace pando::cuda {
namespace {

constexpr absl::Duration kPeriod = absl::Milliseconds(50);
constexpr absl::Duration kLongestGrace = absl::Seconds(10);

void EndProcess(const absl::Status& cause) {
  LogLastWords("exiting, since a call to the GPU does not return", {{"cause", cause.message()}});
  std::_Exit(1);
}

}  // namespace

Watchdog::Watchdog(absl::Duration deadline, std::function<void(const absl::Status&)> give_up)
    : deadline_(deadline),
      give_up_(give_up ? std::move(give_up) : EndProcess),
      thread_([this] { Run(); }) {}

Watchdog::~Watchdog() {
  {
    const absl::MutexLock lock(mutex_);
    stopping_ = true;
  }
  thread_.join();
}

void Watchdog::SetGroup(Group group) {
  const absl::MutexLock lock(mutex_);
  group_ = std::move(group);
}

void Watchdog::Fail(const absl::Status& error) {
  if (error.ok()) return;
  const absl::MutexLock lock(mutex_);
  FailLocked(error);
}

void Watchdog::FailOverdue() { Fail(Overdue()); }

absl::Status Watchdog::status() const {
  if (!failed_) return absl::OkStatus();
  const absl::MutexLock lock(mutex_);
  return status_;
}

void Watchdog::Arm() {
  const absl::MutexLock lock(mutex_);
  armed_at_ = SteadyNow();
}

void Watchdog::Disarm() {
  const absl::MutexLock lock(mutex_);
  armed_at_.reset();
}

void Watchdog::Run() {
  const absl::Duration grace = std::min(deadline_, kLongestGrace);
  const absl::MutexLock lock(mutex_);
  while (!mutex_.AwaitWithTimeout(absl::Condition(&stopping_), kPeriod)) {
    const absl::Duration stuck = armed_at_ ? SteadyNow() - *armed_at_ : absl::ZeroDuration();
    if (stuck > deadline_) FailLocked(Overdue());
    if (!failed_ && group_.check) FailLocked(group_.check());
    if (failed_ && group_.abort) {
      std::exchange(group_.abort, nullptr)();
    } else if (stuck > deadline_ + grace) {
      give_up_(status_);
      return;
    }
  }
}

void Watchdog::FailLocked(const absl::Status& error) {
  if (error.ok() || failed_) return;
  status_ = error;
  failed_ = true;
}

absl::Status Watchdog::Overdue() const {
  return absl::DeadlineExceededError(absl::StrCat("the GPU did not finish its work within ",
                                                  absl::FormatDuration(deadline_),
                                                  "; it or another rank has hung or died"));
}

}  // namespace pando::cuda
