#include "router/api/anthropic/requests.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/status_macros.h"
#include "router/api/json/fields.h"
#include "router/api/json/media_fields.h"
#include "router/api/json/request_fields.h"

namespace pando::router::anthropic {
namespace {

using After = Breakpoint::After;

// Turns blocks into the messages that chat templates take, and notes their breakpoints.
class Conversation {
 public:
  explicit Conversation(Request& request) : request_(request) {}

  void Read(Fields& fields) {
    if (const JsonNode* system = fields.Take("system")) {
      ReadContent(fields, "system", system, "system");
      if (!messages_.empty() && messages_[0].content.empty()) DropLast();
    }
    const JsonNode* list = fields.Require("messages");
    fields.Each("messages", list, [&](Fields& message) {
      const auto role =
          message.OneOf("role", message.Require("role"), {"user", "assistant", "system"});
      ReadContent(message, "content", message.Require("content"), role.value_or(""));
    });
    if (list != nullptr && list->items().empty()) fields.Fail("messages", "is empty");
    if (!messages_.empty() && messages_.back().role == "assistant") ReadPrefill(fields);
    request_.prompts.emplace_back(std::move(messages_));
  }

 private:
  void ReadContent(Fields& fields, std::string_view name, const JsonNode* content,
                   const std::string& role) {
    if (content == nullptr) return;
    new_message_ = true;
    if (content->is_string()) return AddText(role, content->text());
    if (!content->is_array()) fields.Fail(name, "must be a string or a list of blocks");
    // Without this turn, an assistant's turn before it would become a prefill.
    if (role == "user" && content->items().empty()) AddText(role, "");
    fields.Each(name, content, [&](Fields& block) {
      const JsonNode* given = block.Require("type");
      const auto type = role == "system" ? block.OneOf("type", given, {"text"})
                        : role == "user"
                            ? block.OneOf("type", given, {"text", "image", "tool_result"})
                            : block.OneOf("type", given, {"text", "tool_use"});
      if (type == "text") ReadText(block, role);
      if (type == "image") ReadImage(block, role);
      if (type == "tool_use") ReadToolUse(block);
      if (type == "tool_result") ReadToolResult(block);
    });
  }

  void ReadText(Fields& block, const std::string& role) {
    AddText(role, block.Need<std::string>("text"));
    block.Ignore({"citations", "parsed_output"});  // They come with an answer that is sent back.
    ReadBreakpoint(block, AfterParts(messages_.back(), LastIndex()));
  }

  void ReadImage(Fields& block, const std::string& role) {
    Media media;
    block.Object("source", block.Require("source"), [&](Fields& source) {
      if (source.OneOf("type", source.Require("type"), {"base64", "url"}) == "url") {
        media = ReadMedia(source, "url", source.Require("url"), Media::Kind::kImage);
      } else {
        media = ReadBase64Picture(source, "data");
        source.Get<std::string>("media_type");  // The file itself says what it is.
      }
    });
    block.Unsupported("transformations", {R"({"oversized_image":"downsize"})"});
    AppendMedia(std::move(media), NextPart(role));
    ReadBreakpoint(block, AfterParts(messages_.back(), LastIndex()));
  }

  void ReadToolUse(Fields& block) {
    const JsonNode* input = block.Require("input");
    if (input != nullptr && !input->is_object()) block.Fail("input", "must be a JSON object");
    Turn("assistant")
        .tool_calls.push_back({.id = block.Need<std::string>("id"),
                               .name = block.Need<std::string>("name"),
                               .arguments = input != nullptr ? input->Dump() : ""});
    block.Ignore({"caller"});
    block.Unsupported("toolset_name");
    ReadBreakpoint(block, {After::kMessage, LastIndex()});
  }

  void ReadToolResult(Fields& block) {
    messages_.push_back({.role = "tool",
                         .content = block.Get<bool>("is_error").value_or(false) ? "Error: " : "",
                         .tool_call_id = block.Need<std::string>("tool_use_id")});
    new_message_ = false;
    const JsonNode* content = block.Take("content");
    if (content != nullptr && content->is_string()) {
      AddText("tool", content->text());
    } else {
      block.Each("content", content, [&](Fields& part) {
        const auto type = part.OneOf("type", part.Require("type"), {"text", "image"});
        if (type == "text") ReadText(part, "tool");
        if (type == "image") ReadImage(part, "tool");
      });
    }
    block.Unsupported("toolset_name");
    ReadBreakpoint(block, {After::kMessage, LastIndex()});
  }

  void ReadPrefill(Fields& fields) {
    if (!messages_.back().tool_calls.empty()) {
      fields.Fail("messages", "ends with a tool_use block, which needs a tool_result after it");
    } else if (messages_.back().content.empty()) {
      DropLast();
    } else {
      request_.prompt_options.chat.continue_final_message = true;
    }
  }

  void ReadBreakpoint(Fields& block, Breakpoint place) {
    if (const std::optional<int> seconds = ReadCacheControl(block)) {
      place.seconds = *seconds;
      request_.breakpoints.push_back(place);
    }
  }

  // Messages of one role in a row are one turn.
  ChatMessage& Turn(const std::string& role) {
    if (messages_.empty() || messages_.back().role != role) messages_.push_back({.role = role});
    return messages_.back();
  }

  // The turn to add a block to.
  ChatMessage& NextPart(const std::string& role) {
    ChatMessage& turn = Turn(role);
    if (std::exchange(new_message_, false) && !turn.content.empty()) turn.content += "\n\n";
    return turn;
  }

  void AddText(const std::string& role, std::string_view text) {
    Turn(role);
    if (!text.empty()) AppendText(text, NextPart(role));
  }

  void DropLast() {
    std::erase_if(request_.breakpoints, [&](const Breakpoint& point) {
      return point.after == After::kMessage && point.index == LastIndex();
    });
    messages_.pop_back();
  }

  int LastIndex() const { return static_cast<int>(messages_.size()) - 1; }

  Request& request_;
  std::vector<ChatMessage> messages_;
  bool new_message_ = false;  // The client's current message has added nothing yet.
};

void ReadTools(Fields& fields, Request& request) {
  std::vector<Tool>& tools = request.prompt_options.chat.tools;
  fields.Each("tools", fields.Take("tools"), [&](Fields& tool) {
    tool.OneOf("type", tool.Take("type"), {"custom"});
    tool.Require("input_schema");
    if (const std::optional<int> seconds = ReadCacheControl(tool)) {
      request.breakpoints.push_back(
          {.after = After::kTool, .index = static_cast<int>(tools.size()), .seconds = *seconds});
    }
    tools.push_back(ReadTool(tool, "input_schema"));
    tool.Ignore({"eager_input_streaming"});
    tool.Unsupported("allowed_callers", {R"(["direct"])"});
    tool.Unsupported("defer_loading", {"false"});
    tool.Unsupported("input_examples");
  });
  fields.Object("tool_choice", fields.Take("tool_choice"), [&](Fields& given) {
    ToolChoice& choice = request.tool_choice;
    const auto type = given.OneOf("type", given.Require("type"), {"auto", "any", "tool", "none"});
    if (type == "none") choice.mode = ToolChoice::Mode::kNone;
    if (type == "any" || type == "tool") choice.mode = ToolChoice::Mode::kRequired;
    if (type == "tool") choice.name = given.Need<std::string>("name");
    if (type == "tool" && choice.name.empty()) given.Fail("name", "is empty");
    choice.parallel = !given.Get<bool>("disable_parallel_tool_use").value_or(false);
  });
}

void ReadOutput(Fields& fields, Request& request) {
  const auto read_format = [&](Fields& format) {
    format.OneOf("type", format.Require("type"), {"json_schema"});
    request.sampling.constraint.json_schema =
        ReadSchema(format, "schema", format.Require("schema"));
    if (request.prompt_options.chat.continue_final_message) {
      format.Fail("", "cannot be used with a prefilled answer");
    }
  };
  fields.Object("output_format", fields.Take("output_format"), read_format);  // Its older place.
  fields.Object("output_config", fields.Take("output_config"), [&](Fields& config) {
    config.Object("format", config.Take("format"), read_format);
    config.Unsupported("effort", {R"("high")"});  // The default.
  });
  ReadThinking(fields, "thinking", R"({"type":"disabled"})", request);
}

absl::StatusOr<Request> ReadBody(std::string_view body, bool needs_limit) {
  Request request;
  RETURN_IF_ERROR(ReadJsonBody(body, [&](Fields& fields) {
    Sampling& sampling = request.sampling;
    request.model = fields.Get<std::string>("model").value_or("");
    ReadTools(fields, request);
    Conversation(request).Read(fields);
    if (const std::optional<int> seconds = ReadCacheControl(fields)) {
      request.breakpoints.push_back({.seconds = *seconds});
    }
    ReadOutput(fields, request);
    ReadSampler(fields, sampling);
    sampling.max_tokens =
        needs_limit ? fields.Need<int>("max_tokens") : fields.Get<int>("max_tokens");
    sampling.seed = ReadSeed(fields, "seed");
    sampling.stop = ReadStrings(fields, "stop_sequences", fields.Take("stop_sequences"));
    request.cache_salt = fields.Get<std::string>("cache_salt").value_or("");
    request.stream = fields.Get<bool>("stream").value_or(false);
    for (const char* name : {"container", "mcp_servers", "context_management"}) {
      fields.Unsupported(name);
    }
    fields.Ignore({"metadata", "service_tier", "inference_geo", "user_profile_id", "workspace_id"});
  }));
  return request;
}

}  // namespace

absl::StatusOr<Request> ReadMessagesBody(std::string_view body) {
  return ReadBody(body, /*needs_limit=*/true);
}

absl::StatusOr<Request> ReadCountBody(std::string_view body) {
  return ReadBody(body, /*needs_limit=*/false);
}

}  // namespace pando::router::anthropic
