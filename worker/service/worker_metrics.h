#ifndef PANDO_WORKER_SERVICE_WORKER_METRICS_H_
#define PANDO_WORKER_SERVICE_WORKER_METRICS_H_

#include <string>
#include <vector>

#include "prometheus/histogram.h"
#include "prometheus/metric_family.h"
#include "worker/service/engine.h"
#include "worker/service/generation.h"
#include "worker/store/kv_store.h"
#include "worker/vision/encoder.h"

namespace pando {

// A group's Prometheus metrics. All but the histograms are read from the engine at each scrape, so
// they cost a step nothing. Thread-safe.
class WorkerMetrics {
 public:
  WorkerMetrics(std::string model, std::vector<std::string> kernel_fallbacks);

  // They feed the histograms, and must not outlive this.
  LatencyObservers Observers();

  std::vector<prometheus::MetricFamily> Collect(const EngineStats& stats, const StoreStats& store,
                                                const EncoderStats& encoder,
                                                int64_t constraint_bytes) const;

 private:
  std::string model_;
  std::vector<std::string> kernel_fallbacks_;
  prometheus::Histogram queue_seconds_;
  prometheus::Histogram inter_token_seconds_;
};

}  // namespace pando

#endif  // PANDO_WORKER_SERVICE_WORKER_METRICS_H_
