#ifndef PANDO_TOOLS_SIM_SETUP_H_
#define PANDO_TOOLS_SIM_SETUP_H_

#include <cstdint>

#include "router/policy/route.h"
#include "tools/sim/device.h"
#include "worker/scheduler/options.h"

namespace pando::sim {

// The fleet to simulate, and what befalls it.
struct Setup {
  int groups = 8;
  int routers = 1;
  Device device = kDevices[0];
  int kv_tokens = 500'000;  // Of each group, as is the next.
  int host_cache_tokens = 0;
  Eviction eviction = SchedulerOptions().eviction;
  router::Policy policy = router::Policy::kCacheAware;
  int max_waiting = 1024;  // At each router.

  double speed = 1;     // Multiplies the rate of arrivals.
  int concurrency = 0;  // If not 0, so many clients each send a request when their last has ended.
  double warm_up_seconds = 0;  // Of the trace. Its earlier requests run, but are not counted.

  double pull_bytes_per_second = 2e9;  // 0: no prefix is transferred.
  double event_delay_seconds = 0;      // Beyond the network's latency.
  double event_loss = 0;               // The chance that a report never arrives.
  int deaths = 0;                      // Spread evenly over the requests, each of a random group.
  double restart_seconds = 60;
  // Of every kind, spread evenly over the requests. With any, answers are computed and checked.
  int faults = 0;
  uint64_t seed = 1;
};

// One way, between any two processes.
inline constexpr double kLatencySeconds = 0.0005;
inline constexpr uint64_t kFingerprint = 1;

}  // namespace pando::sim

#endif  // PANDO_TOOLS_SIM_SETUP_H_
