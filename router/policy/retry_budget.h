#ifndef PANDO_ROUTER_POLICY_RETRY_BUDGET_H_
#define PANDO_ROUTER_POLICY_RETRY_BUDGET_H_

#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace pando::router {

// Paces the prompts of one router that are sent again after a group had taken them. Each prompt has
// one such retry of its own every kOwnPeriod, so the loss of a whole group always fits. Earlier
// ones come from a supply that all share, or wait. Thread-safe.
class RetryBudget {
 public:
  static constexpr absl::Duration kOwnPeriod = absl::Seconds(10);
  static constexpr int kSharedPerSecond = 20;
  static constexpr int kSharedAtOnce = 200;

  // Books a retry, and returns when it may be sent. `own_due` is when the prompt's own is next due;
  // it starts in the infinite past.
  absl::Time Book(absl::Time now, absl::Time& own_due);

 private:
  absl::Mutex mutex_;
  absl::Time full_at_ = absl::InfinitePast();  // When the shared supply will have refilled.
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_POLICY_RETRY_BUDGET_H_
