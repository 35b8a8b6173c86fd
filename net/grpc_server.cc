#include "net/grpc_server.h"

#include <limits>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/resource_quota.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "net/address.h"
#include "net/bystanders.h"
#include "net/grpc_channel.h"
#include "net/tls.h"

namespace pando {
namespace {

void SetLimits(const GrpcServerOptions& options, grpc::ServerBuilder& builder) {
  const auto set_time = [&](const char* name, absl::Duration time) {
    builder.AddChannelArgument(name, ToGrpcMilliseconds(time));
  };
  builder.SetMaxReceiveMessageSize(kMaxGrpcMessageBytes);
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  set_time(GRPC_ARG_KEEPALIVE_TIME_MS, options.ping_interval);
  set_time(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, options.ping_timeout);
  set_time("grpc.http2.ping_timeout_ms", options.ping_timeout);
  set_time(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, absl::Milliseconds(400));
  set_time(GRPC_ARG_MAX_CONNECTION_AGE_MS, options.max_connection_age);
  set_time(GRPC_ARG_MAX_CONNECTION_AGE_GRACE_MS, absl::InfiniteDuration());
  set_time(GRPC_ARG_MAX_CONNECTION_IDLE_MS, options.idle_limit);
  set_time(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, options.handshake_limit);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  for (const grpc_compression_algorithm kind : {GRPC_COMPRESS_DEFLATE, GRPC_COMPRESS_GZIP}) {
    builder.SetCompressionAlgorithmSupportStatus(kind, options.compression);
  }
  // gRPC aborts on the largest value, which is no limit anyway.
  if (options.max_connections > 0 && options.max_connections < std::numeric_limits<int>::max()) {
    builder.AddChannelArgument(GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS, options.max_connections);
  }
  if (options.max_streams > 0) {
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, options.max_streams);
  }
  if (options.max_buffer_bytes > 0) {
    builder.SetResourceQuota(grpc::ResourceQuota().Resize(options.max_buffer_bytes));
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(
    const GrpcServerOptions& options, const std::vector<grpc::Service*>& services) {
  QuietGrpcLogging();
  // gRPC tells only that it could not listen, so the cause is found first.
  RETURN_IF_ERROR(ProbePort(options.host, options.port).status());
  grpc::EnableDefaultHealthCheckService(true);
  // The call also keeps the linker from dropping the reflection library as unused.
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();

  RaiseFileLimit();

  std::unique_ptr<GrpcServer> self(new GrpcServer);
  const std::string address = JoinHostPort(options.host, options.port);
  grpc::ServerBuilder builder;
  builder.AddListeningPort(
      address,
      options.tls == nullptr ? grpc::InsecureServerCredentials() : options.tls->ServerCredentials(),
      &self->port_);
  SetLimits(options, builder);
  self->bystanders_ = Bystanders::Watch(builder);
  for (grpc::Service* service : services) builder.RegisterService(service);
  self->server_ = builder.BuildAndStart();
  if (self->server_ == nullptr || self->port_ == 0) {
    return absl::UnavailableError(absl::StrCat("cannot listen on ", address));
  }
  self->server_->GetHealthCheckService()->SetServingStatus(false);
  return self;
}

GrpcServer::GrpcServer() = default;

GrpcServer::~GrpcServer() {
  if (server_ != nullptr) Stop(absl::ZeroDuration());
}

void GrpcServer::SetServing(bool serving, const std::vector<std::string>& service_names) {
  grpc::HealthCheckServiceInterface* health = server_->GetHealthCheckService();
  for (const std::string& name : service_names) health->SetServingStatus(name, serving);
  health->SetServingStatus(serving);
}

void GrpcServer::Stop(absl::Duration grace) {
  server_->GetHealthCheckService()->Shutdown();
  bystanders_->Dismiss();
  server_->Shutdown(absl::ToChronoTime(absl::Now() + grace));
}

}  // namespace pando
