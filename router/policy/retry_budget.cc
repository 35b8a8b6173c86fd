#include "router/policy/retry_budget.h"

#include <algorithm>

namespace pando::router {

absl::Time RetryBudget::Book(absl::Time now, absl::Time& own_due) {
  if (own_due > now) {
    const absl::Duration each = absl::Seconds(1) / kSharedPerSecond;
    const absl::MutexLock lock(mutex_);
    const absl::Time full_at = std::max(full_at_, now) + each;
    const absl::Time shared_due = std::max(now, full_at - each * kSharedAtOnce);
    if (shared_due < own_due) {
      full_at_ = full_at;
      return shared_due;
    }
  }
  const absl::Time due = std::max(now, own_due);
  own_due = due + kOwnPeriod;
  return due;
}

}  // namespace pando::router
