#include "router/relay/quotas.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "base/format.h"
#include "base/status_macros.h"
#include "router/request/refusal.h"

namespace pando::router {
namespace {

// Whether there is room for one more of `things`.
absl::Status CheckRate(std::string_view things, double used, int per_minute) {
  const double excess = used + 1 - per_minute;
  if (per_minute == 0 || excess <= 0) return absl::OkStatus();
  return Refusal(absl::StrCat("tenant_", things),
                 absl::StrCat("this tenant is at its limit of ", WithCommas(per_minute), " ",
                              things, " a minute (", things, "-per-minute)"),
                 absl::Minutes(excess / per_minute));
}

}  // namespace

absl::StatusOr<std::shared_ptr<Quotas::Place>> Quotas::Admit(const Caller& caller, absl::Time now) {
  const TenantLimits& limits = caller.limits;
  const absl::MutexLock lock(mutex_);
  Account& account = AccountOf(caller, now);
  RETURN_IF_ERROR(CheckRate("tokens", account.tokens, limits.tokens_per_minute));
  RETURN_IF_ERROR(CheckRate("requests", account.requests, limits.requests_per_minute));
  if (limits.concurrency > 0 && account.running >= limits.concurrency) {
    return Refusal("tenant_concurrency",
                   absl::StrCat("this tenant is at its limit of ", WithCommas(limits.concurrency),
                                " requests at once (concurrency)"));
  }
  if (limits.requests_per_minute > 0) ++account.requests;
  return std::make_shared<Place>(account.running);
}

void Quotas::Refund(const std::string& tenant) {
  const absl::MutexLock lock(mutex_);
  double& requests = accounts_[tenant].requests;
  requests = std::max(0.0, requests - 1);
}

void Quotas::Spend(const Caller& caller, int64_t tokens, absl::Time now) {
  if (caller.limits.tokens_per_minute == 0) return;
  const absl::MutexLock lock(mutex_);
  AccountOf(caller, now).tokens += static_cast<double>(tokens);
}

Quotas::Account& Quotas::AccountOf(const Caller& caller, absl::Time now) {
  Account& account = accounts_[caller.tenant];
  const double minutes = std::max(0.0, absl::ToDoubleMinutes(now - account.updated));
  account.requests = std::max(0.0, account.requests - minutes * caller.limits.requests_per_minute);
  account.tokens = std::max(0.0, account.tokens - minutes * caller.limits.tokens_per_minute);
  account.updated = std::max(account.updated, now);
  return account;
}

}  // namespace pando::router
