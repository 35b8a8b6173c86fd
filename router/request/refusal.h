#ifndef PANDO_ROUTER_REQUEST_REFUSAL_H_
#define PANDO_ROUTER_REQUEST_REFUSAL_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/time/time.h"

// The errors for a request that meets one of docs/limits.md's limits on load or on size.

namespace pando::router {

inline constexpr absl::Duration kUsualRetryDelay = absl::Seconds(1);

// ResourceExhausted for a request that may be served after `delay`. `limit` is a metric's label.
absl::Status Refusal(std::string_view limit, std::string_view message,
                     absl::Duration delay = kUsualRetryDelay);
std::string LimitOf(const absl::Status& status);  // Empty unless it is a Refusal.

// How long a client should wait after any ResourceExhausted.
absl::Duration RetryDelay(const absl::Status& status);
// A little longer, at random. Clients that are told a time add nothing to it, so those that were
// refused together would come back together.
absl::Duration SpreadRetryDelay(const absl::Status& status);

// InvalidArgument that HTTP reports as 413.
absl::Status TooLargeError(std::string_view message);
bool IsTooLarge(const absl::Status& status);

}  // namespace pando::router

#endif  // PANDO_ROUTER_REQUEST_REFUSAL_H_
