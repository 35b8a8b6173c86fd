#ifndef PANDO_NET_GRPC_SERVER_H_
#define PANDO_NET_GRPC_SERVER_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace grpc {
class Server;
class Service;
}  // namespace grpc

namespace pando {

class Bystanders;
class Tls;

struct GrpcServerOptions {
  std::string host = "127.0.0.1";
  int port = 0;  // 0: any free one.
  // After about this long a client is asked to reconnect. Its running calls are never cut.
  absl::Duration max_connection_age = absl::InfiniteDuration();
  std::shared_ptr<const Tls> tls;  // Null: plain text.
  int max_connections = 0;         // Further ones are closed at once. 0: no limit.
  int max_streams = 0;             // On one connection; its further calls wait. 0: no limit.
  // For all connections' buffers. Near it, gRPC refuses calls and then cuts some. 0: no limit.
  int64_t max_buffer_bytes = 0;
  absl::Duration handshake_limit = absl::Seconds(20);
  absl::Duration idle_limit = absl::InfiniteDuration();  // For a connection with no call.
  // A silent client is noticed, and its calls are cancelled, within the sum of these.
  absl::Duration ping_interval = absl::Minutes(1);
  absl::Duration ping_timeout = absl::Seconds(20);
  // Whether clients may compress. A message's limit holds for its inflated size too.
  bool compression = true;
};

// A gRPC server with standard health checking and reflection. It takes messages of up to 64 MiB,
// and a client's keepalive pings as often as every 0.5 s. Thread-safe.
class GrpcServer {
 public:
  // Listens before it returns, and reports NOT_SERVING until SetServing(true). An error names the
  // address and the cause, such as a port in use. `services` must outlive the server.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(
      const GrpcServerOptions& options, const std::vector<grpc::Service*>& services);
  // Stop with no grace.
  ~GrpcServer();

  int port() const { return port_; }

  // What health checks answer: for the server as a whole, and for each of `service_names`, such
  // as "pando.v1.Inference".
  void SetServing(bool serving, const std::vector<std::string>& service_names = {});

  // Refuses new calls, gives running ones `grace` to end, cancels the rest, and waits until their
  // handlers have finished. Watches of health and reflection streams get no grace.
  void Stop(absl::Duration grace);

 private:
  GrpcServer();

  std::shared_ptr<Bystanders> bystanders_;
  std::unique_ptr<grpc::Server> server_;
  int port_ = 0;
};

}  // namespace pando

#endif  // PANDO_NET_GRPC_SERVER_H_
