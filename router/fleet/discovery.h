#ifndef PANDO_ROUTER_FLEET_DISCOVERY_H_
#define PANDO_ROUTER_FLEET_DISCOVERY_H_

#include <string>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "absl/synchronization/notification.h"
#include "absl/time/time.h"
#include "net/address.h"
#include "net/grpc_channel.h"
#include "router/fleet/fleet.h"

namespace pando::router {

struct DiscoveryOptions {
  std::vector<HostPort> workers;  // Always members.
  std::vector<HostPort> names;    // Each address that one of these resolves to is a member.
  std::string dns_server;         // Empty: the system's.
  absl::Duration interval = absl::Seconds(2);
  ChannelOptions channel;  // To each member.
};

// Keeps a fleet's members in step with DNS, on a thread of its own, until it is destroyed. A name
// that does not exist has no members; a lookup that fails changes nothing.
class Discovery {
 public:
  Discovery(DiscoveryOptions options, Fleet& fleet);
  ~Discovery();

 private:
  struct Lookup {
    std::vector<std::string> hosts;
    std::string problem;
  };

  void Refresh(const HostPort& name, Lookup& lookup) const;
  void Publish();

  const DiscoveryOptions options_;
  Fleet& fleet_;
  std::vector<Lookup> lookups_;  // One for each name.
  absl::Notification stop_;
  std::thread thread_;
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_FLEET_DISCOVERY_H_
