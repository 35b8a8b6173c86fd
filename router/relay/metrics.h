#ifndef PANDO_ROUTER_RELAY_METRICS_H_
#define PANDO_ROUTER_RELAY_METRICS_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "net/http_server.h"
#include "router/fleet/fleet.h"
#include "router/policy/failover.h"
#include "router/policy/route.h"
#include "router/request/request.h"

namespace pando::router {

enum class FailoverFailure { kTwoDeaths, kNoGroup, kNoProgress };

// The router's Prometheus metrics. Thread-safe. A `model` must be empty or one that is served, so
// that no client can add a series.
class Metrics {
 public:
  Metrics();
  ~Metrics();

  void CountStart();
  void CountEnd(const std::string& model, absl::StatusCode code);
  void CountDecision(Reason reason, absl::Duration took);
  void CountRetry();
  // A prompt has been sent again, after the group that had taken it ended so.
  void CountFailover(Ending cause);
  void CountFailoverFailure(FailoverFailure reason);
  void CountRefusal(const std::string& tenant, std::string_view limit);
  void CountMiss(Miss miss);
  // Only so many tenants get series of their own.
  void CountTokens(const std::string& tenant, const Usage& usage);
  void CountWaitStart();
  void CountWaitEnd(absl::Duration took);
  void CountFirstToken(const std::string& model, absl::Duration took);

  // A group's series are made from `fleet` at each scrape, so they leave when it does.
  void Scrape(const FleetStatus& fleet, HttpResponder& responder);

 private:
  struct Series;
  std::unique_ptr<Series> series_;
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_RELAY_METRICS_H_
