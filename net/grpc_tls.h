#ifndef PANDO_NET_GRPC_TLS_H_
#define PANDO_NET_GRPC_TLS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "net/certificates.h"
#include "net/tls.h"

namespace grpc::experimental {
class InMemoryCertificateProvider;
}  // namespace grpc::experimental

namespace pando {

// gRPC's credentials for certificates that may be replaced.
class GrpcTls {
 public:
  static absl::StatusOr<GrpcTls> Make(const TlsOptions& options, const Certificates& certificates);

  // Later handshakes use them. Call it from one thread.
  absl::Status Replace(const Certificates& certificates);

  const std::shared_ptr<grpc::ServerCredentials>& server() const { return server_; }
  const std::shared_ptr<grpc::ChannelCredentials>& channel() const { return channel_; }

 private:
  std::shared_ptr<grpc::experimental::InMemoryCertificateProvider> provider_;
  std::shared_ptr<grpc::ServerCredentials> server_;
  std::shared_ptr<grpc::ChannelCredentials> channel_;
};

}  // namespace pando

#endif  // PANDO_NET_GRPC_TLS_H_
