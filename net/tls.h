#ifndef PANDO_NET_TLS_H_
#define PANDO_NET_TLS_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

struct ssl_st;
namespace grpc {
class ChannelCredentials;
class ServerCredentials;
}  // namespace grpc

namespace pando {

// Paths of PEM files, and what is asked of the other end.
struct TlsOptions {
  enum class Role {
    kServer,     // Shows `certificate` to clients, and asks for none.
    kCluster,    // Both ends show one that `authorities` signed and that bears `name`.
    kClient,     // The server's must be signed by `authorities` and bear `name`.
    kOwnServer,  // The server must show the very one in `certificate`.
  };

  Role role = Role::kServer;
  std::string certificate;  // Followed by any intermediate ones.
  std::string key;
  std::string authorities;  // For a client, empty means the system's.
  std::string name;         // For a client, empty means the host that it dials.
};

// One end of TLS connections. A server or a member of a cluster reads its files again every second.
// New connections use what has changed, and open ones go on. If the files cannot be used, the old
// ones stay, with one warning. Thread-safe.
class Tls {
 public:
  // An error names the file and what is wrong with it, and never quotes it.
  static absl::StatusOr<std::shared_ptr<const Tls>> Open(TlsOptions options);
  virtual ~Tls() = default;

  virtual const TlsOptions& options() const = 0;

  // A server's side of one connection, which the caller frees. Null if memory has run out.
  virtual ssl_st* NewSession() const = 0;

  virtual std::shared_ptr<grpc::ServerCredentials> ServerCredentials() const = 0;
  virtual std::shared_ptr<grpc::ChannelCredentials> ChannelCredentials() const = 0;
};

struct TlsState {
  TlsOptions::Role role;
  absl::Time expiry;   // When the certificate in use, or one that it rests on, ends.
  bool stale = false;  // The files have changed to something that cannot be used.
};

// Of each Tls in this process that reloads its files.
std::vector<TlsState> TlsStates();

}  // namespace pando

#endif  // PANDO_NET_TLS_H_
