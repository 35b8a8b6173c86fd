#include "worker/service/transfer_rpcs.h"

#include <algorithm>
#include <atomic>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "net/grpc_status.h"
#include "pando/v1/transfer.grpc.pb.h"
#include "worker/service/picture_transfer.h"
#include "worker/service/run_request.h"
#include "worker/store/warming.h"
#include "worker/store/wire.h"

namespace pando {
namespace {

using BlockingContext = grpc::ServerContext;

// Half of what gRPC's clients take by default.
constexpr int64_t kChunkBytes = 2 << 20;
// For a call that came with a later deadline, or none.
constexpr absl::Duration kLongestTransfer = absl::Minutes(1);
constexpr absl::Duration kHoldPeriod = absl::Milliseconds(10);
// In each direction. A call takes a thread, and a batch of KV in memory.
constexpr int kMostTransfers = 128;

absl::Time DeadlineOf(const BlockingContext& context) {
  return SteadyNow() +
         std::min(kLongestTransfer, absl::FromChrono(context.deadline()) - absl::Now());
}

absl::Status CheckNamespace(std::string_view name) {
  if (name.size() <= kMaxNamespaceBytes && !name.starts_with(kPrivateNamespace)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("cache_namespace is too long, or is private to a group");
}

class TransferService final : public v1::Transfer::Service, public TransferRpcs {
 public:
  grpc::Service* service() override { return this; }

  void Open(KvStore& store, Encoder* encoder, int vocabulary_size) override {
    encoder_ = encoder;
    vocabulary_size_ = vocabulary_size;
    store_ = &store;
  }

  void AwaitHandover(int routers, absl::Time begun_by, absl::Time ended_by) override {
    const absl::MutexLock lock(mutex_);
    const auto settled = [&] { return handover_begun_ || declines_ >= routers; };
    if (!mutex_.AwaitWithTimeout(absl::Condition(&settled), begun_by - SteadyNow())) {
      Log(Severity::kInfo, "no more waiting for an heir",
          {{"silent_routers", routers - declines_}});
    }
    const auto ended = [this] { return readers_ == 0; };
    mutex_.AwaitWithTimeout(absl::Condition(&ended), ended_by - SteadyNow());
  }

  grpc::Status DescribeKv(BlockingContext* context, const v1::DescribeKvRequest* request,
                          v1::DescribeKvResponse* response) override {
    return Reading([&] {
      WriteOrigin(port().origin(), *response->mutable_origin());
      response->set_room_tokens(port().Room());
      if (encoder_ != nullptr) response->set_picture_bytes(encoder_->cache().capacity());
      return absl::OkStatus();
    });
  }

  grpc::Status ListPrefixes(BlockingContext* context, const v1::ListPrefixesRequest* request,
                            grpc::ServerWriter<v1::CachedPrefix>* out) override {
    return Reading([&] { return List(*context, *request, *out); });
  }

  grpc::Status ReadPrefix(BlockingContext* context, const v1::ReadPrefixRequest* request,
                          grpc::ServerWriter<v1::KvChunk>* out) override {
    return Reading([&] { return Read(*request, *out); });
  }

  grpc::Status ReadPictures(BlockingContext* context, const v1::ReadPicturesRequest* request,
                            grpc::ServerWriter<v1::PicturePiece>* out) override {
    return Reading([&] {
      const auto send = [&](const v1::PicturePiece& piece) { return out->Write(piece); };
      if (encoder_ != nullptr) SendPictures(*encoder_, kChunkBytes, send);
      return absl::OkStatus();
    });
  }

  grpc::Status WritePictures(BlockingContext* context, grpc::ServerReader<v1::CacheRecord>* in,
                             v1::LoadResponse* response) override {
    return Writing([&] { return TakePictures(*in, *response); });
  }

  grpc::Status WritePrefix(BlockingContext* context, grpc::ServerReader<v1::CacheRecord>* in,
                           v1::LoadResponse* response) override {
    return Writing([&] { return Write(*context, *in, *response); });
  }

  grpc::Status Warm(BlockingContext* context, const v1::WarmRequest* request,
                    v1::WarmResponse* response) override {
    return Writing([&]() -> absl::Status {
      const WarmOrder order = {request->source(), request->handover(), request->max_tokens(),
                               DeadlineOf(*context)};
      const absl::MutexLock lock(warming_);
      ASSIGN_OR_RETURN(const int64_t copied, WarmFromPeer(port(), store_.load()->peers(), order));
      response->set_copied_tokens(copied);
      Log(Severity::kInfo, order.handover ? "took over a peer's prefixes" : "warmed from a peer",
          {{"peer", order.source}, {"tokens", copied}});
      return absl::OkStatus();
    });
  }

  grpc::Status DeclineHandover(grpc::ServerContext* context,
                               const v1::DeclineHandoverRequest* request,
                               v1::DeclineHandoverResponse* response) override {
    return Reading([&] {
      if (!IsDraining()) return absl::OkStatus();
      const absl::MutexLock lock(mutex_);
      ++declines_;
      return absl::OkStatus();
    });
  }

 private:
  const KvPort& port() const { return store_.load()->port(); }
  // A stalled group looks the same to a router, but may serve again.
  bool IsDraining() const { return port().engine().draining(); }

  grpc::Status Reading(absl::FunctionRef<absl::Status()> body) { return Counted(readers_, body); }

  grpc::Status Writing(absl::FunctionRef<absl::Status()> body) {
    return Counted(writers_, [&] {
      RETURN_IF_ERROR(port().engine().Readiness());
      return body();
    });
  }

  grpc::Status Counted(int& calls, absl::FunctionRef<absl::Status()> body) {
    if (store_ == nullptr) return {grpc::UNAVAILABLE, "the worker is loading its model"};
    {
      const absl::MutexLock lock(mutex_);
      if (calls == kMostTransfers) {
        return {grpc::RESOURCE_EXHAUSTED,
                absl::StrCat("the worker has ", calls, " transfers under way, which is its limit")};
      }
      ++calls;
    }
    const absl::Status status = body();
    const absl::MutexLock lock(mutex_);
    --calls;
    return ToGrpcStatus(status);
  }

  absl::Status List(const BlockingContext& context, const v1::ListPrefixesRequest& request,
                    grpc::ServerWriter<v1::CachedPrefix>& out) {
    constexpr int64_t kAll = std::numeric_limits<int32_t>::max();
    const int64_t tokens = request.max_tokens() > 0 ? std::min(request.max_tokens(), kAll) : kAll;
    for (const KvPath& path : port().engine().Paths(tokens)) {
      v1::CachedPrefix prefix;
      WritePath(path, prefix);
      if (!out.Write(prefix)) break;
    }
    if (!request.hold()) return absl::OkStatus();
    if (IsDraining()) {
      const absl::MutexLock lock(mutex_);
      handover_begun_ = true;
    }
    out.Write({});
    for (const absl::Time end = DeadlineOf(context); !context.IsCancelled() && SteadyNow() < end;) {
      absl::SleepFor(kHoldPeriod);
    }
    return absl::OkStatus();
  }

  absl::Status CheckSameOrigin(const v1::KvOrigin& origin) const {
    const KvOrigin& own = port().origin();
    if (SameModel(own, origin) && origin.arithmetic() == own.arithmetic) return absl::OkStatus();
    return absl::FailedPreconditionError(
        absl::StrCat("the group's KV is for other weights, or from another arithmetic: ", own.model,
                     " on ", own.arithmetic));
  }

  absl::Status TakePictures(grpc::ServerReader<v1::CacheRecord>& in, v1::LoadResponse& response) {
    if (encoder_ == nullptr) return absl::FailedPreconditionError("the model takes no pictures");
    v1::CacheRecord record;
    in.Read(&record);
    RETURN_IF_ERROR(CheckSameOrigin(record.origin()));
    PictureInflow inflow(*encoder_);
    while (in.Read(&record)) {
      RETURN_IF_ERROR(CheckNamespace(record.picture().cache_namespace()));
      RETURN_IF_ERROR(inflow.Add(record.picture()));
    }
    response.set_copied_pictures(inflow.pictures());
    return inflow.Finish();
  }

  absl::Status Read(const v1::ReadPrefixRequest& request, grpc::ServerWriter<v1::KvChunk>& out) {
    RETURN_IF_ERROR(CheckSameOrigin(request.origin()));
    RETURN_IF_ERROR(CheckNamespace(request.cache_namespace()));
    if (request.first_token() < 0) return absl::InvalidArgumentError("first_token is negative");
    const PrefixView prefix = {request.cache_namespace(), request.tokens()};
    const int64_t token_bytes = port().token_bytes();
    const int64_t chunk_bytes = std::max<int64_t>(1, kChunkBytes / token_bytes) * token_bytes;
    v1::KvChunk chunk;
    for (int next = request.first_token(); next < prefix.size();) {
      const std::string kv = port().Read(prefix, next);
      if (kv.empty()) break;
      for (size_t at = 0; at < kv.size(); at += chunk_bytes) {
        chunk.set_first_token(next);
        chunk.set_data(std::string_view(kv).substr(at, chunk_bytes));
        next += static_cast<int>(std::ssize(chunk.data()) / token_bytes);
        if (!out.Write(chunk)) return absl::CancelledError("the client has gone");
      }
    }
    return absl::OkStatus();
  }

  absl::Status Check(const v1::CacheRecord& origin, const v1::CacheRecord& prefix) const {
    if (!origin.has_origin() || !prefix.has_prefix()) {
      return absl::InvalidArgumentError("the records must start with an origin and a prefix");
    }
    if (!SameModel(port().origin(), origin.origin())) {
      return absl::FailedPreconditionError("the KV was made for another model");
    }
    for (const int32_t token : prefix.prefix().tokens()) {
      if (token < 0 ? encoder_ != nullptr : token < vocabulary_size_) continue;
      return absl::InvalidArgumentError(absl::StrCat(
          "a prefix has the token id ", token, ", but the model's end at ", vocabulary_size_ - 1));
    }
    return CheckNamespace(prefix.prefix().cache_namespace());
  }

  absl::Status Write(const BlockingContext& context, grpc::ServerReader<v1::CacheRecord>& in,
                     v1::LoadResponse& response) {
    v1::CacheRecord origin;
    v1::CacheRecord record;
    if (in.Read(&origin)) in.Read(&record);
    RETURN_IF_ERROR(Check(origin, record));
    const v1::CachedPrefix given = std::move(*record.mutable_prefix());
    const PrefixView whole = {given.cache_namespace(), given.tokens()};
    const PrefixView prefix = whole.First(port().LongestLike(whole));
    int cached = port().Cached(prefix);
    int computed = 0;
    const int before = cached;
    const auto compute = [&](const PrefixView& part) {
      if (cached >= part.size() || context.IsCancelled()) return;
      port().Compute(part, [&] { return context.IsCancelled(); });
      const int reached = std::max(cached, port().Cached(part));
      computed += reached - cached;
      cached = reached;
    };

    const PrefixView trunk = prefix.First(std::max(0, given.shared_tokens()));
    if (!given.shared_source().empty()) {
      Peers& peers = store_.load()->peers();
      peers.Pull(given.shared_source(), trunk, DeadlineOf(context), cached).IgnoreError();
    }
    compute(trunk);
    KvInflow inflow(port(), prefix, cached);
    bool wanted = origin.origin().arithmetic() == port().origin().arithmetic;
    while (in.Read(&record)) {
      if (!record.has_chunk() || record.chunk().data().size() % port().token_bytes() != 0) {
        return absl::InvalidArgumentError("only chunks of whole tokens may follow a prefix");
      }
      wanted = wanted && inflow.Add(record.chunk().first_token(), record.chunk().data());
    }
    cached = inflow.Finish();
    compute(prefix);
    if (DiskTier* disk = store_.load()->disk()) {
      if (auto move = disk->Offer(prefix.First(cached))) port().engine().Export(std::move(*move));
    }

    response.set_prefixes(1);
    response.set_copied_tokens(std::max(0, cached - before - computed));
    response.set_computed_tokens(computed);
    response.set_skipped_tokens(given.tokens_size() - cached);
    return absl::OkStatus();
  }

  std::atomic<KvStore*> store_ = nullptr;  // The next two are set before it.
  Encoder* encoder_ = nullptr;
  int vocabulary_size_ = 0;
  absl::Mutex warming_;  // Several routers may ask for the same.
  absl::Mutex mutex_;
  int readers_ = 0;
  int writers_ = 0;
  int declines_ = 0;
  bool handover_begun_ = false;
};

}  // namespace

std::unique_ptr<TransferRpcs> TransferRpcs::Create() { return std::make_unique<TransferService>(); }

}  // namespace pando
