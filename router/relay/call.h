#ifndef PANDO_ROUTER_RELAY_CALL_H_
#define PANDO_ROUTER_RELAY_CALL_H_

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "router/fleet/worker_client.h"
#include "router/relay/key_file.h"
#include "router/request/request.h"

namespace pando::router {

// What an API hands to the relay. The callbacks run on any thread, and only `parse` may take long.
struct Call {
  std::string_view method;  // For the log. A constant.
  std::string traceparent;  // As the client sent it. Dropped if it is malformed.
  std::string api_key;      // As the client sent it. Empty if there was none.
  absl::Time deadline = absl::InfiniteFuture();
  size_t bytes = 0;  // Of the request.
  // Set if it is part of an errand. Then it needs no key, and a router that drains takes it.
  std::optional<Caller> continues_for;

  // At most once, before any other callback.
  std::function<absl::StatusOr<Request>()> parse;
  // Only for a request that streams. The next callback comes when the pause has been released.
  std::function<void(const Receipt&, const Output&, ReadPause)> on_output;
  // Once, last. Unless the request streams, it has an output for each prompt or candidate.
  std::function<void(const Receipt&, const absl::StatusOr<std::vector<Output>>&)> on_end;
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_RELAY_CALL_H_
