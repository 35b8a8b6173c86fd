#ifndef PANDO_NET_GRPC_TLS_H_
#define PANDO_NET_GRPC_TLS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "net/certificates.h"
#include "net/tls.h"

namespace pando {

// gRPC's credentials for certificates that may be replaced.
//
// gRPC reloads only from files, and takes whatever it finds in them. So it is pointed at files in
// memory, which hold only what has been checked.
class GrpcTls {
 public:
  static absl::StatusOr<GrpcTls> Make(const TlsOptions& options, const Certificates& certificates);

  // Handshakes use them within a second. Call it from one thread.
  absl::Status Replace(const Certificates& certificates);

  const std::shared_ptr<grpc::ServerCredentials>& server() const { return server_; }
  const std::shared_ptr<grpc::ChannelCredentials>& channel() const { return channel_; }

 private:
  struct Files;

  std::shared_ptr<Files> files_;
  std::shared_ptr<grpc::ServerCredentials> server_;
  std::shared_ptr<grpc::ChannelCredentials> channel_;
};

}  // namespace pando

#endif  // PANDO_NET_GRPC_TLS_H_
