#include "router/fleet/warming.h"

#include "absl/synchronization/mutex.h"
#include "base/log.h"

namespace pando::router {

struct Warming::Shared {
  absl::Mutex mutex;
  Totals totals;
};

Warming::Warming() : shared_(std::make_shared<Shared>()) {}

void Warming::Copy(Kind kind, const Session& from, const Session& to) {
  const auto done = [shared = shared_, index = static_cast<int>(kind), source = from.address,
                     target = to.address,
                     leaving = kind == Kind::kHandover ? from.client : nullptr](
                        const absl::StatusOr<int64_t>& tokens) {
    Log(tokens.ok() ? Severity::kInfo : Severity::kWarning,
        tokens.ok() ? "prefixes copied" : "could not copy prefixes",
        {{"kind", kKindNames[index]},
         {"from", source},
         {"to", target},
         tokens.ok() ? LogField("tokens", *tokens)
                     : LogField("reason", tokens.status().message())});
    if (!tokens.ok() && leaving != nullptr) leaving->DeclineHandover();
    const absl::MutexLock lock(shared->mutex);
    Counts& counts = shared->totals[index];
    ++(tokens.ok() ? counts.done : counts.failed);
    counts.tokens += tokens.value_or(0);
  };
  to.client->Warm(from.address, kind == Kind::kHandover, done);
}

Warming::Totals Warming::totals() const {
  const absl::MutexLock lock(shared_->mutex);
  return shared_->totals;
}

}  // namespace pando::router
