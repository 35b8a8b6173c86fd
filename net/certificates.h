#ifndef PANDO_NET_CERTIFICATES_H_
#define PANDO_NET_CERTIFICATES_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "net/tls.h"

struct ssl_ctx_st;

// Reads and checks the files of TlsOptions. An error names the file, and never quotes it.

namespace pando {

// As they were read. Empty where the options name no file.
struct PemFiles {
  static absl::StatusOr<PemFiles> Read(const TlsOptions& options);
  bool operator==(const PemFiles&) const = default;

  std::string certificate;
  std::string key;
  std::string authorities;
};

struct Certificates {
  // Fails unless they would serve in `options.role` now.
  static absl::StatusOr<Certificates> Check(const PemFiles& files, const TlsOptions& options);

  // Written anew in the plainest PEM, which any reader takes.
  std::string identity;  // The key, and then its chain.
  std::string authorities;

  std::shared_ptr<ssl_ctx_st> server;  // Null if there is no key.
  absl::Time expiry = absl::InfiniteFuture();
};

// Whether the first certificate of `pem` is for this DNS name or address. An error says what it is
// for instead. In a cluster no wildcard counts, or it would admit every service of a domain.
absl::Status CheckCertificateName(std::string_view pem, const std::string& name,
                                  TlsOptions::Role role);

// Whether both begin with one and the same certificate.
bool IsSameCertificate(std::string_view pem, std::string_view other_pem);

}  // namespace pando

#endif  // PANDO_NET_CERTIFICATES_H_
