#ifndef PANDO_NET_HTTP_LOOP_H_
#define PANDO_NET_HTTP_LOOP_H_

#include <atomic>
#include <cstdint>
#include <memory>

#include "absl/time/time.h"
#include "net/http_server.h"

namespace pando {

// What the connections of all a server's loops hold.
struct HttpLoad {
  std::atomic<int> connections = 0;  // Those within the limit.
  std::atomic<int64_t> arriving_bytes = 0;
  // How many connections past the limit a loop keeps, to give each an answer. The oldest gives way.
  size_t max_surplus = 1;
};

// One thread and the HTTP connections that it serves. Thread-safe.
class HttpLoop {
 public:
  static std::unique_ptr<HttpLoop> Start(HttpServerOptions options, HttpHandler handler,
                                         std::shared_ptr<HttpLoad> load);
  // Cuts off every connection and waits for the callbacks that this causes. The thread stays to
  // answer calls on responders, and ends with the last of them.
  virtual ~HttpLoop() = default;

  // Takes over an accepted socket that does not block.
  virtual void Adopt(int socket) = 0;

  // Closes each connection as soon as it is between requests. Adopt must not follow.
  virtual void Drain() = 0;

  // After Drain, waits until no connection is left, or for `timeout`.
  virtual void AwaitDrained(absl::Duration timeout) = 0;
};

}  // namespace pando

#endif  // PANDO_NET_HTTP_LOOP_H_
