#ifndef PANDO_ROUTER_API_JSON_TRANSLATION_H_
#define PANDO_ROUTER_API_JSON_TRANSLATION_H_

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "net/http_server.h"
#include "router/api/json/replies.h"
#include "router/relay/relay.h"
#include "router/request/request.h"

namespace pando::router {

// Turns one HTTP request of some dialect into a Request, and its answer back. Its methods are
// called one at a time, and the others only after Read has succeeded.
class Translation {
 public:
  virtual ~Translation() = default;

  virtual absl::StatusOr<Request> Read(std::string_view body) = 0;

  // The JSON body of an answer that does not stream.
  virtual std::string Whole(const Receipt& receipt, std::span<const Output> outputs) = 0;

  // Server-sent events: for what is new, which may be none, and to end a stream.
  virtual std::string Events(const Receipt& receipt, const Output& output) = 0;
  virtual std::string LastEvents(const Receipt& receipt) = 0;
  // `error` is the ErrorWriter's text.
  virtual std::string FailureEvents(const Receipt& /*receipt*/, const absl::Status& /*status*/,
                                    std::string_view error) {
    return ServerSentEvent(error);
  }
};

// In the routes below, `relay` must outlive the server and `path` is a constant.

// A POST that the model answers, with a translation for each request.
HttpRoute GenerateRoute(Relay& relay, const char* path,
                        std::function<std::unique_ptr<Translation>()> translate,
                        ErrorWriter write_error = ErrorJson);

// `work` runs on the relay's pool, and calls `done` once, from any thread, with a JSON body.
using JsonDone = std::function<void(absl::StatusOr<std::string> json)>;
using ErrandWork =
    std::function<void(const HttpRequest&, const Errand&, HttpResponder&, const JsonDone& done)>;
HttpRoute ErrandRoute(Relay& relay, Errand::Needs needs, const char* path, ErrandWork work,
                      ErrorWriter write_error = ErrorJson);

// Gives a JSON body for a request's body.
using TextAnswer = std::function<absl::StatusOr<std::string>(std::string_view body)>;

// A POST that needs no group. `answer` runs on the relay's pool, so it may tokenize.
HttpRoute TextRoute(Relay& relay, const char* path, TextAnswer answer,
                    ErrorWriter write_error = ErrorJson);

// A POST that is answered with the tokens of the request that `read` finds, as `write` puts them.
HttpRoute TokensRoute(Relay& relay, const char* path,
                      absl::StatusOr<Request> (*read)(std::string_view body),
                      std::string (*write)(std::span<const int32_t> tokens),
                      ErrorWriter write_error = ErrorJson);

}  // namespace pando::router

#endif  // PANDO_ROUTER_API_JSON_TRANSLATION_H_
