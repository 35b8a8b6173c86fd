#include "router/api/openai/conversation.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "router/api/json/media_fields.h"
#include "router/api/json/request_fields.h"

namespace pando::router {
namespace {

using After = Breakpoint::After;
using Mode = ToolChoice::Mode;

// The older `function_call` and the role "function" have no ids.
constexpr char kFunctionCallId[] = "function0";

void ReadMark(Fields& fields, Breakpoint place, Request& request) {
  if (const std::optional<int> seconds = ReadCacheControl(fields)) {
    place.seconds = *seconds;
    request.breakpoints.push_back(place);
  }
}

// Reads {"type": "function", "function": {...}}.
void ReadFunction(Fields& wrapper, Fields::Reader read) {
  wrapper.OneOf("type", wrapper.Take("type"), {"function"});
  wrapper.Object("function", wrapper.Require("function"), read);
}

void ReadCalls(Fields& fields, Breakpoint place, ChatMessage& message, Request& request) {
  std::string id;
  const auto read = [&](Fields& function) {
    message.tool_calls.push_back(
        {id, function.Need<std::string>("name"), function.Need<std::string>("arguments")});
    function.Ignore({"parsed_arguments"});
  };
  fields.Each("tool_calls", fields.Take("tool_calls"), [&](Fields& call) {
    id = call.Need<std::string>("id");
    ReadFunction(call, read);
    ReadMark(call, place, request);
    call.Ignore({"index"});
  });
  id = kFunctionCallId;
  fields.Object("function_call", fields.Take("function_call"), read);
}

void ReadPart(Fields& part, ChatMessage& message) {
  const auto type =
      part.OneOf("type", part.Require("type"), {"text", "refusal", "image_url", "video_url"});
  if (type == "image_url" || type == "video_url") {
    const bool is_clip = type == "video_url";
    const char* name = is_clip ? "video_url" : "image_url";
    const Media::Kind kind = is_clip ? Media::Kind::kVideo : Media::Kind::kImage;
    AppendMedia(ReadMedia(part, name, part.Require(name), kind), message);
  } else {
    AppendText(part.Need<std::string>(type == "refusal" ? "refusal" : "text"), message);
  }
}

ChatMessage ReadMessage(Fields& fields, int index, CacheOptions& cache, Request& request) {
  const Breakpoint end = {After::kMessage, index};
  ChatMessage message = {.role = fields.Need<std::string>("role"),
                         .name = fields.Get<std::string>("name"),
                         .tool_call_id = fields.Get<std::string>("tool_call_id").value_or("")};
  if (message.role == "developer") message.role = "system";
  if (message.role == "function") {
    message.role = "tool";
    message.tool_call_id = kFunctionCallId;
  }
  ReadCalls(fields, end, message, request);

  const bool may_be_absent = message.role == "assistant" || message.tool_call_id == kFunctionCallId;
  const JsonNode* content = may_be_absent ? fields.Take("content") : fields.Require("content");
  if (content != nullptr && content->is_string()) {
    message.content = content->text();
  } else if (content != nullptr && !content->is_array()) {
    fields.Fail("content", "must be a string or a list of parts");
  } else {
    fields.Each("content", content, [&](Fields& part) {
      ReadPart(part, message);
      const Breakpoint place = AfterParts(message, index);
      ReadMark(part, place, request);
      cache.ReadPart(part, place);
    });
  }
  message.content += fields.Get<std::string>("refusal").value_or("");
  ReadMark(fields, end, request);
  fields.Unsupported("audio");
  // The `openai` package adds these to the answers that it returns.
  fields.Ignore({"annotations", "parsed"});
  return message;
}

void ReadTools(Fields& fields, Request& request) {
  std::vector<Tool>& tools = request.prompt_options.chat.tools;
  const auto read = [&](Fields& function) { tools.push_back(ReadTool(function, "parameters")); };
  fields.Each("tools", fields.Take("tools"), [&](Fields& tool) {
    const Breakpoint end = {After::kTool, static_cast<int>(tools.size())};
    ReadFunction(tool, read);
    ReadMark(tool, end, request);
  });
  const JsonNode* functions = fields.Take("functions");
  if (functions != nullptr && !functions->items().empty() && !tools.empty()) {
    fields.Fail("functions", "cannot go with tools");
  }
  fields.Each("functions", functions, read);
}

Mode ToMode(const std::optional<std::string>& mode) {
  if (mode == "none") return Mode::kNone;
  return mode == "required" ? Mode::kRequired : Mode::kAuto;
}

std::string ReadName(Fields& function) {
  std::string name = function.Need<std::string>("name");
  if (name.empty()) function.Fail("name", "is empty");
  return name;
}

void ReadAllowedTools(Fields& allowed, ToolChoice& choice) {
  choice.mode = ToMode(allowed.OneOf("mode", allowed.Require("mode"), {"auto", "required"}));
  allowed.Each("tools", allowed.Require("tools"), [&](Fields& tool) {
    ReadFunction(tool, [&](Fields& function) {
      choice.allowed.push_back(ReadName(function));
      function.Ignore({"description", "parameters", "strict"});
    });
  });
  if (choice.allowed.empty()) allowed.Fail("tools", "is empty");
}

}  // namespace

void ReadConversation(Fields& fields, const JsonNode* messages, CacheOptions& cache,
                      Request& request) {
  if (messages == nullptr) return;
  ReadTools(fields, request);
  std::vector<ChatMessage> chat;
  fields.Each("messages", messages, [&](Fields& message) {
    chat.push_back(ReadMessage(message, static_cast<int>(chat.size()), cache, request));
  });
  request.prompts.emplace_back(std::move(chat));

  ChatOptions& options = request.prompt_options.chat;
  options.add_generation_prompt = fields.Get<bool>("add_generation_prompt").value_or(true);
  options.continue_final_message = fields.Get<bool>("continue_final_message").value_or(false);
  if (const JsonNode* variables = fields.Take("chat_template_kwargs")) {
    if (!variables->is_object()) fields.Fail("chat_template_kwargs", "must be a JSON object");
    options.variables = variables->Dump();
  }
}

void ReadToolChoice(Fields& fields, ToolChoice& choice) {
  const auto read_name = [&](Fields& function) { choice.name = ReadName(function); };
  const auto read_object = [&](Fields& object) {
    if (object.OneOf("type", object.Require("type"), {"function", "allowed_tools"}) == "function") {
      return object.Object("function", object.Require("function"), read_name);
    }
    object.Object("allowed_tools", object.Require("allowed_tools"),
                  [&](Fields& allowed) { ReadAllowedTools(allowed, choice); });
  };
  const auto read = [&](std::string_view name, Fields::Reader reader) {
    const JsonNode* value = fields.Take(name);
    if (value == nullptr || value->is_object()) return fields.Object(name, value, reader);
    choice.mode = ToMode(fields.OneOf(name, value, {"none", "auto", "required"}));
  };
  read("function_call", read_name);
  read("tool_choice", read_object);
  choice.parallel = fields.Get<bool>("parallel_tool_calls").value_or(true);
}

}  // namespace pando::router
