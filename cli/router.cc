#include "router/router.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "cli/command.h"
#include "cli/tls_flags.h"
#include "net/address.h"

namespace pando {
namespace {

absl::StatusOr<std::vector<HostPort>> ParseAddresses(std::string_view flag,
                                                     const std::vector<std::string>& texts) {
  std::vector<HostPort> addresses;
  for (const std::string& text : texts) {
    const absl::StatusOr<HostPort> address = ParseHostPort(text);
    if (!address.ok()) return UsageError(absl::StrCat(flag, ": ", address.status().message()));
    addresses.push_back(*address);
  }
  return addresses;
}

class Router : public Command {
 public:
  std::string Summary() const override {
    return "Serve the APIs, and send each prompt to the worker group that has it cached";
  }

  std::vector<Flag> Flags() override {
    return cluster_tls_.AddTo(tls_.AddTo({
        {"--worker", &workers_, "HOST:PORT of a worker group. Repeatable"},
        {"--discover", &names_, "DNS-NAME:PORT whose addresses are worker groups. Repeatable"},
        {"--dns-server", &dns_server_, "ADDRESS:PORT to ask for --discover, not the system's"},
        {"--discover-interval", &discover_seconds_, "Seconds between lookups", {}, 0.01, 3600},
        {"--silence-seconds",
         &silence_seconds_,
         "Drop a group that is silent so long",
         {},
         1,
         3600},
        {"--failover-seconds",
         &failover_seconds_,
         "How long a request whose group was lost waits for another",
         {},
         0,
         3600},
        {"--policy", &policy_, "How to choose a group", {"cache-aware", "round-robin"}},
        {"--no-transfers", &no_transfers_, "Never have a group copy prefixes from another"},
        {"--host", &host_, "Address to listen on"},
        {"--http-port", &http_port_, "Port for HTTP; 0 takes a free one", {}, 0, 65535},
        {"--grpc-port", &grpc_port_, "Port for gRPC; 0 takes a free one", {}, 0, 65535},
        {"--api-keys", &api_keys_, "File of `KEY TENANT [admin]` lines; with it, calls need a key"},
        {"--tenant-requests-per-minute", &tenant_limits_.requests_per_minute,
         "Requests that a tenant may send, unless the key file says; 0 for any number"},
        {"--tenant-tokens-per-minute", &tenant_limits_.tokens_per_minute,
         "Uncached and generated tokens that a tenant may use, likewise"},
        {"--tenant-concurrency", &tenant_limits_.concurrency,
         "Requests that a tenant may have in flight, likewise"},
        {"--max-requests", &max_requests_, "Requests in flight before more are refused", {}, 1},
        {"--max-flight-mib", &max_flight_mib_, "MiB that large requests may hold in all", {}, 1},
        {"--max-waiting", &max_waiting_, "Further prompts that may wait while all groups are full"},
        {"--max-wait-seconds", &max_wait_seconds_, "How long one of those may wait", {}, 0.01, 1e6},
        {"--media-host", &media_hosts_, "HOST or HOST:PORT to fetch pictures from. Repeatable"},
        {"--media-seconds", &media_seconds_, "How long a request's URLs may take", {}, 0.01, 3600},
        {"--max-connections", &max_connections_, "Connections to each port", {}, 1},
        {"--idle-seconds", &idle_seconds_, "Close a connection that is idle so long", {}, 1, 1e6},
        {"--no-grpc-compression", &no_grpc_compression_, "Refuse compressed gRPC requests"},
        {"--max-connection-age",
         &connection_seconds_,
         "Seconds before a gRPC client is asked to reconnect; 0 for never",
         {},
         0,
         1e6},
        {"--drain-seconds",
         &drain_seconds_,
         "How long running requests get after SIGTERM",
         {},
         0,
         1e6},
    }));
  }

  absl::Status Run() override {
    if (workers_.empty() && names_.empty()) {
      return UsageError(
          "give --worker HOST:PORT or --discover DNS-NAME:PORT, or use `pando serve`");
    }
    if (!dns_server_.empty())
      RETURN_IF_ERROR(ParseAddresses("--dns-server", {dns_server_}).status());
    router::RouterOptions options{
        .host = host_,
        .http_port = http_port_,
        .grpc_port = grpc_port_,
        .discovery = {.dns_server = dns_server_, .interval = absl::Seconds(discover_seconds_)},
        .fleet = {absl::Seconds(silence_seconds_), absl::Seconds(failover_seconds_)},
        .api_keys = api_keys_,
        .transfers = !no_transfers_,
        .tenant_limits = tenant_limits_,
        .max_requests = max_requests_,
        .max_flight_mebibytes = max_flight_mib_,
        .max_waiting = max_waiting_,
        .max_wait = absl::Seconds(max_wait_seconds_),
        .max_connections = max_connections_,
        .idle_limit = absl::Seconds(idle_seconds_),
        .grpc_compression = !no_grpc_compression_,
        .drain_limit = absl::Seconds(drain_seconds_),
        .media_limit = absl::Seconds(media_seconds_),
    };
    const absl::StatusOr<HostList> hosts = HostList::Parse(media_hosts_);
    if (!hosts.ok()) return UsageError(absl::StrCat("--media-host: ", hosts.status().message()));
    options.media_hosts = *hosts;
    ASSIGN_OR_RETURN(options.discovery.workers, ParseAddresses("--worker", workers_));
    ASSIGN_OR_RETURN(options.discovery.names, ParseAddresses("--discover", names_));
    if (policy_ == "round-robin") options.policy = router::Policy::kRoundRobin;
    if (connection_seconds_ > 0) options.max_connection_age = absl::Seconds(connection_seconds_);
    ASSIGN_OR_RETURN(options.tls, tls_.Open());
    ASSIGN_OR_RETURN(options.discovery.channel.tls, cluster_tls_.Open());
    return router::RunRouter(options);
  }

 private:
  std::vector<std::string> workers_;
  std::vector<std::string> names_;
  std::string dns_server_;
  double discover_seconds_ = 2;
  double silence_seconds_ = 5;
  double failover_seconds_ = 15;
  std::string policy_ = "cache-aware";
  std::string host_ = "127.0.0.1";
  int http_port_ = 8000;
  int grpc_port_ = 50051;
  TlsFlags tls_{TlsOptions::Role::kServer};
  TlsFlags cluster_tls_{TlsOptions::Role::kCluster};
  std::string api_keys_;
  router::TenantLimits tenant_limits_;
  bool no_transfers_ = false;
  int max_requests_ = 8192;
  int max_flight_mib_ = 512;
  int max_waiting_ = 1024;
  double max_wait_seconds_ = 300;
  std::vector<std::string> media_hosts_;
  double media_seconds_ = 30;
  int max_connections_ = 16384;
  double idle_seconds_ = 120;
  bool no_grpc_compression_ = false;
  double connection_seconds_ = 300;
  double drain_seconds_ = 30;
};

const bool kRouterRegistered = RegisterCommand<Router>("router");

}  // namespace

}  // namespace pando
