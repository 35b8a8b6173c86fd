#ifndef PANDO_ROUTER_API_SNAPSHOT_PICTURES_H_
#define PANDO_ROUTER_API_SNAPSHOT_PICTURES_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "router/api/snapshot/calls.h"

// The encoder caches' part of a save and a load.

namespace pando::router {

// Gives `send` the pieces of each picture once, taking from the groups in turn.
absl::Status SavePictures(
    const grpc::ServerContext& context, const std::vector<KvGroup>& groups,
    absl::FunctionRef<absl::Status(const KvGroup&, const v1::CacheRecord&)> send);

// Offers each picture to every group of its model and arithmetic, since a picture behind a new
// prefix can be routed to any of them.
class PictureLoader {
 public:
  PictureLoader(const grpc::ServerContext& context, const std::vector<KvGroup>& groups)
      : context_(context), groups_(groups) {}

  // `origin` is the record that applies to the piece.
  absl::Status Take(const v1::CacheRecord& origin, const v1::CacheRecord& piece);
  absl::Status Finish(v1::LoadResponse& totals);

 private:
  struct Stream {
    const KvGroup* group = nullptr;
    v1::LoadResponse written;
    std::unique_ptr<grpc::ClientContext> call;
    std::unique_ptr<grpc::ClientWriter<v1::CacheRecord>> writer;
  };

  Stream& StreamTo(const KvGroup& group, const v1::CacheRecord& origin);

  const grpc::ServerContext& context_;
  const std::vector<KvGroup>& groups_;
  std::vector<std::unique_ptr<Stream>> streams_;
  int64_t pictures_ = 0;
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_API_SNAPSHOT_PICTURES_H_
