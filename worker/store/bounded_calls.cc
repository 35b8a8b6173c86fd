#include "worker/store/bounded_calls.h"

#include <thread>

#include "absl/strings/str_cat.h"
#include "base/awake_timer.h"

namespace pando {

absl::Status BoundedCalls::Await(std::function<void()> call) {
  if (limit_ == absl::InfiniteDuration()) {
    call();
    return absl::OkStatus();
  }
  if (!AnyIsLate()) {
    const auto done = std::make_shared<absl::Notification>();
    std::thread([done, call = std::move(call)] {
      call();
      done->Notify();
    }).detach();
    for (AwakeTimer waited; waited.Elapsed() <= limit_;) {
      if (done->WaitForNotificationWithTimeout(AwakeTimer::kPeriod)) return absl::OkStatus();
    }
    const absl::MutexLock lock(mutex_);
    late_.push_back(done);
  }
  return absl::DeadlineExceededError(absl::StrCat(
      "the disk has not answered for ", absl::FormatDuration(limit_), " (--hang-seconds)"));
}

bool BoundedCalls::AnyIsLate() {
  const absl::MutexLock lock(mutex_);
  std::erase_if(late_, [](const auto& done) { return done->HasBeenNotified(); });
  return !late_.empty();
}

}  // namespace pando
