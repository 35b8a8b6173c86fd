#include "net/address.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <limits>
#include <memory>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/format.h"
#include "base/status_macros.h"

namespace pando {
namespace {

constexpr int kMaxPort = 65535;

absl::Status ListenError(int error, const std::string& context) {
  if (error == EADDRINUSE) {
    return absl::UnavailableError(absl::StrCat(
        context, ": the port is already in use; stop what holds it, or choose another port"));
  }
  if (error == EADDRNOTAVAIL) {
    return absl::InvalidArgumentError(absl::StrCat(context, ": not an address of this machine"));
  }
  return absl::ErrnoToStatus(error, context);
}

absl::StatusOr<std::shared_ptr<const addrinfo>> AddressToBind(const std::string& host, int port) {
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  const std::string name = bracketed ? host.substr(1, host.size() - 2) : host;
  const addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(name.c_str(), absl::StrCat(port).c_str(), &hints, &found)) {
    return absl::InvalidArgumentError(gai_strerror(error));
  }
  // Clients of a name with both kinds of address, such as localhost, all try the IPv4 one.
  const addrinfo* chosen = found;
  while (chosen->ai_family != AF_INET && chosen->ai_next != nullptr) chosen = chosen->ai_next;
  return std::shared_ptr<const addrinfo>(chosen, [found](const addrinfo*) { freeaddrinfo(found); });
}

}  // namespace

absl::StatusOr<HostPort> ParseHostPort(std::string_view text) {
  const auto error = [&](std::string_view cause) {
    return absl::InvalidArgumentError(absl::StrCat("'", text, "' is not HOST:PORT: ", cause));
  };
  if (text.find("://") != std::string_view::npos) return error("leave out the scheme");
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || text.ends_with(']')) return error("it has no port");
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  } else if (host.find(':') != std::string_view::npos) {
    return error("an IPv6 address needs brackets, as in [::1]:50051");
  }
  if (host.empty()) return error("it has no host");
  if (host.find_first_of(" \t\r\n/[],@") != std::string_view::npos) {
    return error("the host is neither a name nor an address");
  }
  int port = 0;
  if (!absl::SimpleAtoi(text.substr(colon + 1), &port) || port < 1 || port > kMaxPort) {
    return error("the port must be a number from 1 to 65535");
  }
  return HostPort{std::string(host), port};
}

std::string JoinHostPort(std::string_view host, int port) {
  const bool needs_brackets = host.find(':') != std::string_view::npos && !host.starts_with('[');
  return needs_brackets ? absl::StrCat("[", host, "]:", port) : absl::StrCat(host, ":", port);
}

bool IsLoopback(const std::string& host) {
  const auto address = AddressToBind(host, 0);
  if (!address.ok()) return false;
  const sockaddr* bound = (*address)->ai_addr;
  if (bound->sa_family == AF_INET) {
    return ntohl(reinterpret_cast<const sockaddr_in*>(bound)->sin_addr.s_addr) >> 24 ==
           IN_LOOPBACKNET;
  }
  return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(bound)->sin6_addr);
}

absl::StatusOr<Listener> Listen(const std::string& host, int port) {
  const std::string context = absl::StrCat("cannot listen on ", JoinHostPort(host, port));
  if (port < 0 || port > kMaxPort) {
    return absl::InvalidArgumentError(absl::StrCat(context, ": ports go up to 65535"));
  }
  const auto address = AddressToBind(host, port);
  if (!address.ok()) return WithContext(address.status(), context);
  const addrinfo* chosen = address->get();
  FileDescriptor descriptor(socket(chosen->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int number = descriptor.get();
  if (number < 0) return ListenError(errno, context);
  const int on = 1;
  const int off = 0;
  setsockopt(number, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  if (chosen->ai_family == AF_INET6) {
    setsockopt(number, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off));
  }
  sockaddr_in6 bound = {};  // The port is at the same offset for IPv4.
  socklen_t size = sizeof(bound);
  if (bind(number, chosen->ai_addr, chosen->ai_addrlen) != 0 || listen(number, SOMAXCONN) != 0 ||
      getsockname(number, reinterpret_cast<sockaddr*>(&bound), &size) != 0) {
    return ListenError(errno, context);
  }
  return Listener{std::move(descriptor), ntohs(bound.sin6_port)};
}

int RaiseFileLimit() {
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised = {limit.rlim_max, limit.rlim_max};
  if (setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
  return static_cast<int>(std::min<rlim_t>(limit.rlim_cur, std::numeric_limits<int>::max()));
}

absl::StatusOr<int> ProbePort(const std::string& host, int port) {
  ASSIGN_OR_RETURN(const Listener listener, Listen(host, port));
  return listener.port;
}

}  // namespace pando
