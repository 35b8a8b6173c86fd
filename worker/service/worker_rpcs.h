#ifndef PANDO_WORKER_SERVICE_WORKER_RPCS_H_
#define PANDO_WORKER_SERVICE_WORKER_RPCS_H_

#include <memory>

#include "worker/constraint/constraints.h"
#include "worker/service/served_model.h"
#include "worker/store/kv_store.h"
#include "worker/vision/encoder.h"

namespace grpc {
class Service;
}  // namespace grpc

namespace pando {

// The Worker service of worker.proto, with no thread for a stream. Thread-safe.
class WorkerRpcs {
 public:
  static std::unique_ptr<WorkerRpcs> Create();
  virtual ~WorkerRpcs() = default;

  virtual grpc::Service* service() = 0;

  // Until this is called, once, every RPC answers UNAVAILABLE. All must outlive the server.
  // `encoder` is null for a text model.
  virtual void Open(const ServedModel& model, KvStore& store, Constraints& constraints,
                    Encoder* encoder) = 0;
};

}  // namespace pando

#endif  // PANDO_WORKER_SERVICE_WORKER_RPCS_H_
