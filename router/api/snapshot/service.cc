#include "router/api/snapshot/service.h"

#include <utility>

#include "base/format.h"
#include "base/status_macros.h"
#include "grpcpp/channel.h"
#include "net/grpc_metadata.h"
#include "net/grpc_status.h"
#include "router/api/snapshot/calls.h"

namespace pando::router {
namespace {

class SnapshotService final : public v1::Snapshots::Service {
 public:
  explicit SnapshotService(SnapshotHooks hooks) : hooks_(std::move(hooks)) {}

  grpc::Status Save(grpc::ServerContext* context, const v1::SaveRequest* request,
                    grpc::ServerWriter<v1::CacheRecord>* out) override {
    const auto groups = Reach(*context, request->model());
    return ToGrpcStatus(groups.ok() ? SaveCaches(*context, *groups, *out) : groups.status());
  }

  grpc::Status Load(grpc::ServerContext* context, grpc::ServerReader<v1::CacheRecord>* in,
                    v1::LoadResponse* totals) override {
    const auto groups = Reach(*context, MetadataOf(*context, "pando-model-bin"));
    return ToGrpcStatus(groups.ok() ? LoadCaches(*context, *groups, *in, *totals)
                                    : groups.status());
  }

 private:
  absl::StatusOr<std::vector<KvGroup>> Reach(const grpc::ServerContext& context,
                                             const std::optional<std::string>& model) const {
    RETURN_IF_ERROR(hooks_.check_admin(context));
    ASSIGN_OR_RETURN(const std::vector<SnapshotPeer> peers, hooks_.groups(model));
    std::vector<KvGroup> groups;
    for (const SnapshotPeer& peer : peers) {
      KvGroup group = {peer.address, v1::Transfer::NewStub(peer.channel)};
      const auto call = grpc::ClientContext::FromServerContext(context);
      const grpc::Status status = group.stub->DescribeKv(call.get(), {}, &group.facts);
      if (status.error_code() == grpc::UNIMPLEMENTED) continue;  // It runs an older version.
      RETURN_IF_ERROR(WithContext(FromGrpcStatus(status), "group " + peer.address));
      groups.push_back(std::move(group));
    }
    if (groups.empty()) return absl::UnavailableError("no ready group can save or load its cache");
    return groups;
  }

  const SnapshotHooks hooks_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeSnapshotService(SnapshotHooks hooks) {
  return std::make_unique<SnapshotService>(std::move(hooks));
}

}  // namespace pando::router
