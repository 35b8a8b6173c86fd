#include "tools/sim/simulation.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "tools/sim/faults.h"
#include "tools/sim/front.h"

namespace pando::sim {
namespace {

// In a run with faults, the open requests have hung once no client has heard anything for so long.
constexpr double kHungSeconds = 1000;

class Simulation {
 public:
  Simulation(const Setup& setup, const Trace& trace, std::function<void(int64_t)> on_progress)
      : world_{setup, trace, Random(setup.seed)},
        on_progress_(std::move(on_progress)),
        total_(static_cast<int>(trace.requests.size())),
        start_(1 + setup.event_delay_seconds) {
    world_.outcome.requests.resize(total_);
    for (int i = 0; i < setup.routers; ++i) fronts_.emplace_back(world_, [this] { NoteEnd(); });
    for (int group = 0; group < setup.groups; ++group) {
      world_.groups.emplace_back(setup, world_.timeline, world_.outcome.counts,
                                 world_.random.Bits(), [this, group](const auto& report) {
                                   for (Front& front : fronts_) front.links().Carry(group, report);
                                 });
      for (Front& front : fronts_) front.links().Watch(group);
    }
  }

  Outcome Run() {
    Timeline& timeline = world_.timeline;
    timeline.After(start_, [this] { Beat(); });
    for (int client = 0; client < std::clamp(world_.setup.concurrency, 1, total_); ++client) {
      timeline.After(start_, [this] { SendNext(); });
    }
    while (ended_ < total_ && !IsHung()) timeline.RunNext();
    if (world_.setup.faults > 0) Audit();
    world_.outcome.indexed_blocks = fronts_[0].links().balancer().indexed_blocks();
    world_.outcome.index_bytes = fronts_[0].links().balancer().index_bytes();
    return std::move(world_.outcome);
  }

 private:
  bool IsHung() const {
    return world_.setup.faults > 0 && (sent_ == total_ || world_.setup.concurrency > 0) &&
           world_.timeline.seconds() > world_.last_progress + kHungSeconds;
  }

  // Lets every fault heal and every report arrive, and then looks at what is left.
  void Audit() {
    world_.settling = true;
    const double end = world_.timeline.seconds() + 3 * (kLongestFaultSeconds + start_);
    while (world_.timeline.seconds() < end) world_.timeline.RunNext();
    FleetCounts& counts = world_.outcome.counts;
    for (Group& group : world_.groups) {
      if (!group.process().alive()) continue;
      counts.locked_slots += group.scheduler().Stats().locked_slots;
      if (!group.scheduler().CheckInvariants().ok()) ++counts.broken_invariants;
    }
    for (Front& front : fronts_) counts.misindexed_blocks += front.links().CountMisindexed();
  }

  void KillOne() {
    Group& group = world_.groups[world_.random.Below(world_.setup.groups)];
    if (group.process().alive()) group.Kill(world_.setup.restart_seconds);
  }

  // How many of `events` come before the next request.
  int64_t Due(int events) const { return int64_t{sent_} * (events + 1) / total_; }

  double SecondsToNextArrival() const {
    return start_ + world_.trace.requests[sent_].seconds / world_.setup.speed -
           world_.timeline.seconds();
  }

  void SendNext() {
    if (sent_ == total_) return;
    const Setup& setup = world_.setup;
    for (; deaths_ < Due(setup.deaths); ++deaths_) KillOne();
    while (world_.outcome.counts.faults < Due(setup.faults)) Strike(world_, fronts_);
    int router = world_.random.Below(setup.routers);
    while (!fronts_[router].process().alive()) router = (router + 1) % setup.routers;
    fronts_[router].Arrive(sent_++);
    if (setup.concurrency == 0 && sent_ < total_) {
      world_.timeline.After(SecondsToNextArrival(), [this] { SendNext(); });
    }
  }

  void NoteEnd() {
    on_progress_(++ended_);
    if (world_.setup.concurrency > 0) world_.timeline.After(0, [this] { SendNext(); });
  }

  void Beat() {
    for (Group& group : world_.groups) group.Heartbeat();
    // Nobody reads the reports of a long silence but the last few.
    const bool silent = ended_ == sent_ && sent_ < total_ && world_.setup.concurrency == 0;
    const double pause = silent ? SecondsToNextArrival() - 3 * start_ : 0;
    world_.timeline.After(std::max(1.0, pause), [this] { Beat(); });
  }

  World world_;
  const std::function<void(int64_t)> on_progress_;
  const int total_;
  const double start_;  // By when the routers know every group.
  std::deque<Front> fronts_;
  int sent_ = 0;
  int ended_ = 0;
  int deaths_ = 0;
};

}  // namespace

Outcome Simulate(const Setup& setup, const Trace& trace,
                 const std::function<void(int64_t)>& on_progress) {
  return Simulation(setup, trace, on_progress).Run();
}

}  // namespace pando::sim
