#include "router/request/refusal.h"

#include <algorithm>
#include <cstdint>

#include "absl/random/random.h"
#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace pando::router {
namespace {

constexpr std::string_view kLimitPayload = "pando/limit";
constexpr std::string_view kDelayPayload = "pando/retry-ms";
constexpr std::string_view kTooLargePayload = "pando/too-large";
constexpr absl::Duration kWidestSpread = absl::Seconds(2);

std::string PayloadOf(const absl::Status& status, std::string_view name) {
  return std::string(status.GetPayload(name).value_or(absl::Cord()));
}

}  // namespace

absl::Status Refusal(std::string_view limit, std::string_view message, absl::Duration delay) {
  absl::Status status = absl::ResourceExhaustedError(absl::StrCat(message, "; retry later"));
  status.SetPayload(kLimitPayload, absl::Cord(limit));
  // Rounded up: to OpenAI's and Anthropic's clients, 0 is no advice.
  status.SetPayload(kDelayPayload, absl::Cord(absl::StrCat(absl::ToInt64Milliseconds(
                                       absl::Ceil(delay, absl::Milliseconds(1))))));
  return status;
}

std::string LimitOf(const absl::Status& status) { return PayloadOf(status, kLimitPayload); }

absl::Duration RetryDelay(const absl::Status& status) {
  int64_t milliseconds = 0;
  if (!absl::SimpleAtoi(PayloadOf(status, kDelayPayload), &milliseconds)) return kUsualRetryDelay;
  return absl::Milliseconds(std::max<int64_t>(milliseconds, 1));
}

absl::Duration SpreadRetryDelay(const absl::Status& status) {
  thread_local absl::InsecureBitGen random;
  const absl::Duration delay = RetryDelay(status);
  return delay + std::min(delay / 2, kWidestSpread) * absl::Uniform(random, 0.0, 1.0);
}

absl::Status TooLargeError(std::string_view message) {
  absl::Status status = absl::InvalidArgumentError(message);
  status.SetPayload(kTooLargePayload, absl::Cord());
  return status;
}

bool IsTooLarge(const absl::Status& status) {
  return status.GetPayload(kTooLargePayload).has_value();
}

}  // namespace pando::router
