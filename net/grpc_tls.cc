#include "net/grpc_tls.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/status_macros.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/security/tls_credentials_options.h"
#include "net/grpc_channel.h"
#include "net/grpc_status.h"

namespace pando {

namespace gx = grpc::experimental;

// Keeps its path while its contents are replaced, each time at a stroke.
class MemoryFile {
 public:
  absl::Status Replace(std::string_view text) {
    if (text.empty()) return absl::OkStatus();
    FileDescriptor next(memfd_create("pando-tls", MFD_CLOEXEC));
    // gRPC opens it once for the key and once for the chain, and starts again if its time changed.
    const std::array<timespec, 2> times = {{{.tv_sec = 1}, {.tv_sec = ++version_}}};
    if (next.get() < 0 || write(next.get(), text.data(), text.size()) != std::ssize(text) ||
        futimens(next.get(), times.data()) != 0 ||
        (file_.get() >= 0 && dup3(next.get(), file_.get(), O_CLOEXEC) < 0)) {
      return absl::ErrnoToStatus(errno, "cannot hand the certificates to gRPC");
    }
    if (file_.get() < 0) file_ = std::move(next);
    return absl::OkStatus();
  }

  // Empty if it has never had contents.
  std::string path() const {
    return file_.get() < 0 ? "" : absl::StrCat("/proc/self/fd/", file_.get());
  }

 private:
  FileDescriptor file_;
  time_t version_ = 0;
};

namespace {

// Checks who a peer is, after gRPC has checked who vouches for it.
class PeerVerifier final : public gx::ExternalCertificateVerifier {
 public:
  PeerVerifier(TlsOptions options, std::shared_ptr<void> files)
      : options_(std::move(options)), files_(std::move(files)) {}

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
  const std::shared_ptr<void> files_;  // They stay open as long as gRPC has the credentials.
};

}  // namespace

struct GrpcTls::Files {
  MemoryFile identity;
  MemoryFile authorities;
};

absl::StatusOr<GrpcTls> GrpcTls::Make(const TlsOptions& options, const Certificates& certificates) {
  QuietGrpcLogging();
  GrpcTls tls;
  tls.files_ = std::make_shared<Files>();
  RETURN_IF_ERROR(tls.Replace(certificates));
  const std::string identity = tls.files_->identity.path();
  const std::string authorities = tls.files_->authorities.path();
  std::shared_ptr<gx::CertificateProviderInterface> provider;
  if (!identity.empty() || !authorities.empty()) {
    provider = std::make_shared<gx::FileWatcherCertificateProvider>(identity, identity, authorities,
                                                                    /*refresh_interval_sec=*/1);
  }
  const auto configure = [&](gx::TlsCredentialsOptions& end) {
    if (!identity.empty()) end.watch_identity_key_cert_pairs();
    if (!authorities.empty()) end.watch_root_certs();
    if (options.role == TlsOptions::Role::kServer) return;
    end.set_certificate_verifier(
        gx::ExternalCertificateVerifier::Create<PeerVerifier>(options, tls.files_));
  };
  if (!identity.empty()) {
    gx::TlsServerCredentialsOptions server(provider);
    configure(server);
    if (options.role == TlsOptions::Role::kCluster) {
      server.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
    }
    tls.server_ = gx::TlsServerCredentials(server);
  }
  if (options.role != TlsOptions::Role::kServer) {
    gx::TlsChannelCredentialsOptions channel;
    if (provider != nullptr) channel.set_certificate_provider(provider);
    configure(channel);
    channel.set_verify_server_certs(options.role != TlsOptions::Role::kOwnServer);
    channel.set_check_call_host(false);  // No call names a host of its own.
    tls.channel_ = gx::TlsCredentials(channel);
  }
  return tls;
}

absl::Status GrpcTls::Replace(const Certificates& certificates) {
  RETURN_IF_ERROR(files_->authorities.Replace(certificates.authorities));
  return files_->identity.Replace(certificates.identity);
}

}  // namespace pando
