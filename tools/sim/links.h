#ifndef PANDO_TOOLS_SIM_LINKS_H_
#define PANDO_TOOLS_SIM_LINKS_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "router/policy/balancer.h"
#include "router/policy/death_toll.h"
#include "tools/sim/process.h"
#include "tools/sim/world.h"

namespace pando::sim {

// The network between one router and each group, and the real balancer that the groups' reports
// feed. The messages on one link keep their order.
class Links {
 public:
  struct Listener {
    std::function<void()> on_report;
    // The connection has broken, and every call on it.
    std::function<void(int group, const router::Suspect&)> on_break;
  };

  Links(World& world, Process& router, Listener listener);

  // For a router that has just started: it knows nothing, and connects to every group.
  void Reset();
  // Starts to follow a group from a snapshot, as soon as it can be reached.
  void Watch(int group);
  // The group has just sent a report, or has died if it is null.
  void Carry(int group, const std::shared_ptr<const GroupReport>& report);

  template <typename Action>
  void ToGroup(int group, Action action) {
    Group& target = world_.groups[group];
    target.process().At(Arrival(group),
                        [&target, action = std::move(action)]() mutable { action(target); });
  }
  template <typename Action>
  void ToRouter(int group, Action action) {
    router_.At(Arrival(group), std::move(action));
  }

  router::Balancer& balancer() { return *balancer_; }
  int GroupOf(router::GroupId session) const { return groups_by_session_[session]; }
  uint64_t epoch(int group) const { return links_[group].epoch; }
  absl::Time last_loss() const { return last_loss_; }
  // From when on nothing has kept the router from knowing the group. It can be in the future.
  double ReachableFrom(int group) const;
  // The blocks on which the index and the groups' caches disagree.
  int64_t CountMisindexed() const;

  // Faults. The router hears of a break at once, and of a cut only by the silence.
  void Break(int group);
  void Cut(int group, double seconds);
  void Delay(int group, double seconds);
  void LoseReports(int group, double seconds);
  // Nothing will come from the group for so long.
  void ExpectSilence(int group, double seconds);

 private:
  struct Link {
    router::GroupId session = 0;         // 0 while the group is not followed.
    uint64_t epoch = 0;                  // Of the last report that came.
    std::shared_ptr<router::Fate> fate;  // Set from a break until the next report.
    double last_arrival = 0;
    double cut_until = 0;
    double delay = 0;
    double delayed_until = 0;
    double lossy_until = 0;
  };

  // Of a message that is sent now.
  double Arrival(int group);
  bool Reaches(int group) const;
  void Receive(router::GroupId session, const GroupReport& report);
  void Reconnect(int group);

  World& world_;
  Process& router_;
  const Listener listener_;
  std::optional<router::Balancer> balancer_;
  std::vector<Link> links_;  // By group.
  std::vector<int> groups_by_session_;
  absl::Time last_loss_;
};

}  // namespace pando::sim

#endif  // PANDO_TOOLS_SIM_LINKS_H_
