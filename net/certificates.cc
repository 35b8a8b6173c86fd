#include "net/certificates.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/files.h"
#include "base/format.h"
#include "base/status_macros.h"
#include "net/pem.h"

namespace pando {
namespace {

using Chain = std::vector<Certificate>;

template <typename T>
absl::StatusOr<T> OfFile(const std::string& path, absl::StatusOr<T> result) {
  if (!result.ok()) return WithContext(result.status(), path);
  return result;
}

// A pipe is refused: it could not be read again.
absl::StatusOr<std::string> ReadPemFile(const std::string& path) {
  constexpr int64_t kMaxBytes = 16 << 20;
  if (path.empty()) return "";
  ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
  if (file.size() > kMaxBytes) {
    return absl::InvalidArgumentError(absl::StrCat(path, " is over ", HumanBytes(kMaxBytes)));
  }
  std::string text(file.size(), '\0');
  RETURN_IF_ERROR(file.Read(0, file.size(), text.data()));
  return text;
}

absl::Time ToTime(const ASN1_TIME* time) {
  std::tm parts = {};
  ASN1_TIME_to_tm(time, &parts);
  return absl::FromTM(parts, absl::UTCTimeZone());
}

absl::Time ExpiryOf(const X509* certificate) { return ToTime(X509_get0_notAfter(certificate)); }

absl::Status CheckDates(const X509* certificate) {
  const auto error = [](std::string_view words, absl::Time time) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the certificate ", words, absl::FormatTime(" %F %T UTC", time, absl::UTCTimeZone())));
  };
  const absl::Time start = ToTime(X509_get0_notBefore(certificate));
  if (absl::Now() < start) return error("is not valid until", start);
  if (absl::Now() > ExpiryOf(certificate)) return error("expired at", ExpiryOf(certificate));
  return absl::OkStatus();
}

std::vector<std::string> NamesOf(const X509* certificate) {
  const std::unique_ptr<GENERAL_NAMES, decltype(&GENERAL_NAMES_free)> all(
      static_cast<GENERAL_NAMES*>(
          X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr)),
      GENERAL_NAMES_free);
  std::vector<std::string> names;
  for (int i = 0; i < std::min(sk_GENERAL_NAME_num(all.get()), 8); ++i) {
    int type = 0;
    const auto* value = static_cast<const ASN1_STRING*>(
        GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(all.get(), i), &type));
    if (type != GEN_DNS && type != GEN_IPADD) continue;
    const std::string_view bytes(reinterpret_cast<const char*>(ASN1_STRING_get0_data(value)),
                                 ASN1_STRING_length(value));
    std::array<char, INET6_ADDRSTRLEN> address{};
    if (type == GEN_DNS) {
      names.push_back(absl::CHexEscape(bytes));
    } else if (bytes.size() == sizeof(in_addr) || bytes.size() == sizeof(in6_addr)) {
      names.emplace_back(inet_ntop(bytes.size() == sizeof(in_addr) ? AF_INET : AF_INET6,
                                   bytes.data(), address.data(), address.size()));
    }
  }
  return names;
}

// Whether peers that trust `authorities` would take `chain` for this purpose, and until when.
absl::StatusOr<absl::Time> VerifyChain(const Chain& chain, const Chain& authorities, int purpose) {
  const std::shared_ptr<X509_STORE> store(X509_STORE_new(), X509_STORE_free);
  for (const Certificate& each : authorities) X509_STORE_add_cert(store.get(), each.get());
  const std::shared_ptr<STACK_OF(X509)> shown(sk_X509_new_null(),
                                              [](STACK_OF(X509) * all) { sk_X509_free(all); });
  for (const Certificate& each : chain) sk_X509_push(shown.get(), each.get());
  const std::shared_ptr<X509_STORE_CTX> check(X509_STORE_CTX_new(), X509_STORE_CTX_free);
  X509_STORE_CTX_init(check.get(), store.get(), chain[0].get(), shown.get());
  X509_STORE_CTX_set_purpose(check.get(), purpose);
  if (X509_verify_cert(check.get()) != 1) {
    const int error = X509_STORE_CTX_get_error(check.get());
    return absl::InvalidArgumentError(error == X509_V_ERR_INVALID_PURPOSE
                                          ? "it must allow both serverAuth and clientAuth"
                                          : X509_verify_cert_error_string(error));
  }
  absl::Time expiry = absl::InfiniteFuture();
  const STACK_OF(X509)* path = X509_STORE_CTX_get0_chain(check.get());
  for (int i = 0; i < sk_X509_num(path); ++i) {
    expiry = std::min(expiry, ExpiryOf(sk_X509_value(path, i)));
  }
  return expiry;
}

absl::StatusOr<std::shared_ptr<SSL_CTX>> MakeServerContext(const Chain& chain,
                                                           const PrivateKey& key) {
  ERR_clear_error();
  std::shared_ptr<SSL_CTX> owner(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  SSL_CTX* context = owner.get();
  if (context == nullptr || SSL_CTX_use_certificate(context, chain[0].get()) != 1 ||
      SSL_CTX_use_PrivateKey(context, key.get()) != 1 ||
      !std::all_of(chain.begin() + 1, chain.end(), [&](const Certificate& each) {
        return SSL_CTX_add1_chain_cert(context, each.get()) == 1;
      })) {
    const char* reason = ERR_reason_error_string(ERR_get_error());
    return absl::InvalidArgumentError(
        absl::StrCat("OpenSSL refuses it: ", reason == nullptr ? "no reason given" : reason));
  }
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20");  // TLS 1.3 has only such.
  // HTTP's own framing tells a whole request from one that was cut.
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ENABLE_PARTIAL_WRITE);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);  // Tickets need no memory here.
  return owner;
}

}  // namespace

absl::StatusOr<PemFiles> PemFiles::Read(const TlsOptions& options) {
  PemFiles files;
  ASSIGN_OR_RETURN(files.certificate, ReadPemFile(options.certificate));
  ASSIGN_OR_RETURN(files.key, ReadPemFile(options.key));
  ASSIGN_OR_RETURN(files.authorities, ReadPemFile(options.authorities));
  return files;
}

absl::StatusOr<Certificates> Certificates::Check(const PemFiles& files, const TlsOptions& options) {
  Certificates result;
  Chain authorities;
  if (!options.authorities.empty()) {
    ASSIGN_OR_RETURN(authorities,
                     OfFile(options.authorities, ParseCertificates(files.authorities)));
    result.authorities = ToPem(authorities);
  }
  if (options.certificate.empty()) return result;
  const std::string& path = options.certificate;
  ASSIGN_OR_RETURN(const Chain chain, OfFile(path, ParseCertificates(files.certificate)));
  if (options.key.empty()) return result;
  ASSIGN_OR_RETURN(const PrivateKey key, OfFile(options.key, ParsePrivateKey(files.key)));
  if (X509_check_private_key(chain[0].get(), key.get()) != 1) {
    return absl::InvalidArgumentError(
        absl::StrCat(options.key, " is not the key of the first certificate in ", path));
  }
  RETURN_IF_ERROR(WithContext(CheckDates(chain[0].get()), path));
  ASSIGN_OR_RETURN(result.server, OfFile(path, MakeServerContext(chain, key)));
  result.identity = ToPem(key) + ToPem(chain);
  result.expiry = ExpiryOf(chain[0].get());
  if (options.role != TlsOptions::Role::kCluster) return result;

  // What peers would refuse is refused here, where the cause can be told.
  RETURN_IF_ERROR(
      WithContext(CheckCertificateName(files.certificate, options.name, options.role), path));
  const std::string refused = absl::StrCat(path, " does not verify against ", options.authorities);
  for (const int purpose : {X509_PURPOSE_SSL_SERVER, X509_PURPOSE_SSL_CLIENT}) {
    ASSIGN_OR_RETURN(result.expiry, OfFile(refused, VerifyChain(chain, authorities, purpose)));
  }
  return result;
}

absl::Status CheckCertificateName(std::string_view pem, const std::string& name,
                                  TlsOptions::Role role) {
  ASSIGN_OR_RETURN(const Chain chain, ParseCertificates(pem));
  X509* first = chain[0].get();
  const unsigned rules =
      X509_CHECK_FLAG_NEVER_CHECK_SUBJECT |
      (role == TlsOptions::Role::kCluster ? X509_CHECK_FLAG_NO_WILDCARDS
                                          : X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  const int as_address = X509_check_ip_asc(first, name.c_str(), 0);  // Negative if it is none.
  if (as_address == 1 ||
      (as_address < 0 && X509_check_host(first, name.data(), name.size(), rules, nullptr) == 1)) {
    return absl::OkStatus();
  }
  const std::vector<std::string> names = NamesOf(first);
  return absl::UnauthenticatedError(absl::StrCat(
      "the certificate is not for ", name, ", but ",
      names.empty() ? "has no name in subjectAltName" : "for " + absl::StrJoin(names, ", ")));
}

bool IsSameCertificate(std::string_view pem, std::string_view other_pem) {
  const absl::StatusOr<Chain> one = ParseCertificates(pem);
  const absl::StatusOr<Chain> other = ParseCertificates(other_pem);
  return one.ok() && other.ok() && X509_cmp(one->front().get(), other->front().get()) == 0;
}

}  // namespace pando
