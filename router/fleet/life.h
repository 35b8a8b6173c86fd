#ifndef PANDO_ROUTER_FLEET_LIFE_H_
#define PANDO_ROUTER_FLEET_LIFE_H_

#include <algorithm>

#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "router/policy/death_toll.h"

namespace pando::router {

// What a router has heard of one epoch of a group, over all its connections. Thread-safe.
class Life {
 public:
  // A report has come at `now`, on a connection that was made at `opened`.
  void NoteReport(absl::Time opened, absl::Time now) {
    const absl::MutexLock lock(mutex_);
    alive_at_ = std::max({alive_at_, opened, now - kLongestTransit});
  }

  // kSurvived for a clean stop. Only the first end counts.
  void NoteEnd(Fate fate) {
    const absl::MutexLock lock(mutex_);
    if (end_ == Fate::kUnknown) end_ = fate;
  }

  Fate FateSince(absl::Time time) {
    const absl::MutexLock lock(mutex_);
    return alive_at_ > time ? Fate::kSurvived : end_;
  }

 private:
  // A report can be read after the death of the group that sent it.
  static constexpr absl::Duration kLongestTransit = absl::Seconds(1);

  absl::Mutex mutex_;
  absl::Time alive_at_ = absl::InfinitePast();
  Fate end_ = Fate::kUnknown;
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_FLEET_LIFE_H_
