#include "text/turns.h"

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "text/json_node.h"

namespace pando {
namespace {

constexpr std::string_view kBeforeTools =
    "You can call the tools below. Each line has a tool's name, what it does and the JSON Schema "
    "of its arguments.\n";
constexpr std::string_view kAfterTools = R"(
Write each call like this:
<tool_call>
{"name": "the tool's name", "arguments": {...}}
</tool_call>
Its result comes back in <tool_response> tags. If you need no tool, just answer.)";

void AppendCall(const ToolCall& call, int origin, TracedString& text) {
  const absl::StatusOr<JsonNode> arguments = JsonNode::Parse(call.arguments);
  text.Append(text.empty() ? "<tool_call>\n{\"name\": " : "\n<tool_call>\n{\"name\": ");
  text.Append(QuoteJson(call.name), origin);
  text.Append(", \"arguments\": ");
  text.Append(arguments.ok() ? arguments->Dump(/*spaced=*/true) : call.arguments, origin);
  text.Append(call.arguments.empty() ? "{}}\n</tool_call>" : "}\n</tool_call>");
}

// `text` is the content of `message`, which is number `index`.
TracedString WithMedia(const TracedString& text, const ChatMessage& message, int index,
                       const ContentForm& form, Origins& origins) {
  TracedString content;
  size_t done = 0;
  // Some templates write only the first part of any message but a user's.
  const bool keeps_apart = form.parts && message.role == "user";
  auto next_break = keeps_apart ? message.breaks.begin() : message.breaks.end();
  const auto append_up_to = [&](size_t end) {
    for (; next_break != message.breaks.end() && *next_break < end; ++next_break) {
      if (*next_break <= done) continue;
      content.Append(text, std::exchange(done, *next_break), *next_break);
      content.Append(" ", kBreakOrigin);
    }
    content.Append(text, std::exchange(done, end), end);
  };
  for (int i = 0; i < std::ssize(message.media); ++i) {
    const auto& [offset, media] = message.media[i];
    append_up_to(offset);
    content.Append((media.kind == Media::Kind::kImage ? form.image : form.video) + "\n",
                   origins.Add({.message = index, .media = i}));
  }
  append_up_to(text.size());
  return content;
}

}  // namespace

std::vector<Turn> ToTurns(std::span<const ChatMessage> messages, const ChatOptions& options,
                          const ContentForm& form, Origins& origins) {
  std::vector<Turn> turns;
  auto cut = options.cuts.begin();
  for (int i = 0; i < std::ssize(messages); ++i) {
    const ChatMessage& message = messages[i];
    Turn& turn = turns.emplace_back(Turn{.role = message.role,
                                         .origin = origins.Add({.message = i}),
                                         .name = message.name ? &*message.name : nullptr,
                                         .calls = message.tool_calls,
                                         .call_id = message.tool_call_id});
    Span part = {.message = i, .by_model = message.role == "assistant", .part = 0};
    const auto append_up_to = [&](size_t end) {
      const size_t done = turn.content.size();
      turn.content.Append(std::string_view(message.content).substr(done, end - done),
                          origins.Add(part));
      ++part.part;
    };
    for (; cut != options.cuts.end() && cut->first == i; ++cut) append_up_to(cut->second);
    append_up_to(message.content.size());
    if (form.parts || !message.media.empty()) {
      turn.content = WithMedia(turn.content, message, i, form, origins);
    }
  }
  return turns;
}

std::vector<Turn> SeparateCalls(std::vector<Turn> turns) {
  std::vector<Turn> separate;
  std::vector<bool> moved(turns.size());
  for (size_t i = 0; i < turns.size(); ++i) {
    Turn& turn = turns[i];
    if (turn.calls.size() < 2) {
      if (!moved[i]) separate.push_back(std::move(turn));
      continue;
    }
    absl::flat_hash_map<std::string_view, size_t> results;
    for (size_t j = i + 1; j < turns.size() && turns[j].role == "tool"; ++j) {
      results.emplace(turns[j].call_id, j);
    }
    for (const ToolCall& call : turn.calls) {
      separate.push_back({turn.role, std::exchange(turn.content, {}), turn.origin, turn.name,
                          std::span(&call, 1)});
      if (const auto result = results.extract(call.id)) {
        separate.push_back(std::move(turns[result.mapped()]));
        moved[result.mapped()] = true;
      }
    }
  }
  return separate;
}

std::vector<Turn> SpellOutCalls(std::vector<Turn> turns) {
  std::vector<Turn> plain;
  bool after_result = false;
  for (Turn& turn : turns) {
    for (const ToolCall& call : std::exchange(turn.calls, {})) {
      AppendCall(call, turn.origin, turn.content);
    }
    const bool is_result = turn.role == "tool";
    if (is_result) {
      TracedString result("<tool_response>\n");
      result.Append(turn.content);
      result.Append("\n</tool_response>");
      turn = {.role = "user", .content = std::move(result)};
    }
    // Many templates insist that the user and the assistant take turns.
    if (turn.role == "user" && after_result) {
      plain.back().content.Append("\n");
      plain.back().content.Append(turn.content);
    } else {
      plain.push_back(std::move(turn));
    }
    after_result = is_result;
  }
  return plain;
}

void DescribeTools(std::span<const TracedString> tools, bool takes_system_message,
                   std::vector<Turn>& turns) {
  TracedString text(kBeforeTools);
  for (const TracedString& tool : tools) {
    text.Append(tool);
    text.Append("\n");
  }
  text.Append(kAfterTools);
  const auto absorb = [&](std::string_view role) {
    if (turns.empty() || turns[0].role != role) return;
    if (!turns[0].content.empty()) text.Append("\n\n");
    text.Append(turns[0].content);
    turns.erase(turns.begin());
  };
  absorb("system");
  if (!takes_system_message) absorb("user");
  turns.insert(turns.begin(), Turn{takes_system_message ? "system" : "user", std::move(text)});
}

}  // namespace pando
