#ifndef PANDO_NET_HTTP_READER_H_
#define PANDO_NET_HTTP_READER_H_

#include <memory>
#include <optional>
#include <string>

#include "net/http_server.h"
#include "net/http_wire.h"

namespace pando {

struct HttpRefusal {
  int status = 0;
  std::string message;
};

// Parses one request as its bytes arrive. A body takes memory only as it comes.
class HttpReader {
 public:
  // `options` must outlive it.
  static std::unique_ptr<HttpReader> Make(const HttpServerOptions& options);
  virtual ~HttpReader() = default;

  // Takes the next part off the front of `input`: the head, or some of the body. It takes nothing
  // if that has not all come.
  virtual std::optional<HttpRefusal> Take(std::string& input) = 0;

  virtual bool has_head() const = 0;
  virtual bool has_all() const = 0;

  // As much as has come.
  virtual HttpRequest& request() = 0;
  // Once it has the head.
  virtual HttpFraming framing() const = 0;
};

}  // namespace pando

#endif  // PANDO_NET_HTTP_READER_H_
