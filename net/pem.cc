#include "net/pem.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <functional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/utf8.h"

namespace pando {
namespace {

using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;

// Undoes what editors and `cat` do, which would make OpenSSL pass over a block in silence.
Bio OpenPem(std::string_view pem) {
  Bio bio(BIO_new(BIO_s_mem()), BIO_free);
  const std::string text =
      absl::StrReplaceAll(pem, {{"\r", "\n"}, {"-----BEGIN ", "\n-----BEGIN "}});
  for (const std::string_view line : absl::StrSplit(text, '\n', absl::SkipWhitespace())) {
    std::string_view bare = absl::StripAsciiWhitespace(line);
    absl::ConsumeSuffix(&bare, kByteOrderMark);
    BIO_write(bio.get(), bare.data(), static_cast<int>(bare.size()));
    BIO_puts(bio.get(), "\n");
  }
  return bio;
}

std::string WritePem(const std::function<void(BIO*)>& write) {
  const Bio bio(BIO_new(BIO_s_mem()), BIO_free);
  write(bio.get());
  std::string text(BIO_ctrl_pending(bio.get()), '\0');
  BIO_read(bio.get(), text.data(), static_cast<int>(text.size()));
  return text;
}

// Without this, OpenSSL asks on the terminal.
int NoPassword(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

absl::Status NoBlockError(std::string_view pem, std::string_view kind, std::string_view tool) {
  if (pem.empty()) return absl::InvalidArgumentError("it is empty");
  if (absl::StrContains(pem, std::string_view("-\0-\0-\0", 6))) {
    return absl::InvalidArgumentError("it is UTF-16; save it as UTF-8");
  }
  if (absl::StrContains(pem, "-----BEGIN ")) {
    return absl::InvalidArgumentError(absl::StrCat("it has no ", kind, ", only other PEM blocks"));
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "it is not PEM; if it is DER, convert it with: openssl ", tool, " -inform der -in FILE"));
}

}  // namespace

absl::StatusOr<std::vector<Certificate>> ParseCertificates(std::string_view pem) {
  const Bio bio = OpenPem(pem);
  std::vector<Certificate> certificates;
  while (X509* next = PEM_read_bio_X509_AUX(bio.get(), nullptr, NoPassword, nullptr)) {
    certificates.emplace_back(next, X509_free);
  }
  const bool at_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  ERR_clear_error();
  if (!at_end) {
    return absl::InvalidArgumentError(
        absl::StrCat("certificate ", certificates.size() + 1, " is damaged or cut short"));
  }
  if (certificates.empty()) return NoBlockError(pem, "certificate", "x509");
  return certificates;
}

absl::StatusOr<PrivateKey> ParsePrivateKey(std::string_view pem) {
  if (!absl::StrContains(pem, "PRIVATE KEY-----")) return NoBlockError(pem, "private key", "pkey");
  if (absl::StrContains(pem, "BEGIN ENCRYPTED") || absl::StrContains(pem, "4,ENCRYPTED")) {
    return absl::InvalidArgumentError(
        "the key is encrypted; write it without a passphrase: openssl pkey -in FILE -out NEW");
  }
  EVP_PKEY* key = PEM_read_bio_PrivateKey(OpenPem(pem).get(), nullptr, NoPassword, nullptr);
  ERR_clear_error();
  if (key == nullptr) {
    return absl::InvalidArgumentError("the key is damaged, cut short or not one for TLS");
  }
  return PrivateKey(key, EVP_PKEY_free);
}

std::string ToPem(const std::vector<Certificate>& certificates) {
  return WritePem([&](BIO* out) {
    for (const Certificate& certificate : certificates) PEM_write_bio_X509(out, certificate.get());
  });
}

std::string ToPem(const PrivateKey& key) {
  return WritePem([&](BIO* out) {
    PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  });
}

}  // namespace pando
