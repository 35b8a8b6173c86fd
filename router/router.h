#ifndef PANDO_ROUTER_ROUTER_H_
#define PANDO_ROUTER_ROUTER_H_

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "net/grpc_channel.h"
#include "net/host_list.h"
#include "router/fleet/discovery.h"
#include "router/fleet/fleet.h"
#include "router/policy/route.h"
#include "router/relay/key_file.h"

namespace pando::router {

struct RouterOptions {
  std::string host;
  int http_port = 0;  // 0: any free one.
  int grpc_port = 0;
  std::shared_ptr<const Tls> tls;  // For clients. Null: plain text.
  DiscoveryOptions discovery;
  FleetOptions fleet;
  Policy policy = Policy::kCacheAware;
  std::string api_keys;        // A path. Empty: no key is needed.
  bool transfers = true;       // Whether groups are told to copy prefixes from one another.
  TenantLimits tenant_limits;  // Unless the key file sets others.
  int max_requests = 0;
  int max_flight_mebibytes = 0;
  int max_waiting = 0;
  absl::Duration max_wait;
  absl::Duration max_connection_age = absl::InfiniteDuration();
  int max_connections = 0;  // To each port.
  absl::Duration idle_limit;
  bool grpc_compression = true;
  absl::Duration drain_limit;
  HostList media_hosts;
  absl::Duration media_limit;  // For fetching the URLs of one request.
};

// Serves until the process is asked to stop. Then it turns unready, refuses new requests and gives
// running ones `drain_limit` to finish. Fails only if it cannot read the keys or listen.
absl::Status RunRouter(const RouterOptions& options);

}  // namespace pando::router

#endif  // PANDO_ROUTER_ROUTER_H_
