#ifndef PANDO_ROUTER_FLEET_REPLICAS_H_
#define PANDO_ROUTER_FLEET_REPLICAS_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "router/fleet/group.h"
#include "router/fleet/last_holders.h"
#include "router/fleet/warming.h"
#include "router/policy/balancer.h"

namespace pando::router {

using Sessions = std::vector<std::shared_ptr<const Session>>;

struct Assignment {
  std::shared_ptr<const Session> session;
  Route route;
};

// The connected groups of one model, and the choice among them. Thread-safe, but Apply and Remove
// must come from one thread.
class Replicas {
 public:
  // `warming` must outlive it.
  Replicas(const BalancerOptions& options, Warming& warming);

  // Fails as Balancer::Report does. Has prefixes copied if the group is new or begins to drain.
  absl::Status Apply(const std::shared_ptr<const Session>& session, const Report& report);
  void Remove(const Session& session);

  // One for each fingerprint among the ready groups.
  std::vector<std::shared_ptr<const ModelText>> Texts();
  Sessions Ready();
  // When a ready group was last removed.
  absl::Time last_loss();

  // Fails as Balancer::Place does. Close each assignment once.
  absl::StatusOr<Assignment> Assign(const RouteRequest& request);
  void MarkComputed(const Assignment& assignment);
  void Close(const Assignment& assignment);
  // Null if that group has left.
  std::shared_ptr<const Session> Find(GroupId group);

  // The group for requests that share `key`. Every router ranks the groups alike for a key, and
  // this is the first that `request` allows and that is not overloaded.
  std::optional<GroupId> HomeOf(std::string_view key, const RouteRequest& request);

  // Up to `count` ready groups, those that hold or held the most of the prompt first.
  Sessions LikelyHolders(const HashedPrompt& prompt, size_t count);

  // A group knows only its own past. This corrects its reason for holding no more than
  // `cached_tokens` of a prompt by what became of the next block elsewhere.
  Miss Reconsider(const HashedPrompt& prompt, int cached_tokens, const Session& group, Miss miss);
  void RecordHolder(const HashedPrompt& prompt, const Session& group);
  void NoteFlush();

  const Balancer& balancer() const { return balancer_; }

 private:
  struct Replica {
    std::shared_ptr<const Session> session;
    uint64_t address_hash = 0;
    absl::Time joined;
    GroupLoad load;
    bool ready = false;
  };

  // A peer for a transfer, the same on every router. Null if none is `suitable`.
  std::shared_ptr<const Session> PeerOf(const Session& session,
                                        const std::function<bool(const Replica&)>& suitable);
  void ListTexts();  // Needs the mutex.

  Balancer balancer_;
  const bool transfers_;
  Warming& warming_;

  absl::Mutex mutex_;
  absl::flat_hash_map<GroupId, Replica> replicas_;
  absl::flat_hash_map<LastHolders::Run, GroupId> runs_;
  std::vector<std::shared_ptr<const ModelText>> texts_;
  LastHolders last_holders_;
  absl::Time last_loss_ = absl::InfinitePast();
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_FLEET_REPLICAS_H_
