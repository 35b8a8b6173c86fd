#include "cli/tls_flags.h"

#include <algorithm>
#include <cstdlib>
#include <string>

#include "absl/strings/ascii.h"

namespace pando {
namespace {

constexpr const char* kDefaultClusterName = "pando-cluster";

bool IsCertificateName(const std::string& name) {
  return !name.starts_with('.') && std::ranges::all_of(name, [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_' || c == ':';
  });
}

}  // namespace

TlsFlags::TlsFlags(TlsOptions::Role role) : options_{.role = role} {
  if (role == TlsOptions::Role::kCluster) options_.name = kDefaultClusterName;
}

std::vector<Flag> TlsFlags::AddTo(std::vector<Flag> flags) {
  std::vector<Flag> own;
  if (options_.role == TlsOptions::Role::kServer) {
    own = {{"--tls-cert", &options_.certificate,
            "PEM file of the certificate for clients. With it, both ports speak only TLS"},
           {"--tls-key", &options_.key, "PEM file of that certificate's key"}};
  } else if (options_.role == TlsOptions::Role::kCluster) {
    own = {{"--cluster-cert", &options_.certificate,
            "PEM file of the certificate for mutual TLS among routers and workers"},
           {"--cluster-key", &options_.key, "PEM file of that certificate's key"},
           {"--cluster-ca", &options_.authorities, "PEM file of the authorities that sign them"},
           {"--cluster-name", &options_.name, "The DNS name that each of them must bear"}};
  } else {
    own = {{"--tls", &asked_, "Speak TLS, and trust the system's authorities"},
           {"--tls-ca", &options_.authorities, "Speak TLS, and trust those in this PEM file"},
           {"--tls-name", &options_.name,
            "Speak TLS, and expect this name in the certificate. Default: the server's host"}};
  }
  flags.insert(flags.end(), own.begin(), own.end());
  return flags;
}

absl::StatusOr<std::shared_ptr<const Tls>> TlsFlags::Open() const {
  const int files =
      !options_.certificate.empty() + !options_.key.empty() + !options_.authorities.empty();
  if (options_.role == TlsOptions::Role::kServer) {
    if (files == 0) return nullptr;
    if (files < 2) return UsageError("give both --tls-cert and --tls-key");
  } else if (options_.role == TlsOptions::Role::kCluster) {
    if (files == 0 && options_.name == kDefaultClusterName) return nullptr;
    if (files < 3) return UsageError("give all of --cluster-cert, --cluster-key and --cluster-ca");
    if (options_.name.empty() || !IsCertificateName(options_.name)) {
      return UsageError("--cluster-name must be a DNS name");
    }
  } else {
    if (!asked_ && files == 0 && options_.name.empty()) return nullptr;
    if (!IsCertificateName(options_.name)) {
      return UsageError("--tls-name must be a DNS name or an address");
    }
    if (const char* bundle = std::getenv("SSL_CERT_FILE"); bundle != nullptr && files == 0) {
      return Tls::Open({.role = options_.role, .authorities = bundle, .name = options_.name});
    }
  }
  return Tls::Open(options_);
}

}  // namespace pando
