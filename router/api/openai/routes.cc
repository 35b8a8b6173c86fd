#include "router/api/openai/routes.h"

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "router/api/json/json_text.h"
#include "router/api/json/replies.h"
#include "router/api/openai/requests.h"
#include "router/api/openai/responses.h"
#include "router/request/errors.h"

namespace pando::router {
namespace {

using Responder = std::shared_ptr<HttpResponder>;

constexpr std::string_view kModelPath = "/v1/models/";

HttpRoute AnswerRoute(Relay& relay, const char* path, Endpoint endpoint) {
  return GenerateRoute(relay, path,
                       [endpoint] { return std::make_unique<OpenAiTranslation>(endpoint); });
}

std::string TokensJson(std::span<const int32_t> tokens) {
  return JsonObject({{"tokens", JsonList(tokens, std::identity())}});
}

absl::StatusOr<std::string> Detokenize(Relay& relay, std::string_view body) {
  ASSIGN_OR_RETURN(const Request request, ReadDetokenizeBody(body));
  ASSIGN_OR_RETURN(const auto text, relay.TextOf(request.model));
  ASSIGN_OR_RETURN(const std::string prompt,
                   text->Detokenize(std::get<std::vector<int32_t>>(request.prompts[0])));
  return JsonObject({{"prompt", JsonString(prompt)}});
}

// The list, or the one model that `path` names.
absl::StatusOr<std::string> Models(Fleet& fleet, int64_t created, std::string_view path) {
  std::vector<ModelStatus> models = fleet.Status().models;
  std::erase_if(models, std::mem_fn(&ModelStatus::has_left));
  const auto write = [created](const ModelStatus& model) {
    return JsonObject({{"id", JsonString(model.name)},
                       {"object", JsonString("model")},
                       {"created", created},
                       {"owned_by", JsonString("pando")},
                       {"context_tokens", model.context_tokens},
                       {"ready_workers", model.ready_groups}});
  };
  if (path.size() <= kModelPath.size()) {
    return JsonObject({{"object", JsonString("list")}, {"data", JsonList(models, write)}});
  }
  const std::string name = PercentDecode(path.substr(kModelPath.size()));
  for (const ModelStatus& model : models) {
    if (model.name == name) return write(model);
  }
  return absl::NotFoundError(absl::StrCat("model \"", Excerpt(name), "\" is not served here"));
}

}  // namespace

std::vector<HttpRoute> OpenAiRoutes(Relay& relay, Fleet& fleet) {
  const auto models = [&relay, &fleet, started = absl::ToUnixSeconds(absl::Now())](
                          const HttpRequest& request, const Responder& responder) {
    const auto caller = relay.keys().Authenticate(ApiKey(request));
    if (!caller.ok()) return Reply(*responder, caller.status());
    Reply(*responder, Models(fleet, started, request.path));
  };
  return {
      AnswerRoute(relay, "/v1/completions", Endpoint::kCompletions),
      AnswerRoute(relay, "/v1/chat/completions", Endpoint::kChat),
      {"GET", "/v1/models", models},
      {"GET", absl::StrCat(kModelPath, "*"), models},
      TokensRoute(relay, "/tokenize", ReadTokenizeBody, TokensJson),
      TextRoute(relay, "/detokenize", std::bind_front(Detokenize, std::ref(relay))),
  };
}

}  // namespace pando::router
