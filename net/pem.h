#ifndef PANDO_NET_PEM_H_
#define PANDO_NET_PEM_H_

#include <openssl/types.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

// Certificates and keys to and from PEM. Text around the blocks, and blocks of other kinds, are
// passed over. An error never quotes the text.

namespace pando {

using Certificate = std::shared_ptr<X509>;
using PrivateKey = std::shared_ptr<EVP_PKEY>;

// At least one. A block that is damaged or cut short fails them all.
absl::StatusOr<std::vector<Certificate>> ParseCertificates(std::string_view pem);
absl::StatusOr<PrivateKey> ParsePrivateKey(std::string_view pem);

std::string ToPem(const std::vector<Certificate>& certificates);
std::string ToPem(const PrivateKey& key);

}  // namespace pando

#endif  // PANDO_NET_PEM_H_
