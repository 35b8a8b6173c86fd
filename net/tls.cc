#include "net/tls.h"

#include <openssl/ssl.h>

#include <set>
#include <thread>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "net/certificates.h"
#include "net/grpc_tls.h"

namespace pando {
namespace {

class ReloadingTls;

struct Reloaders {
  static Reloaders& Get() {
    static absl::NoDestructor<Reloaders> reloaders;
    return *reloaders;
  }

  absl::Mutex mutex;
  std::set<const ReloadingTls*> all;
};

class ReloadingTls final : public Tls {
 public:
  ReloadingTls(TlsOptions options, PemFiles files, Certificates certificates, GrpcTls grpc)
      : options_(std::move(options)),
        files_(std::move(files)),
        grpc_(std::move(grpc)),
        certificates_(std::move(certificates)) {
    if (options_.key.empty()) return;
    Announce();
    thread_ = std::thread([this] {
      while (!stop_.WaitForNotificationWithTimeout(absl::Seconds(1))) Report(Reload());
    });
    const absl::MutexLock lock(Reloaders::Get().mutex);
    Reloaders::Get().all.insert(this);
  }

  ~ReloadingTls() override {
    stop_.Notify();
    if (thread_.joinable()) thread_.join();
    const absl::MutexLock lock(Reloaders::Get().mutex);
    Reloaders::Get().all.erase(this);
  }

  const TlsOptions& options() const override { return options_; }

  SSL* NewSession() const override {
    const absl::MutexLock lock(mutex_);
    return SSL_new(certificates_.server.get());
  }

  std::shared_ptr<grpc::ServerCredentials> ServerCredentials() const override {
    return grpc_.server();
  }
  std::shared_ptr<grpc::ChannelCredentials> ChannelCredentials() const override {
    return grpc_.channel();
  }

  TlsState State() const {
    const absl::MutexLock lock(mutex_);
    return {options_.role, certificates_.expiry, !problem_.ok()};
  }

 private:
  // Compares contents and not times, which also sees a link that has been pointed elsewhere.
  absl::Status Reload() {
    ASSIGN_OR_RETURN(PemFiles files, PemFiles::Read(options_));
    if (files == files_) return absl::OkStatus();
    ASSIGN_OR_RETURN(Certificates certificates, Certificates::Check(files, options_));
    RETURN_IF_ERROR(grpc_.Replace(certificates));
    files_ = std::move(files);
    {
      const absl::MutexLock lock(mutex_);
      certificates_ = std::move(certificates);
    }
    Announce();
    return absl::OkStatus();
  }

  void Announce() const {
    Log(Severity::kInfo, "certificate loaded",
        {{"file", options_.certificate},
         {"expires", absl::FormatTime("%FT%TZ", State().expiry, absl::UTCTimeZone())}});
  }

  void Report(const absl::Status& status) {
    {
      const absl::MutexLock lock(mutex_);
      if (std::exchange(problem_, status) == status || status.ok()) return;
    }
    Log(Severity::kWarning, "cannot reload the certificate, so the old one stays",
        {{"reason", status.message()}});
  }

  const TlsOptions options_;
  PemFiles files_;
  GrpcTls grpc_;
  mutable absl::Mutex mutex_;
  Certificates certificates_;
  absl::Status problem_;
  absl::Notification stop_;
  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const Tls>> Tls::Open(TlsOptions options) {
  // Threads that have served connections may still be ending when the process does.
  OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, nullptr);
  ASSIGN_OR_RETURN(PemFiles files, PemFiles::Read(options));
  ASSIGN_OR_RETURN(Certificates certificates, Certificates::Check(files, options));
  ASSIGN_OR_RETURN(GrpcTls grpc, GrpcTls::Make(options, certificates));
  return std::make_shared<const ReloadingTls>(std::move(options), std::move(files),
                                              std::move(certificates), std::move(grpc));
}

std::vector<TlsState> TlsStates() {
  const absl::MutexLock lock(Reloaders::Get().mutex);
  std::vector<TlsState> states;
  for (const ReloadingTls* tls : Reloaders::Get().all) states.push_back(tls->State());
  return states;
}

}  // namespace pando
