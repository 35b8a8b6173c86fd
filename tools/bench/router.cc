#include "base/status_macros.h"
#include "tools/bench/bench.h"
#include "tools/bench/router_fleet.h"
#include "tools/bench/router_latency.h"

namespace pando::bench {
namespace {

constexpr int kDefaultRoutes = 5000;

absl::StatusOr<Report> RunRouter(const Options& options) {
  Report report{.name = "router"};
  RETURN_IF_ERROR(MeasureAddedLatency(options, report));
  const int routes = options.requests > 0 ? options.requests : kDefaultRoutes;
  RETURN_IF_ERROR(MeasureRouting(options.repeats, routes, report));
  return report;
}

const bool kRouterRegistered =
    Register("router", RunRouter, /*default_repeats=*/5, /*uses_model=*/false);

}  // namespace
}  // namespace pando::bench
