#ifndef PANDO_NET_HTTP_SERVER_H_
#define PANDO_NET_HTTP_SERVER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace pando {

using HttpHeaders = std::vector<std::pair<std::string, std::string>>;

struct HttpRequest {
  // The first header called `name`, which must be in lower case. Empty if there is none.
  std::string_view Header(std::string_view name) const {
    for (const auto& [key, value] : headers) {
      if (key == name) return value;
    }
    return {};
  }

  std::string method;   // HEAD arrives as GET, and the server drops the answer's body.
  std::string path;     // As sent, up to any "?".
  std::string query;    // What follows the "?".
  HttpHeaders headers;  // Names are in lower case.
  std::string body;
};

// What precedes a response's body. In a value, bytes other than printable ASCII are sent as %XX.
struct HttpHead {
  int status = 200;
  std::string content_type = "text/plain; charset=utf-8";
  HttpHeaders headers;
};

// Answers one request: by Send, or by StartStream, any number of Writes, and End.
//
// Every method is thread-safe, returns at once, and is harmless after the answer is complete, the
// client has gone or the server has stopped. Callbacks run on a server thread, one at a time for a
// connection, never inside the call that passed them, and must not block. They are released when
// the exchange ends, so they may own the responder. Dropping the last reference before the answer
// is complete answers 500, or cuts a stream short.
class HttpResponder {
 public:
  virtual ~HttpResponder() = default;

  virtual void Send(HttpHead head, std::string body) = 0;

  virtual void StartStream(HttpHead head) = 0;
  // Queues a chunk. `done`, if not null, runs once: with true when the socket has taken the chunk,
  // with false if it never will. Wait for it before writing more, to keep memory bounded.
  virtual void Write(std::string chunk, std::function<void(bool sent)> done) = 0;
  virtual void End() = 0;

  // `callback` runs once if the connection ends before the whole answer is sent, even if it has
  // ended already. Otherwise it never runs.
  virtual void OnDisconnect(std::function<void()> callback) = 0;
};

// Runs on a server thread. While it works, other connections on that thread wait.
using HttpHandler = std::function<void(HttpRequest, std::shared_ptr<HttpResponder>)>;

struct HttpRoute {
  std::string method;
  std::string path;  // Exact, or a prefix if it ends with "*". The first match wins.
  HttpHandler handler;
};

class Tls;

struct HttpServerOptions {
  std::string host = "127.0.0.1";  // A name or an address. "::" takes IPv4 too.
  int port = 0;                    // 0: any free one.
  int threads = 1;
  int64_t max_body_bytes = 64 << 20;              // Beyond it, 413.
  int max_header_bytes = 32 << 10;                // Beyond it, 431.
  absl::Duration idle_limit = absl::Minutes(2);   // Between requests.
  absl::Duration read_limit = absl::Minutes(1);   // To receive a request once begun; then 408.
  absl::Duration write_limit = absl::Minutes(1);  // For a client that has stopped reading.
  // The JSON body of an error that the server makes itself: 400, 404, 405, 408, 413, 429, 431 or
  // 500. If null, the body is the message as plain text. `path` is empty if the request had none.
  std::function<std::string(int status, std::string_view message, std::string_view path)>
      json_error;
  std::shared_ptr<const Tls> tls;  // Null: plain text.
  absl::Duration handshake_limit = absl::Seconds(20);
  // A further connection gets one answer: 429 with `retry-after`, unless it asks for one of
  // `vital_paths`. The limit is lowered to three quarters of the files that the process may open.
  int max_connections = 65536;
  std::vector<std::string> vital_paths = {"/healthz", "/readyz", "/metrics"};
  // While bodies that have not yet arrived whole hold this much, one over 1 MiB gets 429. At twice
  // this, any of them does.
  int64_t max_arriving_bytes = 512 << 20;
};

// HTTP/1.1 with no thread per connection. Destroying it is Stop with no grace.
class HttpServer {
 public:
  // Listens before it returns. An error names the address and the cause, such as a port in use.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(HttpServerOptions options,
                                                           std::vector<HttpRoute> routes);
  virtual ~HttpServer() = default;

  virtual int port() const = 0;

  // Stops listening, closes idle connections, gives running exchanges `grace` to end, and cuts off
  // the rest. No handler starts after it returns. Don't call it from a handler or a callback.
  virtual void Stop(absl::Duration grace) = 0;
};

}  // namespace pando

#endif  // PANDO_NET_HTTP_SERVER_H_
