#include "net/grpc_channel.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <string_view>

#include "absl/log/globals.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"
#include "net/tls.h"

namespace pando {

std::shared_ptr<grpc::Channel> MakeChannel(const std::string& address,
                                           const ChannelOptions& options) {
  QuietGrpcLogging();
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxGrpcMessageBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 400);
  // Despite its name, this is how long one attempt to connect may take.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 5'000);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, ToGrpcMilliseconds(options.ping_interval));
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, ToGrpcMilliseconds(options.ping_timeout));
  arguments.SetInt("grpc.http2.ping_timeout_ms", ToGrpcMilliseconds(options.ping_timeout));
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  std::shared_ptr<grpc::ChannelCredentials> credentials = grpc::InsecureChannelCredentials();
  if (options.tls != nullptr) {
    credentials = options.tls->ChannelCredentials();
    const std::string& name = options.tls->options().name;
    if (!name.empty()) arguments.SetSslTargetNameOverride(name);  // For proxies that go by it.
  }
  // With the scheme spelled out, a host called "unix" is still a host.
  return grpc::CreateCustomChannel("dns:///" + address, credentials, arguments);
}

absl::Status ExplainConnectFailure(const absl::Status& status, const ChannelOptions& options) {
  const std::string_view message = status.message();
  if (!absl::IsUnavailable(status) || !message.starts_with("failed to connect")) return status;
  const auto says = [&](std::string_view words) { return absl::StrContains(message, words); };
  const auto from = [&](std::string_view words) {
    const std::string_view rest = message.substr(message.find(words));
    return rest.substr(0, rest.find_first_of(")\""));
  };
  const auto handshake = [](std::string_view cause) {
    return absl::UnavailableError(absl::StrCat("the TLS handshake failed: ", cause));
  };
  if (says("the certificate is not")) return handshake(from("the certificate is not"));
  if (says("certificate has expired")) return handshake("its certificate has expired");
  if (says("certificate verify failed") || says("CERTIFICATE_VERIFY_FAILED")) {
    return handshake("its certificate is not signed by a trusted authority");
  }
  if (says("wrong version number") || says("packet length too long")) {
    return handshake("it does not speak TLS");
  }
  if (says("Socket closed") || says("reset by peer") || says("Broken pipe") ||
      says("End of TCP stream")) {
    if (options.tls == nullptr) return absl::UnavailableError("it hung up; it may want TLS");
    return handshake(options.tls->options().role == TlsOptions::Role::kCluster
                         ? "it hung up; it may not speak TLS, or not accept this certificate"
                         : "it hung up; it may not speak TLS");
  }
  // After gRPC's preamble and the address comes what went wrong.
  return absl::UnavailableError(
      absl::StrCat("cannot connect: ", message.substr(message.rfind(": ") + 2)));
}

int ToGrpcMilliseconds(absl::Duration duration) {
  return static_cast<int>(
      std::clamp<int64_t>(absl::ToInt64Milliseconds(duration), 1, std::numeric_limits<int>::max()));
}

void QuietGrpcLogging() {
  if (std::getenv("GRPC_VERBOSITY") == nullptr && std::getenv("GRPC_TRACE") == nullptr) {
    absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  }
}

}  // namespace pando
