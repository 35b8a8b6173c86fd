#ifndef PANDO_WORKER_SERVICE_ENGINE_H_
#define PANDO_WORKER_SERVICE_ENGINE_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "worker/cache/radix_tree.h"
#include "worker/executor/executor.h"
#include "worker/scheduler/scheduler.h"
#include "worker/service/courier.h"
#include "worker/service/generation.h"
#include "worker/service/step_meter.h"
#include "worker/service/vitals.h"

namespace pando {

struct EngineOptions {
  SchedulerOptions scheduler;
  absl::Duration stall_limit = absl::InfiniteDuration();  // For one step.
  // A step in which `progress` stays the same for `stall_limit` and this much more is a failure.
  absl::Duration hang_limit = absl::InfiniteDuration();
  std::function<uint64_t()> progress = [] { return 0; };
  LatencyObservers observers;
  // Runs once, on one of the engine's threads, when the executor has failed or is stuck.
  std::function<void()> on_failure = [] {};
};

struct EngineStats {
  SchedulerStats scheduler;
  StepStats steps;
};

// What a watcher has not yet heard.
struct CacheNews {
  bool snapshot = false;  // The events start from an empty cache.
  std::vector<BlockEvent> events;
  EngineStats stats;
  bool draining = false;
};

// Runs a scheduler's plans on an executor, on a thread of its own. Thread-safe. The lock is not
// held while a plan runs, so no call waits for a step. Readers are woken on another thread, with no
// lock held, and not again until they have taken what there is.
class Engine {
 public:
  // A request is paused while its reader is this many tokens behind.
  static constexpr int kMaxUntakenTokens = 2048;
  // Readers beyond these are refused with ResourceExhausted. The first is beside the queue's
  // bound, which leaves out requests that have ended and have not been read.
  static constexpr int kMaxOtherRequests = 16'384;
  static constexpr int kMaxWatchers = 1024;

  // `executor` must outlive the engine.
  Engine(Executor& executor, EngineOptions options);
  // Waits for the step under way.
  ~Engine();

  // Starts a request, which is known by its reader until Close. Refuses it as Scheduler::Submit
  // does, or with Unavailable while draining or unhealthy.
  absl::Status Submit(const std::shared_ptr<Reader>& reader, RequestSpec spec, TextSpec text);
  Output TakeOutput(const Reader& reader);

  // The reader is woken soon after the cache or the set of requests changes, and a few times a
  // second in any case. Its first news is a snapshot, as is its next after falling far behind.
  void Watch(const std::shared_ptr<Reader>& reader);
  // Nothing if no news is due. Once the engine has stopped, or if it refused the reader, why.
  absl::StatusOr<std::optional<CacheNews>> TakeNews(const Reader& reader);

  // Forgets a reader of either kind, and cancels its request. Harmless if it is unknown.
  void Close(const Reader& reader);

  // As the scheduler's. A move's callbacks run under the engine's lock. Moves go on while it
  // drains.
  void Export(KvMove move);
  void Import(KvMove move);
  FoundPrefix Find(std::string_view cache_namespace, TokenSpan tokens) const;
  std::vector<KvPath> Paths(int64_t max_tokens);
  bool Pin(const KvPath& path);
  int Flush();

  // Plans again soon, since a picture has been decoded or has failed.
  void Replan();

  // Tells watchers what entered and left the disk tier.
  void PublishDiskEvents(std::span<const BlockEvent> events);
  std::vector<OutlineNode> Outline(int max_nodes);
  EngineStats Stats() const;

  // Unavailable if the executor has failed, or while a step is overdue. Neither this nor the next
  // takes the lock.
  absl::Status Health() const;
  // Unavailable if requests are refused for that or any other lasting reason.
  absl::Status Readiness() const;
  bool draining() const { return draining_; }

  // Refuses new requests from now on, and tells watchers so. Returns how many there are.
  int BeginDrain();
  // Waits up to `timeout` for all requests to be closed.
  void AwaitRequests(absl::Duration timeout);
  // Both of those, and then ends the remaining requests and every watch with Unavailable, and every
  // move. Returns how many requests it cut short.
  int Drain(absl::Duration grace);
  // After Drain, waits for the step under way, unless that stalls. Then it returns false, and the
  // destructor would hang.
  bool AwaitStopped();

 private:
  class Stream;
  struct Watcher {
    std::weak_ptr<Reader> reader;
    bool refused = false;
    bool due = false;
    CacheNews news = {.snapshot = true};
  };

  void Run();
  absl::Status Step();
  absl::Status FinishOldestPlan();
  absl::Status SendMasks();
  void GiveUp(const absl::Status& cause);
  void EndAll();
  // Follows every call that changes the scheduler.
  void Publish(bool load_changed);

  Executor& executor_;
  const EngineOptions options_;

  mutable absl::Mutex mutex_;  // Guards all from here to the next empty line.
  Generation::Context context_;
  absl::flat_hash_map<const Reader*, std::unique_ptr<Stream>> streams_;
  absl::flat_hash_map<const Reader*, Watcher> watchers_;
  Scheduler scheduler_;
  StepMeter meter_;
  std::deque<bool> runs_tower_;  // For each plan in flight.
  absl::flat_hash_set<uint64_t> disk_blocks_;
  std::vector<BlockEvent> disk_events_;  // Since the last Publish.
  std::vector<Stream*> changed_;         // Since their last message.
  std::vector<std::weak_ptr<Reader>> to_wake_;
  bool load_changed_ = false;
  bool decoding_ = false;  // Whether the newest step does nothing else.
  bool has_work_ = false;
  absl::Time step_start_;  // Or when the last step ended, if this one was launched before that.
  bool stopping_ = false;
  bool stopped_ = false;

  std::atomic<bool> draining_ = false;
  Vitals vitals_;
  Courier courier_;
  std::thread thread_;
};

}  // namespace pando

#endif  // PANDO_WORKER_SERVICE_ENGINE_H_
