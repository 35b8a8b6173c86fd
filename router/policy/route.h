#ifndef PANDO_ROUTER_POLICY_ROUTE_H_
#define PANDO_ROUTER_POLICY_ROUTE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "router/policy/hashed_prompt.h"
#include "router/policy/prompt_history.h"

namespace pando::router {

enum class Policy { kCacheAware, kRoundRobin };

// Names one run of a group. Never used again for another, or after a restart.
using GroupId = uint64_t;

struct BalancerOptions {
  Policy policy = Policy::kCacheAware;
  bool transfers = true;  // Whether a group may be told to pull a prefix from another.
  // A group counts as full while this many requests wait in it, or while its queue has no room.
  int full_at_waiting = 32;
  uint64_t seed = 0;  // Give each router its own, so that they break ties differently.
};

// What does not change while a group runs. worker.proto describes the fields.
struct GroupTraits {
  uint64_t fingerprint = 0;
  std::string arithmetic;  // Empty: it exchanges KV with no group.
  int64_t kv_bytes_per_token = 0;
};

struct RouteRequest {
  // The prompt as each fingerprint's tokenizer cuts it. Groups of any other are left out.
  std::span<const std::shared_ptr<const HashedPrompt>> prompts;
  std::span<const GroupId> excluded;
  std::optional<GroupId> preferred;  // Taken, whatever it costs, unless it is left out.
  // Whether to refuse while every group is full. If not, the least bad one is taken.
  bool may_wait = true;
  bool may_pull = true;
  // If not, the prompt counts as work, but is neither looked for nor expected to stay.
  bool cacheable = true;
  int kin = 0;  // If any group of this Route::kin can be chosen, no other is.
};

enum class Reason {
  kPrefix,  // The group holds the most of the prompt.
  kCold,    // No group holds more of it than the shared prefix.
  kLoad,    // Another group holds more, but is too busy or too slow.
  kRoundRobin,
  kTransfer,  // As kLoad, and this group pulls the prefix from that one.
};

// The longest prefix of a prompt that a group can supply without computing it.
struct Holding {
  GroupId group = 0;
  int tokens = 0;
};

// Where a prompt goes, and why.
struct Route {
  GroupId group = 0;
  std::shared_ptr<const HashedPrompt> prompt;  // As that group's tokenizer cuts it.
  Reason reason = Reason::kCold;
  int predicted_cached_tokens = 0;  // From any tier, or pulled.
  Holding best;                     // The longest among the groups that could have been chosen.
  std::optional<Holding> pull;      // Set if fetching this is quicker than computing it.
  Seen seen;                        // For the group to judge how long to keep it.
  int kin = 0;  // Groups of one kin have the same fingerprint and arithmetic, unless it is 0.
  uint64_t booking = 0;  // For the Balancer.
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_POLICY_ROUTE_H_
