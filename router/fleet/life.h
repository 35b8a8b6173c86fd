#ifndef PANDO_ROUTER_FLEET_LIFE_H_
#define PANDO_ROUTER_FLEET_LIFE_H_

#include <algorithm>
#include <cstdint>

#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "router/fleet/worker_client.h"
#include "router/policy/death_toll.h"

namespace pando::router {

// What a router has heard of one epoch of a group, over all its connections. Thread-safe.
class Life {
 public:
  // A report has come at `now`, on a connection that was made at `opened`.
  void NoteReport(const Report& report, absl::Time opened, absl::Time now) {
    const absl::MutexLock lock(mutex_);
    heard_at_ = now;
    end_ = Fate::kUnknown;
    alive_at_ = std::max({alive_at_, opened, now - kLongestTransit});
    // A group that has stalled reports that it drains too, but takes no steps.
    const bool stepped = report.load.forward_steps != steps_;
    steps_ = report.load.forward_steps;
    stopping_ = report.draining && (stopping_ || stepped || report.load.running_requests == 0);
  }

  // The group has said how it ends: kSurvived for a clean stop. Only the first end counts.
  void NoteEnd(Fate fate) {
    const absl::MutexLock lock(mutex_);
    if (end_ == Fate::kUnknown) end_ = fate;
  }

  // Another process has answered in its place, or its host has said that none listens.
  void NoteGone() {
    const absl::MutexLock lock(mutex_);
    if (end_ == Fate::kUnknown && !stopping_) end_ = Fate::kDied;
  }

  // Whether the group had fallen silent by `time`, and has stayed so.
  bool WasSilentAt(absl::Time time) {
    const absl::MutexLock lock(mutex_);
    return time > heard_at_ + kLongestGap;
  }

  Fate FateSince(absl::Time time) {
    const absl::MutexLock lock(mutex_);
    // The last words of a group that stops can be lost with its connection.
    return alive_at_ > time || (stopping_ && end_ == Fate::kUnknown) ? Fate::kSurvived : end_;
  }

 private:
  // A report can be read after the death of the group that sent it.
  static constexpr absl::Duration kLongestTransit = absl::Seconds(1);
  static constexpr absl::Duration kLongestGap = absl::Seconds(1);  // Between two reports.

  absl::Mutex mutex_;
  absl::Time heard_at_ = absl::InfinitePast();
  absl::Time alive_at_ = absl::InfinitePast();
  int64_t steps_ = 0;
  bool stopping_ = false;
  Fate end_ = Fate::kUnknown;
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_FLEET_LIFE_H_
