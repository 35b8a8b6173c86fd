#include "router/api/cache/routes.h"

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "router/api/anthropic/requests.h"
#include "router/api/json/fields.h"
#include "router/api/json/json_text.h"
#include "router/api/json/replies.h"
#include "router/api/json/translation.h"
#include "router/api/openai/requests.h"
#include "router/api/responses/requests.h"
#include "router/relay/explain.h"
#include "router/relay/modules.h"

namespace pando::router {
namespace {

// An empty value leaves its member out.
std::string IfSet(std::optional<int> number) { return number ? absl::StrCat(*number) : ""; }

std::string HolderJson(const Holder& holder) {
  return JsonObject({{"worker", JsonString(holder.worker)},
                     {"device_tokens", holder.prefix.device_tokens},
                     {"host_tokens", holder.prefix.host_tokens},
                     {"disk_tokens", holder.prefix.disk_tokens},
                     {"pinned_tokens", holder.prefix.pinned_tokens}});
}

absl::StatusOr<std::string> ExplanationJson(const absl::StatusOr<Explanation>& explanation) {
  RETURN_IF_ERROR(explanation.status());
  const std::string miss = JsonObject({{"token", explanation->cached_tokens},
                                       {"message", IfSet(explanation->message)},
                                       {"tool", IfSet(explanation->tool)}});
  const std::optional<Prediction>& prediction = explanation->prediction;
  return JsonObject(
      {{"model", JsonString(explanation->model)},
       {"prompt_tokens", explanation->prompt_tokens},
       {"cached_tokens", explanation->cached_tokens},
       {"reason", JsonString(NameOf(explanation->miss))},
       {"summary", JsonString(explanation->Summary())},
       {"miss", explanation->miss == Miss::kNone ? "" : miss},
       {"worker", JsonString(explanation->worker)},
       {"holders", prediction ? "" : JsonList(explanation->holders, HolderJson)},
       {"predicted_cached_tokens", prediction ? absl::StrCat(prediction->cached_tokens) : ""},
       {"decision", prediction ? JsonString(NameOf(prediction->decision)) : ""}});
}

absl::StatusOr<std::string> LayoutJson(const absl::StatusOr<Layout>& layout) {
  RETURN_IF_ERROR(layout.status());
  const auto module_json = [](const PlacedModule& placed) {
    return JsonObject({{"name", JsonString(placed.name)},
                       {"position", placed.position},
                       {"tokens", placed.tokens}});
  };
  return JsonObject({{"layout", JsonString(layout->name)},
                     {"model", JsonString(layout->model)},
                     {"modules", JsonList(layout->modules, module_json)},
                     {"worker", JsonString(layout->worker)}});
}

// A request id, or the body of a request to the API that the query names: by default OpenAI's
// completions or chat.
absl::StatusOr<std::variant<std::string, Request>> ReadSubject(const HttpRequest& request) {
  if (!request.query.empty() && request.query != "api=messages" &&
      request.query != "api=responses") {
    return absl::InvalidArgumentError("the query must be api=messages, api=responses or empty");
  }
  bool is_id = false;
  Endpoint endpoint = Endpoint::kCompletions;
  {
    ASSIGN_OR_RETURN(const JsonNode json, JsonNode::Parse(request.body));
    is_id = json.Find("request_id") != nullptr;
    if (json.Find("messages") != nullptr) endpoint = Endpoint::kChat;
  }
  if (is_id) {
    std::string id;
    RETURN_IF_ERROR(ReadJsonBody(
        request.body, [&](Fields& fields) { id = fields.Need<std::string>("request_id"); }));
    return id;
  }
  if (request.query == "api=messages") return anthropic::ReadCountBody(request.body);
  if (request.query == "api=responses") {
    ASSIGN_OR_RETURN(responses::ResponseBody read, responses::ReadResponseBody(request.body));
    return std::move(read.request);
  }
  ASSIGN_OR_RETURN(OpenAiRequest read, ReadGenerateBody(endpoint, request.body));
  return std::move(read.request);
}

void Explain(Relay& relay, Fleet& fleet, const HttpRequest& request, const Errand& errand,
             HttpResponder& responder, const JsonDone& done) {
  auto subject = ReadSubject(request);
  if (!subject.ok()) return done(subject.status());
  if (const auto* id = std::get_if<std::string>(&*subject)) {
    return done(ExplanationJson(relay.history().Find(*id, errand.caller.tenant)));
  }
  ExplainPrompt(relay, fleet, std::get<Request>(*std::move(subject)), errand.caller.tenant,
                WatchClient(responder),
                [done](const absl::StatusOr<Explanation>& found) { done(ExplanationJson(found)); });
}

void Modules(Relay& relay, Fleet& fleet, const HttpRequest& request, const Errand& errand,
             HttpResponder& /*responder*/, const JsonDone& done) {
  ModulesRequest read;
  const absl::Status status = ReadJsonBody(request.body, [&](Fields& fields) {
    read.model = fields.Get<std::string>("model").value_or("");
    read.cache_salt = fields.Get<std::string>("cache_salt").value_or("");
    fields.Each("modules", fields.Require("modules"), [&](Fields& each) {
      read.modules.push_back(
          {each.Get<std::string>("name").value_or(""), each.Need<std::string>("text")});
    });
  });
  if (!status.ok()) return done(status);
  RegisterModules(relay, fleet, read, errand,
                  [done](const absl::StatusOr<Layout>& layout) { done(LayoutJson(layout)); });
}

}  // namespace

std::vector<HttpRoute> CacheRoutes(Relay& relay, Fleet& fleet) {
  const auto route = [&](const char* path, auto work) {
    return ErrandRoute(relay, Errand::Needs::kGroups, path,
                       std::bind_front(work, std::ref(relay), std::ref(fleet)));
  };
  return {route("/v1/cache/explain", Explain), route("/v1/cache/modules", Modules)};
}

}  // namespace pando::router
