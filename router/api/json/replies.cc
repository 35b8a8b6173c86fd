#include "router/api/json/replies.h"

#include <atomic>
#include <memory>
#include <utility>

#include "absl/strings/escaping.h"
#include "router/api/json/json_text.h"
#include "router/relay/api_keys.h"
#include "router/request/errors.h"
#include "router/request/refusal.h"

namespace pando::router {
namespace {

std::string StringOrNull(std::string_view text) { return text.empty() ? "null" : JsonString(text); }

std::string ErrorObject(int http_status, std::string_view message, std::string_view field,
                        std::string_view code) {
  const char* type = http_status >= 500 ? "server_error" : "invalid_request_error";
  if (http_status == 429) type = "rate_limit_error";
  return JsonObject({{"error", JsonObject({{"message", JsonString(message)},
                                           {"type", JsonString(type)},
                                           {"param", StringOrNull(field)},
                                           {"code", StringOrNull(code)}})}});
}

// OpenAI's and Anthropic's clients prefer the second header, which is not standard.
void AddRetryTime(const absl::Status& status, HttpHeaders& headers) {
  const absl::Duration whole = absl::Ceil(RetryDelay(status), absl::Seconds(1));
  headers.emplace_back("Retry-After", absl::StrCat(absl::ToInt64Seconds(whole)));
  headers.emplace_back("retry-after-ms",
                       absl::StrCat(absl::ToInt64Milliseconds(SpreadRetryDelay(status))));
}

}  // namespace

int HttpStatus(const absl::Status& status) {
  if (IsTooLarge(status)) return 413;
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kOutOfRange:
      return 400;
    case absl::StatusCode::kUnauthenticated:
      return 401;
    case absl::StatusCode::kPermissionDenied:
      return 403;
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kResourceExhausted:
      return 429;
    case absl::StatusCode::kUnavailable:
      return 503;
    case absl::StatusCode::kDeadlineExceeded:
      return 504;
    default:
      return 500;
  }
}

std::string ErrorJson(const absl::Status& status) {
  std::string_view code;
  if (absl::IsNotFound(status) && status.message().starts_with("model")) code = "model_not_found";
  if (absl::IsUnauthenticated(status)) code = "invalid_api_key";
  if (absl::IsPermissionDenied(status)) code = "insufficient_permissions";
  if (IsContextError(status)) code = "context_length_exceeded";
  return ErrorObject(HttpStatus(status), status.message(), ErrorField(status), code);
}

std::string HttpErrorJson(int http_status, std::string_view message) {
  return ErrorObject(http_status, message, "", "");
}

void Reply(HttpResponder& responder, absl::StatusOr<std::string> json, HttpHeaders headers,
           ErrorWriter write_error) {
  HttpHead head{json.ok() ? 200 : HttpStatus(json.status()), "application/json",
                std::move(headers)};
  if (head.status == 429 || head.status == 503) AddRetryTime(json.status(), head.headers);
  if (head.status == 401) head.headers.emplace_back("WWW-Authenticate", "Bearer");
  responder.Send(std::move(head), json.ok() ? *std::move(json) : write_error(json.status()));
}

std::function<bool()> WatchClient(HttpResponder& responder) {
  const auto left = std::make_shared<std::atomic<bool>>(false);
  responder.OnDisconnect([left] { *left = true; });
  return [left] { return left->load(); };
}

std::string ServerSentEvent(std::string_view data, std::string_view name) {
  return absl::StrCat(name.empty() ? "" : absl::StrCat("event: ", name, "\n"), "data: ", data,
                      "\n\n");
}

std::string ApiKey(const HttpRequest& request) {
  const std::string bearer = BearerKey(request.Header("authorization"));
  return bearer.empty() ? std::string(request.Header("x-api-key")) : bearer;
}

std::string PercentDecode(std::string_view path) {
  std::string decoded;
  for (size_t i = 0; i < path.size(); ++i) {
    std::string byte;
    if (path[i] == '%' && absl::HexStringToBytes(path.substr(i + 1, 2), &byte) && !byte.empty()) {
      decoded += byte;
      i += 2;
    } else {
      decoded += path[i];
    }
  }
  return decoded;
}

}  // namespace pando::router
