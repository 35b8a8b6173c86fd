#ifndef PANDO_WORKER_SERVICE_PROBE_ROUTES_H_
#define PANDO_WORKER_SERVICE_PROBE_ROUTES_H_

#include <functional>
#include <vector>

#include "absl/status/status.h"
#include "net/http_server.h"
#include "prometheus/metric_family.h"

namespace pando {

struct Probes {
  // These two must not wait.
  std::function<absl::Status()> health;
  std::function<absl::Status()> readiness;
  // It runs on a thread of its own, so that no probe waits behind a scrape.
  std::function<std::vector<prometheus::MetricFamily>()> metrics;
};

// A worker's /healthz, /readyz and /metrics. Nothing is called once the routes are destroyed.
std::vector<HttpRoute> ProbeRoutes(Probes probes);

}  // namespace pando

#endif  // PANDO_WORKER_SERVICE_PROBE_ROUTES_H_
