#ifndef PANDO_WORKER_SERVICE_WORKER_H_
#define PANDO_WORKER_SERVICE_WORKER_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "worker/service/served_model.h"

namespace pando {

class Tls;

struct WorkerOptions {
  ModelOptions model;
  bool no_prefix_cache = false;
  bool no_speculation = false;
  double token_gap_seconds = 0.25;  // 0: no bound.
  bool evict_by_reuse = false;
  double pin_share = 0.5;  // Of the pool, as is the next.
  double tenant_pin_share = 0.25;
  int64_t constraint_cache_bytes = 0;
  int64_t encoder_cache_bytes = 0;
  std::string disk_cache;  // A folder. Empty: no disk tier.
  int64_t disk_cache_bytes = 0;
  int max_queue = 1024;
  std::string host = "127.0.0.1";
  int grpc_port = 50052;
  int http_port = 8001;
  std::shared_ptr<const Tls> tls;  // For the gRPC port and for calls to peers. May be null.
  double drain_seconds = 30;
  double stall_seconds = 120;
  double hang_seconds = 10;
};

// Listens, loads the model, and serves until a stop signal has drained the group or the group has
// failed. If a step is stalled by then, or the shutdown hangs, it ends the process with status 1.
absl::Status RunWorker(const WorkerOptions& options);

}  // namespace pando

#endif  // PANDO_WORKER_SERVICE_WORKER_H_
