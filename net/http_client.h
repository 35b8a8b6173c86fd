#ifndef PANDO_NET_HTTP_CLIENT_H_
#define PANDO_NET_HTTP_CLIENT_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace pando {

struct HttpReply {
  // The header called `name`, which must be in lower case. Empty if there is none.
  std::string Header(const std::string& name) const;

  int status = 0;
  std::string redirect;  // The whole URL that a redirect points to.
  std::map<std::string, std::string> headers;
};

struct HttpFetch {
  std::string url;
  std::string bearer_token;
  int64_t offset = 0;  // Asks for the body from here on. The server may send all of it, with 200.
  absl::Duration timeout = absl::InfiniteDuration();
  int stall_seconds = 60;  // The transfer also fails after this long with no data.
  // Takes each piece of a successful answer's body; an error ends the transfer and is returned. If
  // null, the request is HEAD.
  std::function<absl::Status(int status, std::string_view bytes)> on_body;
  // If not null, it is asked at least once a second, and ends the transfer as Cancelled.
  std::function<bool()> cancelled;
};

// Makes one request at a time, reusing connections, under the standard proxy and certificate
// variables. It follows no redirect. Not thread-safe.
class HttpClient {
 public:
  HttpClient();

  // Any HTTP status is a reply. Unavailable is a failure that may pass.
  absl::StatusOr<HttpReply> Fetch(const HttpFetch& fetch);

 private:
  std::unique_ptr<void, void (*)(void*)> handle_;
};

}  // namespace pando

#endif  // PANDO_NET_HTTP_CLIENT_H_
