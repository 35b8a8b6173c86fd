#ifndef PANDO_NET_ADDRESS_H_
#define PANDO_NET_ADDRESS_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/files.h"

namespace pando {

struct HostPort {
  std::string host;  // A name or an address, without brackets.
  int port = 0;
};

// Reads "name:80", "10.0.0.1:80" or "[::1]:80". InvalidArgument says what is wrong.
absl::StatusOr<HostPort> ParseHostPort(std::string_view text);

// The reverse. An IPv6 address gets its brackets.
std::string JoinHostPort(std::string_view host, int port);

// Whether only this machine can reach a server that listens on `host`.
bool IsLoopback(const std::string& host);

struct Listener {
  FileDescriptor socket;
  int port = 0;
};

// Listens on `host` and `port` (0: any free one). An error names the address and the cause, such
// as a port in use.
absl::StatusOr<Listener> Listen(const std::string& host, int port);

// Lets the process open as many files and sockets as the system allows it, and returns how many.
int RaiseFileLimit();

// Listens for a moment only, and returns the port.
absl::StatusOr<int> ProbePort(const std::string& host, int port);

}  // namespace pando

#endif  // PANDO_NET_ADDRESS_H_
