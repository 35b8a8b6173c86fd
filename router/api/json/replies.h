#ifndef PANDO_ROUTER_API_JSON_REPLIES_H_
#define PANDO_ROUTER_API_JSON_REPLIES_H_

#include <functional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "net/http_server.h"

// How every JSON route of the router answers.

namespace pando::router {

int HttpStatus(const absl::Status& status);

// Writes the body of an error in a dialect's shape.
using ErrorWriter = std::string (*)(const absl::Status&);

// OpenAI's shape, which is also that of Pando's own routes.
std::string ErrorJson(const absl::Status& status);
// For the errors that the HTTP server makes itself.
std::string HttpErrorJson(int http_status, std::string_view message);

// Sends `json`, or its error with the HTTP status that suits it.
void Reply(HttpResponder& responder, absl::StatusOr<std::string> json, HttpHeaders headers = {},
           ErrorWriter write_error = ErrorJson);

// Tells whether the client has left. It may be asked from any thread, at any time.
std::function<bool()> WatchClient(HttpResponder& responder);

// `data` is one line. The event has no name if `name` is empty.
std::string ServerSentEvent(std::string_view data, std::string_view name = "");

// From `Authorization: Bearer` or `x-api-key`. Empty if there is none.
std::string ApiKey(const HttpRequest& request);

// Turns each %XX into its byte.
std::string PercentDecode(std::string_view path);

}  // namespace pando::router

#endif  // PANDO_ROUTER_API_JSON_REPLIES_H_
