#ifndef PANDO_WORKER_SERVICE_TRANSFER_RPCS_H_
#define PANDO_WORKER_SERVICE_TRANSFER_RPCS_H_

#include <memory>

#include "absl/time/time.h"
#include "worker/store/kv_store.h"
#include "worker/vision/encoder.h"

namespace grpc {
class Service;
}  // namespace grpc

namespace pando {

// The gRPC service pando.v1.Transfer. Until Open, every call is Unavailable. Thread-safe.
class TransferRpcs {
 public:
  static std::unique_ptr<TransferRpcs> Create();
  virtual ~TransferRpcs() = default;

  virtual grpc::Service* service() = 0;
  // `store` and `encoder`, which is null for a text model, must outlive the server. Token ids below
  // `vocabulary_size` can be computed.
  virtual void Open(KvStore& store, Encoder* encoder, int vocabulary_size) = 0;

  // While the engine drains, waits until `begun_by` for a peer to start on this group's prefixes or
  // for so many `routers` to say that none will, and then until `ended_by` for those who read them
  // to finish. Both are on SteadyNow's clock.
  virtual void AwaitHandover(int routers, absl::Time begun_by, absl::Time ended_by) = 0;
};

}  // namespace pando

#endif  // PANDO_WORKER_SERVICE_TRANSFER_RPCS_H_
