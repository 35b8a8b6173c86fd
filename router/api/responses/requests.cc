#include "router/api/responses/requests.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "router/api/json/fields.h"
#include "router/api/json/json_text.h"
#include "router/api/json/media_fields.h"
#include "router/api/json/request_fields.h"
#include "router/api/openai/cache_options.h"
#include "router/request/validation.h"

namespace pando::router::responses {
namespace {

// Turns input items into the messages that chat templates take.
class Input {
 public:
  explicit Input(CacheOptions& cache) : cache_(cache) {}

  std::vector<ChatMessage> Read(Fields& fields) && {
    if (auto text = fields.Get<std::string>("instructions"); text && !text->empty()) {
      messages_.push_back({"system", *std::move(text)});
    }
    const JsonNode* input = fields.Require("input");
    if (input != nullptr && input->is_string()) {
      messages_.push_back({"user", std::string(input->text())});
    } else {
      fields.Each("input", input, [&](Fields& item) { ReadItem(item); });
    }
    if (messages_.empty()) fields.Fail("input", "is empty");
    return std::move(messages_);
  }

 private:
  void ReadItem(Fields& item) {
    const auto type =
        item.OneOf("type", item.Take("type"), {"message", "function_call", "function_call_output"});
    // They come with an output that is sent back.
    item.Ignore({"id", "status", "phase", "parsed_arguments"});
    if (type == "function_call") {
      if (!LastIs("assistant")) messages_.push_back({.role = "assistant"});
      messages_.back().tool_calls.push_back({.id = item.Need<std::string>("call_id"),
                                             .name = item.Need<std::string>("name"),
                                             .arguments = item.Need<std::string>("arguments")});
      item.Unsupported("namespace");
    } else if (type == "function_call_output") {
      messages_.push_back({.role = "tool", .tool_call_id = item.Need<std::string>("call_id")});
      ReadContent(item, "output");
    } else {
      std::string role =
          item.OneOf("role", item.Require("role"), {"user", "assistant", "system", "developer"})
              .value_or("");
      if (role == "developer") role = "system";
      if (role == "system" && LastIs("system")) {
        messages_.back().content += "\n\n";  // Many templates take only one.
      } else {
        messages_.push_back({.role = std::move(role)});
      }
      ReadContent(item, "content");
    }
  }

  void ReadContent(Fields& item, std::string_view name) {
    ChatMessage& message = messages_.back();
    const JsonNode* content = item.Require(name);
    if (content == nullptr) return;
    if (content->is_string()) {
      message.content += content->text();
      return;
    }
    if (!content->is_array()) item.Fail(name, "must be a string or a list of parts");
    item.Each(name, content, [&](Fields& part) {
      if (part.OneOf("type", part.Require("type"), {"input_text", "output_text", "input_image"}) ==
          "input_image") {
        part.Refuse("file_id");
        ReadDetail(part);
        AppendMedia(ReadMedia(part, "image_url", part.Require("image_url"), Media::Kind::kImage),
                    message);
      } else {
        AppendText(part.Need<std::string>("text"), message);
        part.Ignore({"annotations", "logprobs", "parsed"});
      }
      cache_.ReadPart(part, AfterParts(message, static_cast<int>(messages_.size()) - 1));
    });
  }

  bool LastIs(std::string_view role) const {
    return !messages_.empty() && messages_.back().role == role;
  }

  CacheOptions& cache_;
  std::vector<ChatMessage> messages_;
};

void ReadMode(Fields& fields, std::string_view name, ToolChoice& choice) {
  const auto mode = fields.OneOf(name, fields.Take(name), {"auto", "none", "required"});
  if (mode == "none") choice.mode = ToolChoice::Mode::kNone;
  if (mode == "required") choice.mode = ToolChoice::Mode::kRequired;
}

void ReadToolChoice(Fields& given, ToolChoice& choice) {
  if (given.OneOf("type", given.Require("type"), {"function", "allowed_tools"}) == "function") {
    choice.mode = ToolChoice::Mode::kRequired;
    choice.name = given.Need<std::string>("name");
    if (choice.name.empty()) given.Fail("name", "is empty");
    return;
  }
  ReadMode(given, "mode", choice);
  given.Each("tools", given.Require("tools"), [&](Fields& tool) {
    tool.OneOf("type", tool.Require("type"), {"function"});
    choice.allowed.push_back(tool.Need<std::string>("name"));
  });
  if (choice.allowed.empty()) given.Fail("tools", "is empty");
}

void ReadTools(Fields& fields, Request& request) {
  fields.Each("tools", fields.Take("tools"), [&](Fields& tool) {
    tool.OneOf("type", tool.Require("type"), {"function"});
    request.prompt_options.chat.tools.push_back(ReadTool(tool, "parameters"));
    tool.Unsupported("defer_loading", {"false"});
  });
  ToolChoice& choice = request.tool_choice;
  choice.parallel = fields.Get<bool>("parallel_tool_calls").value_or(true);
  const JsonNode* given = fields.Take("tool_choice");
  if (given == nullptr || !given->is_object()) return ReadMode(fields, "tool_choice", choice);
  fields.Object("tool_choice", given, [&](Fields& object) { ReadToolChoice(object, choice); });
}

void ReadFormat(Fields& format, Constraint& constraint) {
  const auto type =
      format.OneOf("type", format.Require("type"), {"text", "json_object", "json_schema"});
  if (type == "json_object") constraint.json_schema = R"({"type":"object"})";
  if (type != "json_schema") return;
  constraint.json_schema = ReadSchema(format, "schema", format.Require("schema"));
  format.Ignore({"name", "description", "strict"});
}

void ReadSampling(Fields& fields, Sampling& sampling) {
  ReadSampler(fields, sampling);
  sampling.seed = ReadSeed(fields, "seed");
  sampling.stop = ReadStrings(fields, "stop", fields.Take("stop"));
  sampling.max_tokens = fields.Get<int>("max_output_tokens");
  if (sampling.max_tokens.value_or(0) < 0) fields.Fail("max_output_tokens", "must be at least 0");
  const int top = fields.Get<int>("top_logprobs").value_or(0);
  if (top < 0 || top > kMaxLogprobs) {
    fields.Fail("top_logprobs", absl::StrCat("is ", top, " but must be from 0 to ", kMaxLogprobs));
  }
  // All else that can be included belongs to items that Pando never writes.
  const std::vector<std::string> include = ReadStrings(fields, "include", fields.Take("include"));
  if (top > 0 || std::ranges::count(include, "message.output_text.logprobs") > 0) {
    sampling.logprobs = top;
  }
  fields.Object("text", fields.Take("text"), [&](Fields& text) {
    text.Object("format", text.Take("format"),
                [&](Fields& format) { ReadFormat(format, sampling.constraint); });
    text.Unsupported("verbosity", {R"("medium")"});
  });
}

void RefuseState(Fields& fields) {
  for (const char* name : {"previous_response_id", "conversation", "prompt"}) {
    if (fields.Take(name) != nullptr) {
      fields.Fail(
          name, "is not supported, since nothing is stored; send the whole conversation as input");
    }
  }
  fields.Unsupported("background", {"false"});
  fields.Unsupported("truncation", {R"("disabled")"});
  fields.Unsupported("context_management");
  fields.Refuse("moderation");
}

std::string Settings(Fields& fields) {
  const auto given = [&](const char* name, const char* fallback) {
    const JsonNode* value = fields.Take(name);
    return JsonMember(name, value != nullptr ? OnOneLine(value->Dump()) : fallback);
  };
  return JsonObject({given("instructions", "null"),
                     given("max_output_tokens", "null"),
                     given("metadata", "{}"),
                     given("parallel_tool_calls", "true"),
                     given("prompt_cache_key", "null"),
                     given("temperature", "1.0"),
                     given("text", R"({"format":{"type":"text"}})"),
                     given("tool_choice", R"("auto")"),
                     given("tools", "[]"),
                     given("top_p", "1.0"),
                     {"previous_response_id", "null"},
                     {"store", JsonBool(false)},
                     {"truncation", JsonString("disabled")}});
}

}  // namespace

absl::StatusOr<ResponseBody> ReadResponseBody(std::string_view json) {
  ResponseBody body;
  RETURN_IF_ERROR(ReadJsonBody(json, [&](Fields& fields) {
    Request& request = body.request;
    CacheOptions cache;
    RefuseState(fields);
    request.model = fields.Get<std::string>("model").value_or("");
    request.prompts.emplace_back(Input(cache).Read(fields));
    ReadTools(fields, request);
    ReadSampling(fields, request.sampling);
    fields.Object("reasoning", fields.Take("reasoning"), [&](Fields& reasoning) {
      ReadThinking(reasoning, "effort", R"("none")", request);
      reasoning.Ignore({"summary", "generate_summary"});
    });
    request.cache_salt = fields.Get<std::string>("cache_salt").value_or("");
    request.stream = fields.Get<bool>("stream").value_or(false);
    fields.Object("stream_options", fields.Take("stream_options"), [](Fields& options) {
      options.Ignore({"include_obfuscation", "include_usage"});
    });
    // max_tool_calls counts only OpenAI's built-in tools.
    fields.Ignore({"store", "user", "safety_identifier", "service_tier", "max_tool_calls"});
    cache.Finish(fields, request);
    body.settings = Settings(fields);
  }));
  return body;
}

}  // namespace pando::router::responses
