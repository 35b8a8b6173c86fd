#include "text/chat.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "text/chat_input.h"
#include "text/chat_media.h"
#include "text/jinja/template.h"
#include "text/traced_string.h"
#include "text/unicode.h"

namespace pando {
namespace {

using jinja::Value;

constexpr std::string_view kPlainTemplate = R"(
{{- start_tokens }}
{%- for message in messages %}
{{ message.role | capitalize }}: {{ message.content | trim }}
{% endfor %}
{% if add_generation_prompt %}Assistant:{% endif %})";

absl::StatusOr<TracedString> CutAtOpenEnd(const TracedString& text) {
  const std::span<const TracedString::Run> runs = text.runs();
  for (size_t i = runs.size(); i-- > 0;) {
    if (runs[i].origin != kOpenEndOrigin) continue;
    const size_t begin = i == 0 ? 0 : runs[i - 1].end;
    const bool trimmed = !text.text().substr(begin).starts_with(kOpenEnd);
    return text.Slice(0, trimmed ? SkipBackward(text.text(), begin, IsPythonSpace) : begin);
  }
  return absl::InvalidArgumentError(
      "the final message cannot be continued, since the chat template leaves it out");
}

std::vector<Span> ToSpans(const TracedString& text, const Origins& origins) {
  std::vector<Span> spans;
  size_t begin = 0;
  for (const auto [end, origin] : text.runs()) {
    if (origin != kOpenEndOrigin) {
      spans.emplace_back(origins[origin]).text = text.text().substr(begin, end - begin);
    }
    begin = end;
  }
  return spans;
}

}  // namespace

struct ChatTemplate::Compiled {
  absl::StatusOr<std::vector<Span>> Render(std::span<const ChatMessage> messages,
                                           const ChatOptions& options, CallFormat format) const {
    ASSIGN_OR_RETURN(ChatInput input,
                     ToChatInput(messages, options, format, form, takes_system_message));
    for (const auto& [name, value] : constants) {
      if (jinja::FindIn(input.variables, name) == nullptr)
        input.variables.emplace_back(name, value);
    }
    ASSIGN_OR_RETURN(TracedString text, program.Render(input.variables));
    if (options.continue_final_message) {
      ASSIGN_OR_RETURN(text, CutAtOpenEnd(text));
    }
    return ToSpans(text, input.origins);
  }

  // What it writes for a sample, when it is given tools as they are. Empty if it fails.
  std::string Try(const std::vector<ChatMessage>& messages, const ChatOptions& options = {}) const {
    std::string text;
    if (const auto spans = Render(messages, options, CallFormat::kQwen); spans.ok()) {
      for (const Span& span : *spans) text += span.text;
    }
    return text;
  }

  // A template that takes only strings fails on a list of parts, or prints the list.
  void FindWhetherItTakesParts() {
    form.parts = true;
    const std::string text = Try({{"user", "The probe speaks"}});
    form.parts = absl::StrContains(text, "The probe speaks") &&
                 !absl::StrContains(text, "'type'") && !absl::StrContains(text, "\"type\"");
  }

  // By how it writes a call, which is how the model was taught to.
  CallFormat FindCallFormat() const {
    const Tool tool = {"probe", "The probe's purpose",
                       R"({"type": "object", "properties": {"a": {"type": "integer",
                           "description": "A number"}}, "required": ["a"]})"};
    const std::string text =
        Try({{"user", "Call it"},
             {.role = "assistant", .tool_calls = {{"abcdefghi", "probe", R"({"a": 1})"}}},
             {.role = "tool", .content = "Done", .tool_call_id = "abcdefghi"}},
            {.tools = {tool}});
    const auto has = [&](std::string_view part) { return absl::StrContains(text, part); };
    if (!has(*tool.description)) return CallFormat::kPlain;
    if (has("<tool_call>\n{\"name\": \"probe\", \"arguments\": {")) return CallFormat::kQwen;
    if (has("<|end_header_id|>\n\n{\"name\": \"probe\", \"parameters\": {")) {
      return CallFormat::kLlama;
    }
    if (has("[TOOL_CALLS]probe") && has("[ARGS]{")) return CallFormat::kMistralArgs;
    if (has("[TOOL_CALLS]") && has(R"([{"name": "probe", "arguments": {)")) {
      return CallFormat::kMistralList;
    }
    return CallFormat::kPlain;
  }

  jinja::Template program;
  jinja::Record constants;
  ContentForm form;
  bool takes_system_message = true;
};

ChatTemplate::ChatTemplate(const TextFiles& files, std::shared_ptr<const Tokenizer> tokenizer)
    : tokenizer_(std::move(tokenizer)), placeholders_(files.placeholders) {
  jinja::Record constants = {{"documents", Value(nullptr)}};
  for (const auto& [name, text] : tokenizer_->named_tokens()) {
    constants.emplace_back(name, TracedString(text));
  }
  ContentForm form;
  if (placeholders_.image) {
    form.image = tokenizer_->TokenBytes(*placeholders_.image);
    constants.emplace_back("image_token", TracedString(form.image));
  }
  if (placeholders_.video) {
    form.video = tokenizer_->TokenBytes(*placeholders_.video);
    constants.emplace_back("video_token", TracedString(form.video));
  }
  std::string_view source = files.chat_template;
  if (source.empty()) {
    source = kPlainTemplate;
    constants.emplace_back("start_tokens",
                           TracedString(tokenizer_->Decode(tokenizer_->start_tokens())));
    stop_strings_ = {"\nUser:", "\nAssistant:", "\nSystem:"};
  }
  absl::StatusOr<jinja::Template> program = jinja::Template::Parse(source);
  if (program.ok()) {
    Compiled compiled = {*std::move(program), std::move(constants), std::move(form)};
    if (placeholders_.image) compiled.FindWhetherItTakesParts();
    compiled.takes_system_message = absl::StrContains(
        compiled.Try({{"system", "The probe's rule"}, {"user", "Hello"}}), "probe's rule");
    call_format_ = compiled.FindCallFormat();
    compiled_ = std::make_shared<Compiled>(std::move(compiled));
  } else {
    status_ = absl::FailedPreconditionError(
        absl::StrCat("the model's chat template cannot be used (", program.status().message(),
                     "); send a raw prompt, or serve the model with --chat-template"));
  }
}

absl::StatusOr<RenderedChat> ChatTemplate::Render(std::span<const ChatMessage> messages,
                                                  const ChatOptions& options,
                                                  const TokenMemo* memo) const {
  RETURN_IF_ERROR(status_);
  if (messages.empty()) return absl::InvalidArgumentError("messages must not be empty");

  RenderedChat chat;
  ASSIGN_OR_RETURN(chat.spans, compiled_->Render(messages, options, call_format_));
  ASSIGN_OR_RETURN(chat.tokens, Encode(chat.spans, memo));
  if (placeholders_.image) {
    ASSIGN_OR_RETURN(chat.media, MatchMedia(messages, chat, placeholders_));
  }
  return chat;
}

absl::StatusOr<std::vector<int32_t>> ChatTemplate::Encode(std::span<Span> spans,
                                                          const TokenMemo* memo) const {
  ASSIGN_OR_RETURN(std::vector<int32_t> tokens, tokenizer_->EncodeSpans(spans, memo));
  const std::span<const int32_t> start = tokenizer_->start_tokens();
  if (!placeholders_.image || std::ranges::mismatch(start, tokens).in1 == start.end())
    return tokens;
  tokens.insert(tokens.begin(), start.begin(), start.end());
  for (Span& span : spans) {
    span.token_begin += static_cast<int>(start.size());
    span.token_end += static_cast<int>(start.size());
  }
  return tokens;
}

}  // namespace pando
