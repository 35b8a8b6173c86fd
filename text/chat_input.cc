#include "text/chat_input.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/prefix_hash.h"
#include "base/status_macros.h"
#include "base/utf8.h"
#include "text/call_id.h"
#include "text/jinja/print.h"
#include "text/json_node.h"

namespace pando {
namespace {

using jinja::Collection;
using jinja::Record;
using jinja::ToDict;
using jinja::Value;

// Some templates build a special token from a role, as in '<|' + role + '|>'. So these count as
// the template's own words, and any other role as content.
constexpr std::array<std::string_view, 7> kKnownRoles = {
    "system", "developer", "user", "assistant", "tool", "function", "ipython"};

// A template finds a variable by looking through all of them.
constexpr size_t kMaxVariables = 64;

bool IsText(const ChatMessage& message) {
  const auto is_text = [](const ToolCall& call) {
    return IsValidUtf8(call.id) && IsValidUtf8(call.name) && IsValidUtf8(call.arguments);
  };
  return IsValidUtf8(message.role) && IsValidUtf8(message.content) &&
         IsValidUtf8(message.name.value_or("")) && IsValidUtf8(message.tool_call_id) &&
         std::ranges::all_of(message.tool_calls, is_text);
}

absl::Status CheckOffsets(const ChatMessage& message, size_t index) {
  const std::string_view content = message.content;
  size_t earliest = 0;
  for (size_t i = 0; i < message.media.size(); ++i) {
    const size_t offset = message.media[i].offset;
    const char* problem = nullptr;
    if (offset < earliest) problem = "is before that of the one before it";
    if (offset > content.size()) problem = "is past the end of the content";
    if (offset < content.size() && !StartsCharacter(content[offset])) {
      problem = "is inside a character; it counts bytes of UTF-8";
    }
    if (problem != nullptr) {
      return absl::InvalidArgumentError(
          absl::StrCat("messages[", index, "].media[", i, "].offset ", problem));
    }
    earliest = offset;
  }
  return absl::OkStatus();
}

// As Python's json.loads reads it.
Value ToValue(const JsonNode& json, int origin) {
  if (json.is_null()) return nullptr;
  if (json.is_boolean()) return json.text() == "true";
  if (json.is_string()) return TracedString(json.text(), origin);
  if (json.is_number()) {
    if (int64_t integer = 0; absl::SimpleAtoi(json.text(), &integer)) return integer;
    return json.number().value_or(0);
  }
  Collection collection(json.is_array() ? Value::Kind::kList : Value::Kind::kDict);
  for (const JsonNode& item : json.items()) collection.Add(ToValue(item, origin));
  absl::flat_hash_map<std::string_view, const JsonNode*> latest;
  for (const auto& [name, value] : json.members()) latest[name] = &value;
  for (const JsonNode::Member& member : json.members()) {
    if (const auto entry = latest.extract(member.name)) {
      collection.SetNew(TracedString(member.name, origin), ToValue(*entry.mapped(), origin));
    }
  }
  return collection;
}

absl::StatusOr<Value> ToFunction(const Tool& tool, int origin) {
  Record function = {{"name", TracedString(ToValidUtf8(tool.name), origin)}};
  if (tool.description) {
    function.emplace_back("description", TracedString(ToValidUtf8(*tool.description), origin));
  }
  if (!tool.parameters.empty()) {
    ASSIGN_OR_RETURN(const JsonNode parameters, JsonNode::Parse(tool.parameters));
    function.emplace_back("parameters", ToValue(parameters, origin));
  }
  return ToDict(function);
}

TracedString ToCallId(std::string_view id, int origin, CallFormat format) {
  const bool fits = (format != CallFormat::kMistralList && format != CallFormat::kMistralArgs) ||
                    (id.size() == kCallIdLength && std::ranges::all_of(id, absl::ascii_isalnum));
  return TracedString(fits ? std::string(id) : SpellCallId(StableHash(id)), origin);
}

Value ToCall(const ToolCall& call, int origin, CallFormat format) {
  // A call that was cut short is part of a conversation too.
  const auto json = JsonNode::Parse(call.arguments.empty() ? "{}" : call.arguments);
  const Value arguments = json.ok() ? ToValue(*json, origin) : TracedString(call.arguments, origin);
  return ToDict({{"id", ToCallId(call.id, origin, format)},
                 {"type", TracedString("function")},
                 {"function",
                  ToDict({{"name", TracedString(call.name, origin)}, {"arguments", arguments}})}});
}

// Content as transformers' processors give it to a template.
Value ToParts(const TracedString& content, std::span<const ChatMessage> messages,
              const Origins& origins) {
  Collection parts;
  size_t text_begin = 0;
  const auto add_text = [&](size_t end) {
    parts.Add(ToDict({{"type", TracedString("text")}, {"text", content.Slice(text_begin, end)}}));
  };
  size_t begin = 0;
  for (const auto [end, origin] : content.runs()) {
    const Span source = origins[origin];
    if (source.media >= 0 || origin == kBreakOrigin) {
      if (begin > text_begin) add_text(begin);
      text_begin = end;
    }
    if (source.media >= 0) {
      const Media::Kind kind = messages[source.message].media[source.media].media.kind;
      Collection part(Value::Kind::kDict);
      part.SetNew(TracedString("type"),
                  TracedString(kind == Media::Kind::kImage ? "image" : "video"));
      part.set_origin(origin);
      parts.Add(std::move(part));
    }
    begin = end;
  }
  if (content.size() > text_begin || content.empty()) add_text(content.size());
  return parts;
}

Value ToMessage(const Turn& turn, Value content, CallFormat format) {
  const bool known_role = std::ranges::count(kKnownRoles, turn.role) > 0;
  Record record;
  record.emplace_back("role", TracedString(turn.role, known_role ? Span::kTemplate : turn.origin));
  record.emplace_back("content", std::move(content));
  if (turn.name != nullptr) record.emplace_back("name", TracedString(*turn.name, turn.origin));
  if (!turn.calls.empty()) {
    Collection calls;
    for (const ToolCall& call : turn.calls) calls.Add(ToCall(call, turn.origin, format));
    record.emplace_back("tool_calls", std::move(calls));
  }
  if (!turn.call_id.empty()) {
    record.emplace_back("tool_call_id", ToCallId(turn.call_id, turn.origin, format));
  }
  return ToDict(record);
}

absl::Status AddVariables(std::string_view text, ChatInput& input) {
  ASSIGN_OR_RETURN(const JsonNode json, JsonNode::Parse(text));
  if (json.members().size() > kMaxVariables) {
    return absl::InvalidArgumentError(
        absl::StrCat("a chat template takes at most ", kMaxVariables, " further variables"));
  }
  const int origin = input.origins.Add({.message = Span::kOption});
  for (const auto& [name, value] : json.members()) {
    if (jinja::FindIn(input.variables, name) != nullptr || name.ends_with("_token")) {
      return absl::InvalidArgumentError(
          absl::StrCat("the chat template's variable ", name.substr(0, 64), " cannot be set"));
    }
    input.variables.emplace_back(name, ToValue(value, origin));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ChatInput> ToChatInput(std::span<const ChatMessage> messages,
                                      const ChatOptions& options, CallFormat format,
                                      const ContentForm& form, bool takes_system_message) try {
  bool uses_tools = !options.tools.empty();
  for (size_t i = 0; i < messages.size(); ++i) {
    if (!IsText(messages[i])) {
      return absl::InvalidArgumentError(absl::StrCat("messages[", i, "] is not valid UTF-8"));
    }
    RETURN_IF_ERROR(CheckOffsets(messages[i], i));
    uses_tools |= !messages[i].tool_calls.empty() || !messages[i].tool_call_id.empty();
  }
  ChatInput input;
  std::vector<Turn> turns = ToTurns(messages, options, form, input.origins);
  if (options.continue_final_message) turns.back().content.Append(kOpenEnd, kOpenEndOrigin);
  if (format == CallFormat::kLlama) turns = SeparateCalls(std::move(turns));
  if (format == CallFormat::kPlain && uses_tools) turns = SpellOutCalls(std::move(turns));

  Collection tools;
  std::vector<TracedString> lines;
  for (int i = 0; i < std::ssize(options.tools); ++i) {
    const int origin = input.origins.Add({.message = Span::kOption, .tool = i});
    ASSIGN_OR_RETURN(const Value function, ToFunction(options.tools[i], origin));
    if (format == CallFormat::kPlain) {
      lines.emplace_back(jinja::ToJson(function, {}).text(), origin);
    } else {
      tools.Add(ToDict({{"type", TracedString("function")}, {"function", function}}));
    }
  }
  if (!lines.empty()) DescribeTools(lines, takes_system_message, turns);

  Collection list;
  for (Turn& turn : turns) {
    Value content =
        form.parts ? ToParts(turn.content, messages, input.origins) : std::move(turn.content);
    list.Add(ToMessage(turn, std::move(content), format));
  }
  input.variables = {
      {"messages", std::move(list)},
      {"tools", tools.items().empty() ? Value(nullptr) : Value(tools)},
      {"add_generation_prompt", options.add_generation_prompt && !options.continue_final_message}};
  if (!options.variables.empty()) RETURN_IF_ERROR(AddVariables(options.variables, input));
  if (!options.thinking && jinja::FindIn(input.variables, "enable_thinking") == nullptr) {
    input.variables.emplace_back("enable_thinking", false);
  }
  return input;
} catch (const jinja::Error& error) {
  return absl::InvalidArgumentError(absl::StrCat("messages and tools: ", error.what()));
}

}  // namespace pando
