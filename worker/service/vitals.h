#ifndef PANDO_WORKER_SERVICE_VITALS_H_
#define PANDO_WORKER_SERVICE_VITALS_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <thread>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "absl/time/time.h"

namespace pando {

// Whether an engine is healthy. It is kept apart from the engine's lock and watches on a thread of
// its own, so it answers at once whatever the engine does. Thread-safe.
class Vitals {
 public:
  struct Options {
    absl::Duration stall_limit;  // A longer step is unhealthy until it ends.
    absl::Duration stuck_limit;  // For a step in which `progress` stays the same.
    std::function<uint64_t()> progress;
    std::function<void(const absl::Status&)> on_stuck;  // Runs once, on that thread.
  };

  explicit Vitals(Options options);
  ~Vitals() { Stop(); }

  // The engine's loop says that it begins some work, or a short wait for more.
  void Work();
  void Rest();
  // Ends the watch, and waits for `on_stuck` if that is running. For one thread at a time.
  void Stop();

  // Returns whether this is the first failure, which is the one that is kept.
  bool Fail(const absl::Status& cause);
  // These two are OK or Unavailable.
  absl::Status Failure() const;
  absl::Status Health() const;

 private:
  void Watch();

  const Options options_;
  std::atomic<uint64_t> turn_ = 1;  // Counts the calls of Work and Rest.
  std::atomic<uint64_t> overdue_turn_ = 0;
  std::atomic<bool> resting_ = true;
  mutable absl::Mutex mutex_;
  absl::Status failure_;
  absl::Notification stop_;
  std::thread thread_;
};

}  // namespace pando

#endif  // PANDO_WORKER_SERVICE_VITALS_H_
