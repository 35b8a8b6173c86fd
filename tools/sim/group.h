#ifndef PANDO_TOOLS_SIM_GROUP_H_
#define PANDO_TOOLS_SIM_GROUP_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "router/index/cache_update.h"
#include "router/policy/group_load.h"
#include "router/policy/hashed_prompt.h"
#include "tools/sim/outcome.h"
#include "tools/sim/process.h"
#include "tools/sim/setup.h"
#include "tools/sim/timeline.h"
#include "worker/scheduler/scheduler.h"

namespace pando::sim {

struct GroupReport {
  router::CacheUpdate cache;
  router::GroupLoad load;
};

// Names a call among all of a simulation's. Never 0.
using CallId = int64_t;

// A worker group: the real scheduler and tree, on a device that only takes time. In a run with
// faults it also runs a Model. While it is dead, only `process` and Heartbeat may be called.
class Group {
 public:
  struct Order {
    std::shared_ptr<const router::HashedPrompt> prompt;
    int output_tokens = 0;  // With the earlier ones.
    uint64_t seed = 0;
    std::vector<int32_t> earlier_output;
    bool interrupted = false;
    bool paused = false;
    Recurrence recurrence;
    Group* pull_from = nullptr;
    int pull_tokens = 0;
    std::function<void(int cached_tokens, std::vector<int32_t> tokens)> on_output;
    std::function<void(const absl::Status&)> on_end;  // Unavailable if the group has failed.
  };
  // Gets null when the group dies.
  using Listener = std::function<void(const std::shared_ptr<const GroupReport>&)>;

  // The references must outlive it.
  Group(const Setup& setup, Timeline& timeline, FleetCounts& counts, uint64_t epoch,
        Listener listener);
  ~Group();

  Process& process() { return process_; }
  const Scheduler& scheduler() const;

  void Run(CallId id, Order&& order);
  // These two do nothing to a call that has ended, or that it never had.
  void Cancel(CallId id);
  void SetPaused(CallId id, bool paused);

  // Reports, unless it has done so in the last second.
  void Heartbeat();
  // The listener's next report follows it.
  std::shared_ptr<const GroupReport> Snapshot();

  // Each fault lasts for `seconds`. A group that died starts again then, with an empty cache.
  void Kill(double seconds);
  // As when a rank dies: the group first tells its callers.
  void Fail(double seconds);
  // No step ends. If that goes on for too long, the group fails.
  void FreezeRank(double seconds);
  // Only half of what it pulls arrives.
  void FailPulls(double seconds);

 private:
  struct Call;
  struct Life;

  void Start(uint64_t epoch);
  // Has the scheduler do what the caller now wants.
  void Steer(Call& call);
  void Pull(Call& call);
  void NotePull(int tokens, double seconds);
  void Submit(Call& call);
  void Wake();
  void StartStep();
  void FinishStep();
  void Publish(bool even_if_unchanged = false);
  router::GroupLoad Load(const SchedulerStats& stats) const;

  const Setup& setup_;
  Timeline& timeline_;
  FleetCounts& counts_;
  const Listener listener_;
  Process process_;
  std::unique_ptr<Life> life_;  // Null while it is dead.
};

}  // namespace pando::sim

#endif  // PANDO_TOOLS_SIM_GROUP_H_
