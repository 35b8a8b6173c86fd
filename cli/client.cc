#include "cli/client.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "grpcpp/channel.h"
#include "net/address.h"
#include "net/grpc_channel.h"
#include "net/grpc_status.h"
#include "pando/v1/admin.grpc.pb.h"
#include "pando/v1/inference.grpc.pb.h"

namespace pando {
namespace {

constexpr absl::Duration kQueryTimeout = absl::Seconds(10);

struct Call : grpc::ClientContext {
  Call(const Client& client, absl::Duration timeout) {
    client.Prepare(*this);
    set_deadline(absl::ToChronoTime(absl::Now() + timeout));
  }

  std::string Worker() const {
    const auto& metadata = GetServerTrailingMetadata();
    const auto found = metadata.find("pando-worker");
    return found == metadata.end() ? "" : std::string(found->second.data(), found->second.size());
  }
};

}  // namespace

absl::StatusOr<Client> Client::For(const std::string& server, const std::string& api_key,
                                   std::shared_ptr<const Tls> tls) {
  const absl::Status status = ParseHostPort(server).status();
  if (!status.ok()) return UsageError(absl::StrCat("--server ", status.message()));
  if (!std::ranges::all_of(api_key, absl::ascii_isgraph)) {
    return UsageError("--api-key has a space or a character that is not printable ASCII");
  }
  return Client(server, api_key, {.tls = std::move(tls)});
}

Client::Client(const std::string& server, const std::string& api_key, ChannelOptions options)
    : server_(server),
      api_key_(api_key),
      options_(std::move(options)),
      channel_(MakeChannel(server, options_)) {}

void Client::Prepare(grpc::ClientContext& context) const {
  if (!api_key_.empty()) context.AddMetadata("authorization", "Bearer " + api_key_);
}

absl::Status Client::Explain(const grpc::Status& status) const {
  if (status.error_code() == grpc::StatusCode::UNAVAILABLE &&
      channel_->GetState(/*try_to_connect=*/false) != GRPC_CHANNEL_READY) {
    const std::string cause(ExplainConnectFailure(FromGrpcStatus(status), options_).message());
    if (options_.tls != nullptr && absl::StrContains(cause, "TLS")) {
      return absl::UnavailableError(
          absl::StrCat(server_, ": ", cause, "; see --tls, --tls-ca and --tls-name"));
    }
    return absl::UnavailableError(absl::StrCat(
        "no router answers at ", server_,
        "; start one with `pando serve`, or give its gRPC address with --server (", cause, ")"));
  }
  if (status.error_code() == grpc::StatusCode::UNIMPLEMENTED && status.error_message().empty()) {
    return absl::UnimplementedError(absl::StrCat("the server at ", server_, " is not a router"));
  }
  if (status.error_code() == grpc::StatusCode::UNAUTHENTICATED && api_key_.empty()) {
    return absl::UnauthenticatedError(
        "the router wants a key; give --api-key or set PANDO_API_KEY");
  }
  return FromGrpcStatus(status);
}

absl::Status Client::Ping() const {
  Call call(*this, kQueryTimeout);
  v1::ListModelsResponse response;
  return Explain(v1::Inference::Stub(channel_).ListModels(&call, {}, &response));
}

absl::StatusOr<std::string> Client::Generate(const v1::GenerateRequest& request,
                                             absl::Duration timeout,
                                             v1::GenerateResponse& response) const {
  Call call(*this, timeout);
  RETURN_IF_ERROR(Explain(v1::Inference::Stub(channel_).Generate(&call, request, &response)));
  return call.Worker();
}

absl::StatusOr<std::string> Client::GenerateStream(
    const v1::GenerateRequest& request, absl::Duration timeout,
    const std::function<bool(const v1::GenerateResponse&)>& on_message) const {
  Call call(*this, timeout);
  v1::Inference::Stub stub(channel_);
  const auto stream = stub.GenerateStream(&call, request);
  for (v1::GenerateResponse message; stream->Read(&message);) {
    if (!on_message(message)) call.TryCancel();
  }
  RETURN_IF_ERROR(Explain(stream->Finish()));
  return call.Worker();
}

absl::Status Client::GetStatus(bool include_trees, v1::GetStatusResponse& response) const {
  Call call(*this, kQueryTimeout);
  v1::GetStatusRequest request;
  request.set_include_trees(include_trees);
  return Explain(v1::Admin::Stub(channel_).GetStatus(&call, request, &response));
}

std::optional<std::string> Client::ReadyModel(const std::vector<std::string>& addresses) const {
  v1::GetStatusResponse status;
  if (!GetStatus(/*include_trees=*/false, status).ok()) return std::nullopt;
  std::string model;
  for (const std::string& address : addresses) {
    const auto group = std::ranges::find(status.groups(), address, &v1::GroupStatus::address);
    if (group == status.groups().end() || group->state() != "ready") return std::nullopt;
    model = group->model();
  }
  return model;
}

std::vector<Flag> ClientFlags::Before(const std::vector<Flag>& flags) {
  std::vector<Flag> all = tls_.AddTo(
      {{"--server", &server_, "The router's gRPC address, as HOST:PORT"}, ApiKeyFlag(api_key_)});
  all.insert(all.end(), flags.begin(), flags.end());
  return all;
}

absl::StatusOr<Client> ClientFlags::Connect() const {
  ASSIGN_OR_RETURN(std::shared_ptr<const Tls> tls, tls_.Open());
  return Client::For(server_, api_key_, std::move(tls));
}

}  // namespace pando
