#include "worker/store/peers.h"

#include "absl/time/clock.h"
#include "base/clock.h"
#include "base/status_macros.h"
#include "grpcpp/channel.h"
#include "net/address.h"
#include "net/grpc_status.h"
#include "pando/v1/transfer.grpc.pb.h"
#include "worker/store/wire.h"

namespace pando {
namespace {

constexpr size_t kMostChannels = 64;

}  // namespace

class Peers::Call {
 public:
  Call(Peers& peers, const std::string& address, absl::Time deadline) : peers_(peers) {
    context.set_deadline(absl::ToChronoTime(absl::Now() + (deadline - SteadyNow())));
    const absl::MutexLock lock(peers_.mutex_);
    auto& channels = peers_.channels_;
    if (channels.size() == kMostChannels && !channels.contains(address)) {
      channels.erase(channels.begin());
    }
    std::shared_ptr<grpc::Channel>& channel = channels[address];
    // A broken one fails at once, even if the peer is back.
    if (channel == nullptr || channel->GetState(false) == GRPC_CHANNEL_TRANSIENT_FAILURE) {
      channel = MakeChannel(address, peers_.options_);
    }
    stub = v1::Transfer::NewStub(channel);
    peers_.calls_.insert(&context);
    if (peers_.stopped_) context.TryCancel();
  }
  ~Call() {
    const absl::MutexLock lock(peers_.mutex_);
    peers_.calls_.erase(&context);
  }

  std::unique_ptr<v1::Transfer::Stub> stub;
  grpc::ClientContext context;

 private:
  Peers& peers_;
};

absl::Status Peers::Pull(const std::string& address, const PrefixView& prefix, absl::Time deadline,
                         int& cached) {
  if (cached >= prefix.size()) return absl::OkStatus();
  RETURN_IF_ERROR(ParseHostPort(address).status());
  v1::ReadPrefixRequest request;
  WriteOrigin(port_.origin(), *request.mutable_origin());
  request.set_cache_namespace(prefix.cache_namespace);
  request.mutable_tokens()->Assign(prefix.tokens.begin(), prefix.tokens.end());
  request.set_first_token(cached);

  const absl::Time start = SteadyNow();
  Call call(*this, address, deadline);
  const auto stream = call.stub->ReadPrefix(&call.context, request);
  KvInflow inflow(port_, prefix, cached);
  int64_t bytes = 0;
  bool wants_more = true;
  for (v1::KvChunk chunk; wants_more && stream->Read(&chunk);) {
    bytes += std::ssize(chunk.data());
    wants_more = inflow.Add(chunk.first_token(), chunk.data());
  }
  if (!wants_more) call.context.TryCancel();
  const grpc::Status status = stream->Finish();
  rate_.Add(bytes, SteadyNow() - start, SteadyNow());
  cached = inflow.Finish();
  return wants_more ? FromGrpcStatus(status) : absl::OkStatus();
}

absl::Status Peers::WithPaths(const std::string& address, int64_t max_tokens, absl::Time deadline,
                              absl::FunctionRef<absl::Status(const std::vector<KvPath>&)> use) {
  RETURN_IF_ERROR(ParseHostPort(address).status());
  v1::ListPrefixesRequest request;
  request.set_max_tokens(max_tokens);
  request.set_hold(true);
  Call call(*this, address, deadline);
  const auto stream = call.stub->ListPrefixes(&call.context, request);
  std::vector<KvPath> paths;
  for (v1::CachedPrefix prefix; stream->Read(&prefix); paths.push_back(ReadPath(prefix))) {
    if (!prefix.tokens().empty()) continue;
    absl::Status status = use(paths);
    call.context.TryCancel();
    stream->Finish();
    return status;
  }
  return FromGrpcStatus(stream->Finish());
}

void Peers::Stop() {
  const absl::MutexLock lock(mutex_);
  stopped_ = true;
  for (grpc::ClientContext* call : calls_) call->TryCancel();
}

}  // namespace pando
