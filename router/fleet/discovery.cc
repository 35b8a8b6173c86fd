#include "router/fleet/discovery.h"

#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "net/dns.h"

namespace pando::router {

Discovery::Discovery(DiscoveryOptions options, Fleet& fleet)
    : options_(std::move(options)), fleet_(fleet) {
  for (const HostPort& name : options_.names) {
    lookups_.push_back({.problem = absl::StrCat("looking up ", name.host)});
  }
  Publish();
  if (lookups_.empty()) return;
  thread_ = std::thread([this] {
    do {
      for (size_t i = 0; i < lookups_.size() && !stop_.HasBeenNotified(); ++i) {
        Refresh(options_.names[i], lookups_[i]);
        Publish();
      }
    } while (!stop_.WaitForNotificationWithTimeout(options_.interval));
  });
}

Discovery::~Discovery() {
  stop_.Notify();
  if (thread_.joinable()) thread_.join();
}

void Discovery::Refresh(const HostPort& name, Lookup& lookup) const {
  auto hosts = ResolveName(name.host, {.server = options_.dns_server});
  if (hosts.ok()) {
    lookup = {*std::move(hosts)};
    return;
  }
  if (absl::IsNotFound(hosts.status())) lookup.hosts.clear();
  if (lookup.problem == hosts.status().message()) return;
  lookup.problem = hosts.status().message();
  Log(Severity::kWarning, "discovery failed",
      {{"name", name.host}, {"reason", lookup.problem}, {"groups_kept", lookup.hosts.size()}});
}

void Discovery::Publish() {
  std::set<std::string> addresses;
  std::vector<std::string> problems;
  for (const HostPort& worker : options_.workers) {
    addresses.insert(JoinHostPort(worker.host, worker.port));
  }
  for (size_t i = 0; i < lookups_.size(); ++i) {
    for (const std::string& host : lookups_[i].hosts) {
      addresses.insert(JoinHostPort(host, options_.names[i].port));
    }
    if (!lookups_[i].problem.empty()) problems.push_back(lookups_[i].problem);
  }
  fleet_.SetMembers(addresses, std::move(problems), options_.channel);
}

}  // namespace pando::router
