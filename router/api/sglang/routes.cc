#include "router/api/sglang/routes.h"

#include <memory>
#include <string>
#include <string_view>

#include "base/status_macros.h"
#include "base/version.h"
#include "router/api/json/fields.h"
#include "router/api/json/json_text.h"
#include "router/api/json/request_fields.h"
#include "router/api/json/translation.h"
#include "router/api/sglang/generation.h"
#include "router/relay/relay.h"

namespace pando::router {
namespace {

// The client picks a chat template of its own by "model_path".
absl::StatusOr<std::string> Describe(Relay& relay, Fleet& fleet) {
  ASSIGN_OR_RETURN(const std::string name, fleet.ResolveModel(""));
  int context_tokens = 0;
  for (const ModelStatus& model : fleet.Status().models) {
    if (model.name == name) context_tokens = model.context_tokens;
  }
  const auto text = relay.TextOf(name);
  const auto placeholder = [&](Media::Kind kind) {
    const std::string_view spelling = text.ok() ? (*text)->placeholder(kind) : "";
    return spelling.empty() ? "" : JsonString(spelling);
  };
  const std::string image_token = placeholder(Media::Kind::kImage);
  return JsonObject({{"model_path", JsonString(name)},
                     {"tokenizer_path", JsonString(name)},
                     {"served_model_name", JsonString(name)},
                     {"is_generation", JsonBool(true)},
                     {"has_image_understanding", JsonBool(!image_token.empty())},
                     {"image_token", image_token},
                     {"video_token", placeholder(Media::Kind::kVideo)},
                     {"context_length", context_tokens},
                     {"version", JsonString(kVersion)}});
}

// The client has joined the branches' texts itself, and its next request holds them all. Splicing
// their KV would only be approximate, so that request computes it instead.
absl::StatusOr<std::string> Concatenate(std::string_view body) {
  RETURN_IF_ERROR(ReadJsonBody(body, [](Fields& fields) {
    ReadStrings(fields, "src_rids", fields.Require("src_rids"));
    fields.Need<std::string>("dst_rid");
  }));
  return "{}";
}

}  // namespace

std::vector<HttpRoute> SglangRoutes(Relay& relay, Fleet& fleet) {
  std::vector<HttpRoute> routes = {
      GenerateRoute(relay, "/generate", sglang::NewGeneration),
      TextRoute(relay, "/concate_and_append_request", Concatenate),
  };
  const auto describe = [&relay, &fleet](const HttpRequest& request,
                                         const std::shared_ptr<HttpResponder>& responder) {
    const absl::Status key = relay.keys().Authenticate(ApiKey(request)).status();
    Reply(*responder, key.ok() ? Describe(relay, fleet) : key);
  };
  for (const char* path : {"/model_info", "/get_model_info", "/server_info", "/get_server_info"}) {
    routes.push_back({"GET", path, describe});
  }
  return routes;
}

}  // namespace pando::router
