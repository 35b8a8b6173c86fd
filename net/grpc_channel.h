#ifndef PANDO_NET_GRPC_CHANNEL_H_
#define PANDO_NET_GRPC_CHANNEL_H_

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace grpc {
class Channel;
}  // namespace grpc

namespace pando {

inline constexpr int kMaxGrpcMessageBytes = 64 << 20;

class Tls;

struct ChannelOptions {
  std::shared_ptr<const Tls> tls;  // Null: plain text.
  // While a call is open, a silent peer is noticed within the sum of these. A server that sends
  // nothing takes pings 0.5 s apart, but one of an earlier release only 5 s apart.
  absl::Duration ping_interval = absl::Seconds(10);
  absl::Duration ping_timeout = absl::Seconds(10);
};

// A channel to HOST:PORT with a connection of its own. It ignores proxy variables, and retries a
// lost connection within a second.
std::shared_ptr<grpc::Channel> MakeChannel(const std::string& address,
                                           const ChannelOptions& options = {});

// If a call on a channel with these options could not connect, the cause in plain words, such as
// what a TLS handshake found wrong. Any other status is returned as it is.
absl::Status ExplainConnectFailure(const absl::Status& status, const ChannelOptions& options);

// For one of gRPC's settings, where the largest value means never.
int ToGrpcMilliseconds(absl::Duration duration);

// Keeps gRPC's own log lines off standard error, unless GRPC_VERBOSITY or GRPC_TRACE is set.
// MakeChannel and GrpcServer call it.
void QuietGrpcLogging();

}  // namespace pando

#endif  // PANDO_NET_GRPC_CHANNEL_H_
