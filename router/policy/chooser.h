#ifndef PANDO_ROUTER_POLICY_CHOOSER_H_
#define PANDO_ROUTER_POLICY_CHOOSER_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "router/index/fleet_index.h"
#include "router/policy/cost.h"
#include "router/policy/recent_prompts.h"
#include "router/policy/roster.h"
#include "router/policy/route.h"

namespace pando::router {

// Sets a prompt beside what each group holds and is doing, and picks one. Not thread-safe.
class Chooser {
 public:
  // `reported` and `roster` must outlive it.
  Chooser(const BalancerOptions& options, const FleetIndex& reported, const Roster& roster)
      : options_(options), reported_(reported), roster_(roster) {}

  // Fails as Balancer::Place does. The route has no booking yet.
  absl::StatusOr<Route> Choose(const RouteRequest& request);

  void ForgetPrompts() { recent_ = {}; }

 private:
  using Prompt = std::shared_ptr<const HashedPrompt>;
  struct Origin {
    const Roster::Entry* entry;
    const Prompt* prompt;
  };

  absl::Status CheckForRoom(const RouteRequest& request) const;
  int AvailableKin(const RouteRequest& request) const;  // 0: any.
  void AddCandidates(const RouteRequest& request, const Prompt& prompt, int kin);
  uint64_t ScatterKey(const HashedPrompt& prompt, int shared_tokens) const;
  Decision Decide(const RouteRequest& request);

  const BalancerOptions options_;
  const FleetIndex& reported_;
  const Roster& roster_;
  RecentPrompts recent_;
  uint64_t turn_ = 0;

  // Of one call. They are kept for their memory.
  FleetIndex::Matches held_;
  FleetIndex::Matches claimed_;
  std::vector<Candidate> candidates_;
  std::vector<Origin> origins_;
  std::vector<Holding> sources_;  // The best to pull from, by kin.
  Holding best_;
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_POLICY_CHOOSER_H_
