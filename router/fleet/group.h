#ifndef PANDO_ROUTER_FLEET_GROUP_H_
#define PANDO_ROUTER_FLEET_GROUP_H_

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "router/fleet/life.h"
#include "router/fleet/text_cache.h"
#include "router/fleet/worker_client.h"
#include "router/policy/group_load.h"
#include "router/policy/route.h"

namespace pando::router {

enum class GroupState { kConnecting, kReady, kDraining, kDown };
inline constexpr std::array<std::string_view, 4> kGroupStateNames = {"connecting", "ready",
                                                                     "draining", "down"};

// Sums over the prompts that this router has had answered.
struct TokenTotals {
  int64_t prompt = 0;
  int64_t cached = 0;
  int64_t predicted_cached = 0;
};

// One run of a group, seen through one connection. Requests share it, so their streams outlive the
// group's place in the fleet, and nothing learned of one run is applied to the next. It no longer
// changes once it is shared.
struct Session {
  GroupId id = 0;
  std::string address;
  absl::Time opened;
  Identity identity;
  std::shared_ptr<WorkerClient> client;
  std::shared_ptr<Life> life;
};

struct GroupStatus {
  std::string_view state_name() const { return kGroupStateNames[static_cast<int>(state)]; }

  std::string address;
  GroupState state = GroupState::kConnecting;
  std::string reason = "no answer yet";  // Why it is not ready.
  Description description;               // Of its latest run. Empty before the first.
  GroupLoad load;
  TokenTotals totals;
  std::vector<TreeNode> tree;  // Only where it was asked for.
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_FLEET_GROUP_H_
