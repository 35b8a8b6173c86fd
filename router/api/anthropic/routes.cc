#include "router/api/anthropic/routes.h"

#include <functional>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "router/api/anthropic/message.h"
#include "router/api/anthropic/requests.h"
#include "router/api/json/json_text.h"
#include "router/api/json/translation.h"
#include "router/request/errors.h"
#include "router/request/validation.h"

namespace pando::router {
namespace {

constexpr std::string_view kModelsPath = "/v1/models";

std::string_view ErrorType(int http_status) {
  switch (http_status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 413:
      return "request_too_large";
    case 429:
      return "rate_limit_error";
    case 503:
      return "overloaded_error";
    case 504:
      return "timeout_error";
    default:
      return http_status < 500 ? "invalid_request_error" : "api_error";
  }
}

std::string AnthropicErrorJson(const absl::Status& status) {
  // Clients look for these words to learn that they should shorten a conversation.
  const char* opening = IsContextError(status) ? "prompt is too long: " : "";
  return AnthropicHttpErrorJson(HttpStatus(status), absl::StrCat(opening, status.message()));
}

absl::StatusOr<Request> ReadValidCount(std::string_view body) {
  ASSIGN_OR_RETURN(Request request, anthropic::ReadCountBody(body));
  RETURN_IF_ERROR(Validate(request));
  return request;
}

std::string CountJson(std::span<const int32_t> tokens) {
  return JsonObject({{"input_tokens", tokens.size()}});
}

// The list, in one page, or the model that `path` names.
absl::StatusOr<std::string> Models(Fleet& fleet, absl::Time created, std::string_view path) {
  std::vector<ModelStatus> models = fleet.Status().models;
  std::erase_if(models, std::mem_fn(&ModelStatus::has_left));
  const std::string date = absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", created, absl::UTCTimeZone());
  const auto write = [&](const ModelStatus& model) {
    return JsonObject({{"type", JsonString("model")},
                       {"id", JsonString(model.name)},
                       {"display_name", JsonString(model.name)},
                       {"created_at", JsonString(date)},
                       {"max_input_tokens", model.context_tokens},
                       {"max_tokens", model.context_tokens}});
  };
  if (path.size() <= kModelsPath.size() + 1) {
    return JsonObject({{"data", JsonList(models, write)},
                       {"has_more", JsonBool(false)},
                       {"first_id", models.empty() ? "null" : JsonString(models.front().name)},
                       {"last_id", models.empty() ? "null" : JsonString(models.back().name)}});
  }
  const std::string name = PercentDecode(path.substr(kModelsPath.size() + 1));
  for (const ModelStatus& model : models) {
    if (model.name == name) return write(model);
  }
  return absl::NotFoundError(absl::StrCat("model \"", Excerpt(name), "\" is not served here"));
}

}  // namespace

void AddAnthropicRoutes(Relay& relay, Fleet& fleet, std::vector<HttpRoute>& routes) {
  for (HttpRoute& route : routes) {
    if (!route.path.starts_with(kModelsPath)) continue;
    route.handler = [&relay, &fleet, started = absl::Now(), other = std::move(route.handler)](
                        HttpRequest request, std::shared_ptr<HttpResponder> responder) {
      if (request.Header("anthropic-version").empty()) {
        return other(std::move(request), std::move(responder));
      }
      const absl::Status key = relay.keys().Authenticate(ApiKey(request)).status();
      Reply(*responder, key.ok() ? Models(fleet, started, request.path) : key, {},
            AnthropicErrorJson);
    };
  }
  routes.push_back(GenerateRoute(relay, "/v1/messages", anthropic::NewMessage, AnthropicErrorJson));
  routes.push_back(TokensRoute(relay, "/v1/messages/count_tokens", ReadValidCount, CountJson,
                               AnthropicErrorJson));
}

std::string AnthropicHttpErrorJson(int http_status, std::string_view message) {
  return JsonObject({{"type", JsonString("error")},
                     {"error", JsonObject({{"type", JsonString(ErrorType(http_status))},
                                           {"message", JsonString(message)}})}});
}

}  // namespace pando::router
