#include "net/grpc_tls.h"

#include <string>
#include <utility>
#include <vector>

#include "base/status_macros.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/security/tls_credentials_options.h"
#include "net/grpc_channel.h"
#include "net/grpc_status.h"

namespace pando {

namespace gx = grpc::experimental;

namespace {

// Checks who a peer is, after gRPC has checked who vouches for it.
class PeerVerifier final : public gx::ExternalCertificateVerifier {
 public:
  explicit PeerVerifier(TlsOptions options) : options_(std::move(options)) {}

  bool Verify(gx::TlsCustomVerificationCheckRequest* request,
              std::function<void(grpc::Status)> /*later*/, grpc::Status* now) override {
    const grpc::string_ref pem = request->peer_cert();
    const grpc::string_ref target = request->target_name();
    *now = ToGrpcStatus(Check({pem.data(), pem.size()}, {target.data(), target.size()}));
    return true;
  }

  void Cancel(gx::TlsCustomVerificationCheckRequest* /*request*/) override {}

 private:
  absl::Status Check(std::string_view pem, std::string_view host) const {
    if (options_.role == TlsOptions::Role::kOwnServer) {
      ASSIGN_OR_RETURN(const PemFiles files, PemFiles::Read(options_));
      return IsSameCertificate(pem, files.certificate)
                 ? absl::OkStatus()
                 : absl::UnauthenticatedError("the certificate is not " + options_.certificate);
    }
    return CheckCertificateName(pem, options_.name.empty() ? std::string(host) : options_.name,
                                options_.role);
  }

  const TlsOptions options_;
};

}  // namespace

absl::StatusOr<GrpcTls> GrpcTls::Make(const TlsOptions& options, const Certificates& certificates) {
  QuietGrpcLogging();
  GrpcTls tls;
  tls.provider_ = std::make_shared<gx::InMemoryCertificateProvider>();
  RETURN_IF_ERROR(tls.Replace(certificates));
  const auto configure = [&](gx::TlsCredentialsOptions& end) {
    if (!certificates.authorities.empty()) end.set_root_certificate_provider(tls.provider_);
    if (options.role == TlsOptions::Role::kServer) return;
    end.set_certificate_verifier(gx::ExternalCertificateVerifier::Create<PeerVerifier>(options));
  };
  if (!certificates.identity.empty()) {
    auto server = gx::TlsServerCredentialsOptions::Create(tls.provider_);
    RETURN_IF_ERROR(server.status());
    configure(*server);
    if (options.role == TlsOptions::Role::kCluster) {
      server->set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
    }
    tls.server_ = gx::TlsServerCredentials(*server);
  }
  if (options.role != TlsOptions::Role::kServer) {
    gx::TlsChannelCredentialsOptions channel;
    if (!certificates.identity.empty()) channel.set_identity_certificate_provider(tls.provider_);
    configure(channel);
    channel.set_verify_server_certs(options.role != TlsOptions::Role::kOwnServer);
    channel.set_check_call_host(false);  // No call names a host of its own.
    tls.channel_ = gx::TlsCredentials(channel);
  }
  return tls;
}

absl::Status GrpcTls::Replace(const Certificates& certificates) {
  if (!certificates.authorities.empty()) {
    RETURN_IF_ERROR(provider_->UpdateRoot(certificates.authorities));
  }
  if (certificates.identity.empty()) return absl::OkStatus();
  // Each reader of PEM skips the blocks that are for the other.
  return provider_->UpdateIdentityKeyCertPair(
      std::vector<gx::IdentityKeyOrSignerCertPair>{{certificates.identity, certificates.identity}});
}

}  // namespace pando
