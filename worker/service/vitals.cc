#include "worker/service/vitals.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/awake_timer.h"
#include "base/status_macros.h"

namespace pando {

Vitals::Vitals(Options options) : options_(std::move(options)), thread_([this] { Watch(); }) {}

void Vitals::Work() {
  ++turn_;
  resting_ = false;
}

void Vitals::Rest() {
  resting_ = true;
  ++turn_;
}

void Vitals::Stop() {
  if (!thread_.joinable()) return;
  stop_.Notify();
  thread_.join();
}

bool Vitals::Fail(const absl::Status& cause) {
  const absl::MutexLock lock(mutex_);
  if (!failure_.ok()) return false;
  failure_ = absl::UnavailableError(absl::StrCat("the group has failed: ", cause.message()));
  return true;
}

absl::Status Vitals::Failure() const {
  const absl::MutexLock lock(mutex_);
  return failure_;
}

absl::Status Vitals::Health() const {
  RETURN_IF_ERROR(Failure());
  if (overdue_turn_ != turn_) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("a step has stalled: it has run for more than ",
                                             absl::FormatDuration(options_.stall_limit),
                                             " (--stall-seconds)"));
}

void Vitals::Watch() {
  uint64_t seen_turn = 0;
  uint64_t seen_progress = 0;
  AwakeTimer since_turn;
  AwakeTimer since_progress;
  while (!stop_.WaitForNotificationWithTimeout(AwakeTimer::kPeriod)) {
    const uint64_t turn = turn_;
    const uint64_t progress = options_.progress();
    if (std::exchange(seen_turn, turn) != turn) since_turn = since_progress = {};
    if (std::exchange(seen_progress, progress) != progress) since_progress = {};
    if (since_turn.Elapsed() > options_.stall_limit && !resting_) overdue_turn_ = turn;
    if (since_progress.Elapsed() <= options_.stuck_limit) continue;
    return options_.on_stuck(absl::DeadlineExceededError(absl::StrCat(
        "a step has stalled, and has made no progress for ",
        absl::FormatDuration(options_.stuck_limit), " (--stall-seconds and --hang-seconds)")));
  }
}

}  // namespace pando
