#ifndef PANDO_ROUTER_FLEET_OPEN_RUNS_H_
#define PANDO_ROUTER_FLEET_OPEN_RUNS_H_

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "base/clock.h"
#include "router/fleet/call_end.h"

namespace pando::router {

// The Run calls on one connection, so that all can be given up at once. Thread-safe.
class OpenRuns {
 public:
  using Id = uint64_t;
  using Abandon = std::function<void(const CallEnd&)>;

  Id NewId() { return next_id_++; }

  // If they have been given up already, it runs `abandon` and returns false.
  bool Add(Id call, const Abandon& abandon) {
    absl::Status why;
    {
      const absl::MutexLock lock(mutex_);
      if (abandoned_.ok()) return calls_.emplace(call, abandon).second;
      why = abandoned_;
    }
    abandon({why, Ending::kUnreached, SteadyNow()});
    return false;
  }

  // Dates the call's end back to when the connection broke, if that has happened.
  void Remove(Id call, CallEnd& end) {
    const absl::MutexLock lock(mutex_);
    calls_.erase(call);
    end.at = std::min(end.at, broken_at_);
  }

  void NoteBreak(absl::Time at) {
    const absl::MutexLock lock(mutex_);
    broken_at_ = std::min(broken_at_, at);
  }

  void AbandonAll(const absl::Status& why) {
    absl::flat_hash_map<Id, Abandon> calls;
    {
      const absl::MutexLock lock(mutex_);
      abandoned_ = why;
      calls.swap(calls_);
    }
    const CallEnd end{why, Ending::kLost, SteadyNow()};
    for (const auto& [call, abandon] : calls) abandon(end);
  }

  bool empty() {
    const absl::MutexLock lock(mutex_);
    return calls_.empty();
  }

 private:
  std::atomic<Id> next_id_ = 0;
  absl::Mutex mutex_;
  absl::flat_hash_map<Id, Abandon> calls_;
  absl::Status abandoned_;
  absl::Time broken_at_ = absl::InfiniteFuture();
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_FLEET_OPEN_RUNS_H_
