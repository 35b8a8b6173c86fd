#include "router/router.h"

#include <malloc.h>

#include <algorithm>
#include <iterator>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "absl/random/random.h"
#include "base/clock.h"
#include "base/exit_deadline.h"
#include "base/log.h"
#include "base/signals.h"
#include "base/status_macros.h"
#include "net/address.h"
#include "net/grpc_server.h"
#include "net/http_server.h"
#include "router/api/anthropic/routes.h"
#include "router/api/cache/routes.h"
#include "router/api/grpc/services.h"
#include "router/api/json/replies.h"
#include "router/api/openai/routes.h"
#include "router/api/responses/routes.h"
#include "router/api/sglang/routes.h"
#include "router/api/status/history.h"
#include "router/api/status/routes.h"
#include "router/fleet/fleet.h"
#include "router/relay/api_keys.h"
#include "router/relay/metrics.h"
#include "router/relay/relay.h"
#include "router/request/validation.h"

namespace pando::router {
namespace {

// For the last bytes of answers that have ended to reach their clients.
constexpr absl::Duration kFlushLimit = absl::Seconds(2);
// After the drain, until the process ends by force.
constexpr absl::Duration kTeardown = absl::Seconds(15);

// For each port: the requests that have yet to reach the relay, which has a budget of its own.
int64_t MaxArrivingBytes(const RouterOptions& options) {
  return int64_t{std::max(options.max_flight_mebibytes, 512)} << 20;
}

std::string ServerErrorJson(int status, std::string_view message, std::string_view path) {
  return (path.starts_with("/v1/messages") ? AnthropicHttpErrorJson : HttpErrorJson)(status,
                                                                                     message);
}

GrpcServerOptions GrpcOptions(const RouterOptions& options) {
  GrpcServerOptions grpc{options.host, options.grpc_port, options.max_connection_age};
  grpc.tls = options.tls;
  grpc.max_connections = options.max_connections;
  grpc.max_buffer_bytes = MaxArrivingBytes(options);
  grpc.idle_limit = options.idle_limit;
  grpc.compression = options.grpc_compression;
  return grpc;
}

HttpServerOptions HttpOptions(const RouterOptions& options) {
  return {.host = options.host,
          .port = options.http_port,
          .max_body_bytes = kMaxBodyBytes,
          .idle_limit = options.idle_limit,
          .json_error = ServerErrorJson,
          .tls = options.tls,
          .max_connections = options.max_connections,
          .max_arriving_bytes = MaxArrivingBytes(options)};
}

// Left to itself, malloc learns to keep blocks of up to 32 MB, in each thread's arena. A burst of
// large requests would then hold twice the memory that their budgets allow, and hold it for good.
void ReturnLargeBlocksWhenFreed() {
  mallopt(M_MMAP_THRESHOLD, 2 << 20);
  mallopt(M_TRIM_THRESHOLD, 8 << 20);
}

void WarnIfExposed(const RouterOptions& options) {
  if (IsLoopback(options.host)) return;
  if (options.api_keys.empty()) {
    Log(Severity::kWarning,
        "listening beyond loopback with no keys: whoever can connect is an admin; give --api-keys",
        {{"host", options.host}});
  } else if (options.tls == nullptr) {
    Log(Severity::kWarning,
        "listening beyond loopback with no TLS: keys and prompts travel in plain text; give "
        "--tls-cert and --tls-key",
        {{"host", options.host}});
  }
}

void Drain(absl::Duration limit, Fleet& fleet, Relay& relay, GrpcServer& grpc, HttpServer& http) {
  const absl::Time deadline = SteadyNow() + limit;
  fleet.MarkDraining();
  relay.Close();
  Log(Severity::kInfo, "router draining");
  // gRPC clients are sent elsewhere at once, while HTTP stays up for probes and scrapes.
  std::thread grpc_stop([&] { grpc.Stop(limit + kFlushLimit); });
  if (!relay.WaitUntilIdle(limit)) {
    Log(Severity::kWarning, "ending the requests that outlasted --drain-seconds");
    relay.Abort();
    relay.WaitUntilIdle(kFlushLimit);
  }
  http.Stop(std::max(deadline - SteadyNow(), kFlushLimit));
  grpc_stop.join();
  relay.WaitUntilIdle(absl::InfiniteDuration());  // With no client left, nothing holds them up.
}

}  // namespace

absl::Status RunRouter(const RouterOptions& options) {
  WarnIfExposed(options);
  CatchStopSignals();
  ReturnLargeBlocksWhenFreed();
  ASSIGN_OR_RETURN(const std::unique_ptr<ApiKeys> keys,
                   ApiKeys::Open(options.api_keys, options.tenant_limits));
  Fleet fleet({.policy = options.policy,
               .transfers = options.transfers,
               .seed = absl::Uniform<uint64_t>(absl::BitGen())},
              options.fleet);
  Metrics metrics;
  History history;
  Relay relay(fleet, metrics, *keys, options.max_requests, options.max_flight_mebibytes,
              {options.max_waiting, options.max_wait}, {options.media_hosts, options.media_limit});
  const auto inference = MakeInferenceService(relay, fleet);
  const auto cache = MakeCacheService(relay, fleet);
  const auto admin = MakeAdminService(*keys, fleet);
  const auto snapshots = MakeSnapshotService(*keys, fleet);
  std::vector<HttpRoute> routes = OpenAiRoutes(relay, fleet);
  AddAnthropicRoutes(relay, fleet, routes);
  std::ranges::move(ResponsesRoutes(relay), std::back_inserter(routes));
  std::ranges::move(SglangRoutes(relay, fleet), std::back_inserter(routes));
  std::ranges::move(CacheRoutes(relay, fleet), std::back_inserter(routes));
  std::ranges::move(StatusRoutes(*keys, fleet, metrics, history), std::back_inserter(routes));

  ASSIGN_OR_RETURN(const auto grpc,
                   GrpcServer::Start(GrpcOptions(options),
                                     {inference.get(), cache.get(), admin.get(), snapshots.get()}));
  ASSIGN_OR_RETURN(const auto http, HttpServer::Start(HttpOptions(options), std::move(routes)));
  fleet.OnReadiness([&](bool ready) {
    grpc->SetServing(
        ready, {"pando.v1.Inference", "pando.v1.Cache", "pando.v1.Admin", "pando.v1.Snapshots"});
  });
  Log(Severity::kInfo, "router listening",
      {{"http", JoinHostPort(options.host, http->port())},
       {"grpc", JoinHostPort(options.host, grpc->port())}});

  const Discovery discovery(options.discovery, fleet);
  do {
    history.Record(SteadyNow(), fleet.Status().totals);
    keys->Reload();
  } while (!WaitForStop(absl::Seconds(1)));
  SetExitDeadline(options.drain_limit + kTeardown);
  Drain(options.drain_limit, fleet, relay, *grpc, *http);
  Log(Severity::kInfo, "router stopped");
  return absl::OkStatus();
}

}  // namespace pando::router
