#ifndef PANDO_ROUTER_RELAY_EXPLAIN_H_
#define PANDO_ROUTER_RELAY_EXPLAIN_H_

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "router/fleet/fleet.h"
#include "router/relay/explanation.h"
#include "router/relay/relay.h"
#include "router/request/request.h"

namespace pando::router {

// What `tenant` would find cached of a request's prompt, from the few groups likeliest to hold it.
// It tokenizes, so call it on the pool. `done` runs once, on any thread, and may run before this
// returns. `fleet` must outlive that. `cancelled` ends the fetching of its URLs.
void ExplainPrompt(Relay& relay, Fleet& fleet, Request request, const std::string& tenant,
                   std::function<bool()> cancelled,
                   std::function<void(absl::StatusOr<Explanation>)> done);

}  // namespace pando::router

#endif  // PANDO_ROUTER_RELAY_EXPLAIN_H_
