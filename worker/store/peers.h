#ifndef PANDO_WORKER_STORE_PEERS_H_
#define PANDO_WORKER_STORE_PEERS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "net/grpc_channel.h"
#include "worker/store/kv_port.h"
#include "worker/store/rate_meter.h"

namespace grpc {
class ClientContext;
}  // namespace grpc

namespace pando {

// Calls to other groups' Transfer services. They block until their deadline, which is on
// SteadyNow's clock. Thread-safe.
class Peers {
 public:
  // `port` must outlive it.
  Peers(const KvPort& port, ChannelOptions options) : port_(port), options_(std::move(options)) {}

  const RateMeter& rate() const { return rate_; }

  // Caches what the peer has of `prefix` after the first `cached` tokens, and moves `cached` past
  // it. After an error, what had come is kept.
  absl::Status Pull(const std::string& address, const PrefixView& prefix, absl::Time deadline,
                    int& cached);

  // Calls `use` with the peer's pinned and hottest prefixes. A draining peer stays up meanwhile.
  absl::Status WithPaths(const std::string& address, int64_t max_tokens, absl::Time deadline,
                         absl::FunctionRef<absl::Status(const std::vector<KvPath>&)> use);

  // Ends every call, now and from now on.
  void Stop();

 private:
  class Call;

  const KvPort& port_;
  const ChannelOptions options_;
  RateMeter rate_;
  absl::Mutex mutex_;
  absl::flat_hash_map<std::string, std::shared_ptr<grpc::Channel>> channels_;
  absl::flat_hash_set<grpc::ClientContext*> calls_;
  bool stopped_ = false;
};

}  // namespace pando

#endif  // PANDO_WORKER_STORE_PEERS_H_
