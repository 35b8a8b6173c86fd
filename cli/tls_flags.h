#ifndef PANDO_CLI_TLS_FLAGS_H_
#define PANDO_CLI_TLS_FLAGS_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/command.h"
#include "net/tls.h"

namespace pando {

// The flags of one end of TLS connections.
//   kServer: --tls-cert, --tls-key
//   kCluster: --cluster-cert, --cluster-key, --cluster-ca, --cluster-name
//   kClient: --tls, --tls-ca, --tls-name
class TlsFlags {
 public:
  explicit TlsFlags(TlsOptions::Role role);

  // `flags`, followed by these.
  std::vector<Flag> AddTo(std::vector<Flag> flags);

  // Null if none of the flags was given, and a UsageError if only some were.
  absl::StatusOr<std::shared_ptr<const Tls>> Open() const;

 private:
  TlsOptions options_;
  bool asked_ = false;
};

}  // namespace pando

#endif  // PANDO_CLI_TLS_FLAGS_H_
