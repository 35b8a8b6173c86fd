#ifndef PANDO_ROUTER_FLEET_FLEET_H_
#define PANDO_ROUTER_FLEET_FLEET_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "router/fleet/follower.h"
#include "router/fleet/group.h"
#include "router/fleet/replicas.h"
#include "router/fleet/warming.h"
#include "router/policy/balancer.h"
#include "router/policy/failover.h"

namespace pando::router {

struct ModelStatus {
  // Whether the fleet no longer has a group of this model, in any state.
  bool has_left() const { return context_tokens == 0; }

  std::string name;
  int context_tokens = 0;  // The least among its groups.
  int ready_groups = 0;
  int64_t indexed_blocks = 0;
  int64_t index_bytes = 0;
};

struct FleetStatus {
  bool ready = false;
  std::vector<std::string> problems;  // Never empty unless `ready`.
  std::vector<GroupStatus> groups;    // By address.
  std::vector<ModelStatus> models;    // All that were ever served, by name.
  TokenTotals totals;                 // Departed groups included.
  Warming::Totals copies;
};

struct FleetOptions {
  absl::Duration silence = absl::Seconds(5);  // A group that reports nothing for so long is lost.
  absl::Duration patience = Failover::kDefaultPatience;
};

// The groups that a router knows. Two threads follow them all. Thread-safe. Only the destructor
// blocks.
class Fleet {
 public:
  explicit Fleet(const BalancerOptions& balancer, const FleetOptions& options = {});
  ~Fleet();

  // Soon connects to new addresses and drops the others, whose running streams go on. `problems`
  // says why some may be missing.
  void SetMembers(std::set<std::string> addresses, std::vector<std::string> problems,
                  ChannelOptions channel);

  // These callbacks run under the fleet's lock: the first now and whenever readiness may have
  // changed, and the second whenever a group may have gained room.
  void OnReadiness(std::function<void(bool ready)> callback);
  void OnRoom(std::function<void()> callback);

  // From now on the status is unready. The readiness callback runs for the last time.
  void MarkDraining();

  // `name`, or the only model if it is empty. NotFound for a name that no group has ever had, and
  // Unavailable while no group has answered.
  absl::StatusOr<std::string> ResolveModel(const std::string& name);

  // These take a name that ResolveModel gave. The replicas live as long as the fleet.
  Replicas& ReplicasOf(const std::string& model);
  // Neither is ever empty: Unavailable says why the model has no ready group.
  absl::StatusOr<std::vector<std::shared_ptr<const ModelText>>> ReadyTexts(
      const std::string& model);
  absl::StatusOr<Sessions> ReadySessions(const std::string& model);

  RetryBudget& retry_budget() { return retry_budget_; }
  absl::Duration patience() const { return options_.patience; }
  // `task` must not block. It never runs if the fleet is destroyed first.
  void After(absl::Duration delay, std::function<void()> task);

  // Adds an answered prompt to the totals.
  void Count(const Session& session, const TokenTotals& tokens);

  FleetStatus Status();

  // These ask every connected group. `done` may run before they return.
  void StatusWithTrees(std::function<void(FleetStatus)> done);
  void FlushCaches(std::function<void(absl::StatusOr<int64_t> dropped_tokens)> done);

 private:
  struct Member {
    GroupStatus status;
    std::shared_ptr<const Session> session;  // Null unless the group is ready or draining.
    std::shared_ptr<Follower> follower;
  };

  // These run on the thread of reports, which alone changes the members.
  void ChangeMembers(const std::set<std::string>& addresses, std::vector<std::string> problems,
                     const ChannelOptions& channel);
  absl::Status Receive(Member& member, const std::shared_ptr<const Session>& session,
                       const Report& report);
  void Lose(Member& member, const absl::Status& reason);
  void EndSession(Member& member);

  Sessions ConnectedSessions();
  // These need the mutex.
  void SetState(Member& member, GroupState state, std::string_view reason);
  void NoteChange();
  std::vector<std::string> Problems(const std::string& model);

  const BalancerOptions balancer_options_;
  const FleetOptions options_;
  Warming warming_;
  RetryBudget retry_budget_;
  std::vector<std::weak_ptr<Follower>> retired_;  // Only for the thread of reports.

  absl::Mutex mutex_;
  bool draining_ = false;
  std::function<void(bool)> on_readiness_;
  std::function<void()> on_room_;
  std::vector<std::string> membership_problems_;
  TokenTotals totals_;
  // A name is never forgotten, so that a model whose groups are being replaced is unavailable,
  // which clients retry, and not unknown, which they don't.
  std::map<std::string, Replicas> models_;
  std::set<std::string> served_;  // The models that some member has, in any state.
  std::map<std::string, Member> members_;

  absl::Notification followers_gone_;
  FollowerThreads threads_;
  std::shared_ptr<FollowerThreads> lent_threads_;  // Its last copy notifies `followers_gone_`.
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_FLEET_FLEET_H_
