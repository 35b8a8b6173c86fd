#include "router/api/openai/requests.h"

#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "router/api/json/fields.h"
#include "router/api/json/request_fields.h"
#include "router/api/openai/conversation.h"
#include "router/request/validation.h"

namespace pando::router {
namespace {

constexpr int kDefaultCompletionTokens = 16;  // As OpenAI's.

void ReadResponseFormat(Fields& format, std::optional<std::string>& schema) {
  const auto type =
      format.OneOf("type", format.Require("type"), {"text", "json_object", "json_schema"});
  if (type == "text") return;
  if (schema) format.Fail("", "cannot go with json_schema");
  schema = R"({"type":"object"})";
  if (type != "json_schema") return;
  format.Object("json_schema", format.Require("json_schema"), [&](Fields& named) {
    if (auto given = ReadSchema(named, "schema", named.Take("schema"))) schema = std::move(given);
    named.Ignore({"name", "description", "strict"});
  });
}

void ReadConstraint(Fields& fields, Constraint& constraint) {
  constraint.regex = fields.Get<std::string>("regex");
  constraint.grammar = fields.Get<std::string>("grammar");
  constraint.json_schema = ReadSchema(fields, "json_schema", fields.Take("json_schema"));
  if (const JsonNode* choices = fields.Take("choices")) {
    constraint.choices = ReadStrings(fields, "choices", choices);
  }
  constraint.forced_text = fields.Get<bool>("forced_text").value_or(true);
  fields.Object("response_format", fields.Take("response_format"),
                [&](Fields& format) { ReadResponseFormat(format, constraint.json_schema); });
}

void ReadSampling(Fields& fields, Sampling& sampling) {
  sampling.max_tokens = fields.Get<int>("max_tokens");
  ReadSampler(fields, sampling);
  sampling.n = fields.Get<int>("n").value_or(1);
  sampling.seed = ReadSeed(fields, "seed");
  sampling.stop = ReadStrings(fields, "stop", fields.Take("stop"));
  ReadConstraint(fields, sampling.constraint);
}

void ReadCompletionFields(Fields& fields, OpenAiRequest& result) {
  Request& request = result.request;
  Sampling& sampling = request.sampling;
  request.prompts = ReadPrompts(fields, "prompt", fields.Require("prompt"));
  request.prompt_options.add_special_tokens = fields.Get<bool>("add_special_tokens").value_or(true);
  request.echo = fields.Get<bool>("echo").value_or(false);
  sampling.max_tokens = sampling.max_tokens.value_or(kDefaultCompletionTokens);
  sampling.logprobs = fields.Get<int>("logprobs");
  if (request.echo && sampling.logprobs) sampling.prompt_logprobs_from = 0;
  result.logprobs = sampling.logprobs.has_value();
  if (const int samples = fields.Get<int>("best_of").value_or(sampling.n); samples != sampling.n) {
    if (sampling.n < 1 || samples < sampling.n || samples > kMaxChoices) {
      fields.Fail("best_of",
                  absl::StrCat("is ", samples, " and n is ", sampling.n,
                               " but they must be from 1 to ", kMaxChoices, ", with n no larger"));
    }
    if (request.stream) fields.Fail("best_of", "cannot be above n in a stream");
    sampling.n = samples;
    sampling.logprobs = sampling.logprobs.value_or(0);
  }
  fields.Unsupported("suffix");
}

void ReadChatFields(Fields& fields, CacheOptions& cache, OpenAiRequest& result) {
  Request& request = result.request;
  Sampling& sampling = request.sampling;
  ReadConversation(fields, fields.Require("messages"), cache, request);
  ReadToolChoice(fields, request.tool_choice);
  const JsonNode* functions = fields.Take("functions");
  result.functions = functions != nullptr && !functions->items().empty();
  if (result.functions) request.tool_choice.parallel = false;
  if (const std::optional<int> limit = fields.Get<int>("max_completion_tokens")) {
    if (*limit < 0) fields.Fail("max_completion_tokens", "must be at least 0");
    sampling.max_tokens = limit;
  }
  const int top = fields.Get<int>("top_logprobs").value_or(0);
  if (top < 0 || top > kMaxLogprobs) {
    fields.Fail("top_logprobs", absl::StrCat("is ", top, " but must be from 0 to ", kMaxLogprobs));
  }
  if (fields.Get<bool>("logprobs").value_or(false)) {
    sampling.logprobs = top;
    result.logprobs = true;
  } else if (top > 0) {
    fields.Fail("top_logprobs", "needs logprobs to be true");
  }
  fields.Unsupported("audio");
  ReadThinking(fields, "reasoning_effort", R"("none")", request);
  fields.Unsupported("verbosity", {R"("medium")"});
  for (const char* name : {"web_search_options", "moderation"}) fields.Refuse(name);
  fields.Unsupported("modalities", {R"(["text"])"});
  fields.Ignore({"prediction"});
}

absl::Status ReadBody(std::string_view body, Request& request, Fields::Reader read) {
  return ReadJsonBody(body, [&](Fields& fields) {
    request.model = fields.Get<std::string>("model").value_or("");
    read(fields);
  });
}

}  // namespace

absl::StatusOr<OpenAiRequest> ReadGenerateBody(Endpoint endpoint, std::string_view body) {
  OpenAiRequest result;
  Request& request = result.request;
  RETURN_IF_ERROR(ReadBody(body, request, [&](Fields& fields) {
    request.stream = fields.Get<bool>("stream").value_or(false);
    fields.Object("stream_options", fields.Take("stream_options"), [&](Fields& options) {
      result.include_usage = options.Get<bool>("include_usage").value_or(false);
      options.Ignore({"include_obfuscation"});
    });
    ReadSampling(fields, request.sampling);
    result.choices = request.sampling.n;
    CacheOptions cache;
    if (endpoint == Endpoint::kChat) {
      ReadChatFields(fields, cache, result);
    } else {
      ReadCompletionFields(fields, result);
    }
    request.cache_salt = fields.Get<std::string>("cache_salt").value_or("");
    request.layout = fields.Get<std::string>("layout").value_or("");
    request.modules = ReadStrings(fields, "modules", fields.Take("modules"));
    if (const std::optional<int> seconds = ReadCacheControl(fields)) {
      request.breakpoints.push_back({.seconds = *seconds});
    }
    cache.Finish(fields, request);
    fields.Ignore({"user", "metadata", "store", "service_tier", "safety_identifier"});
  }));
  return result;
}

absl::StatusOr<Request> ReadTokenizeBody(std::string_view body) {
  Request request;
  RETURN_IF_ERROR(ReadBody(body, request, [&](Fields& fields) {
    if (auto prompt = fields.Get<std::string>("prompt")) {
      request.prompts.emplace_back(*std::move(prompt));
    }
    CacheOptions cache;
    ReadConversation(fields, fields.Take("messages"), cache, request);
    if (request.prompts.size() != 1) fields.Fail("", "must have one of prompt and messages");
    request.prompt_options.add_special_tokens =
        fields.Get<bool>("add_special_tokens").value_or(true);
  }));
  return request;
}

absl::StatusOr<Request> ReadDetokenizeBody(std::string_view body) {
  Request request;
  RETURN_IF_ERROR(ReadBody(body, request, [&](Fields& fields) {
    request.prompts.emplace_back(ReadTokenIds(fields, "tokens", fields.Require("tokens")));
  }));
  return request;
}

}  // namespace pando::router
