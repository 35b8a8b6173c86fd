#ifndef PANDO_ROUTER_API_SNAPSHOT_CALLS_H_
#define PANDO_ROUTER_API_SNAPSHOT_CALLS_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "base/format.h"
#include "net/grpc_status.h"
#include "pando/v1/transfer.grpc.pb.h"
#include "router/api/snapshot/service.h"

// The two calls of pando.v1.Snapshots. Cancelling one cancels what it has asked of the groups.

namespace pando::router {

struct KvGroup {
  std::string address;
  std::unique_ptr<v1::Transfer::Stub> stub;
  v1::DescribeKvResponse facts;
};

// Whether KV of one origin is for the model and types of the other, under whatever arithmetic.
inline bool SameModel(const v1::KvOrigin& a, const v1::KvOrigin& b) {
  return a.fingerprint() == b.fingerprint() && a.kv_type() == b.kv_type();
}

inline absl::Status Outcome(const grpc::Status& status, const KvGroup& group) {
  return WithContext(FromGrpcStatus(status), "group " + group.address);
}

// `groups` is not empty.
absl::Status SaveCaches(grpc::ServerContext& context, const std::vector<KvGroup>& groups,
                        grpc::ServerWriter<v1::CacheRecord>& out);
absl::Status LoadCaches(const grpc::ServerContext& context, const std::vector<KvGroup>& groups,
                        grpc::ServerReader<v1::CacheRecord>& in, v1::LoadResponse& totals);

}  // namespace pando::router

#endif  // PANDO_ROUTER_API_SNAPSHOT_CALLS_H_
