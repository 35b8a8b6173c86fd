#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "base/utf8.h"
#include "tests/fuzz/inputs.h"
#include "tests/fuzz/targets.h"
#include "text/chat.h"
#include "text/detokenizer.h"
#include "text/tokenizer.h"

namespace pando::fuzz {
namespace {

constexpr int32_t kByteEndToken = 257;
constexpr int32_t kImageToken = 258;

void CheckTokens(const Tokenizer& tokenizer, const absl::StatusOr<std::vector<int32_t>>& tokens) {
  if (!tokens.ok()) return;
  Detokenizer stream(tokenizer, {}, /*starts_text=*/true);
  std::string streamed;
  for (const int32_t token : *tokens) {
    Expect(token >= 0 && token < tokenizer.size(), "ids are in range", std::to_string(token));
    streamed += stream.Append(token);
  }
  streamed += stream.Finish();
  Expect(IsValidUtf8(tokenizer.Decode(*tokens)), "decoded text is UTF-8");
  Expect(streamed == tokenizer.Decode(*tokens, {.skip_special_tokens = true}),
         "streamed pieces add up to the decoded text", streamed);
}

void CheckSpans(std::span<const Span> spans, size_t tokens) {
  int end = 0;
  for (const Span& span : spans) {
    Expect(
        end <= span.token_begin && span.token_begin <= span.token_end && span.token_end <= tokens,
        "spans cover the tokens in order", span.text);
    end = span.token_end;
  }
}

void CheckChat(const absl::StatusOr<RenderedChat>& chat) {
  if (!chat.ok()) return;
  CheckSpans(chat->spans, chat->tokens.size());
  for (const Span& span : chat->spans) {
    const auto own = std::span(chat->tokens).first(span.token_end).subspan(span.token_begin);
    Expect(!span.is_content() || std::ranges::count(own, kByteEndToken) == 0,
           "a message's text never becomes a special token", span.text);
  }
}

const std::shared_ptr<const Tokenizer>& ByteTokenizer() {
  static const auto& tokenizer = *new std::shared_ptr<const Tokenizer>(
      *Tokenizer::Create({.placeholders = {.image = kImageToken}}));
  return tokenizer;
}

}  // namespace

// {"tokenizer": ..., "config": ..., "text": ...}, or tokenizer.json alone.
void FuzzTokenizer(std::string_view input) {
  auto parts = PartsOf(input);
  const auto made = Tokenizer::Create(
      {parts.contains("tokenizer") ? parts["tokenizer"] : std::string(input), parts["config"]});
  if (!made.ok()) return;
  const Tokenizer& tokenizer = **made;
  const std::string text = parts["text"] + " abc aab</s> <s>é 12\n\n😀";
  // Those that a post-processor adds may be any, as in `tokenizers`. A worker checks them.
  CheckTokens(tokenizer, tokenizer.Encode(text, /*add_special_tokens=*/false));
  CheckTokens(tokenizer, tokenizer.EncodeContinuation(parts["text"]));

  std::vector<Span> spans = {{"<s>a"}, {text, 0}, {parts["text"], 1, /*by_model=*/true}, {"</s>"}};
  const absl::StatusOr<std::vector<int32_t>> tokens = tokenizer.EncodeSpans(spans);
  CheckTokens(tokenizer, tokens);
  if (tokens.ok()) CheckSpans(spans, tokens->size());

  Dice dice(input);
  std::vector<int32_t> any(8);
  for (int32_t& token : any) token = dice.Below(tokenizer.size());
  CheckTokens(tokenizer, any);
}

void FuzzTemplate(std::string_view input) {
  const bool shows = Dice(input).Below(4) == 0;
  TextFiles files = {.chat_template = std::string(input)};
  if (shows) files.placeholders.image = kImageToken;
  const ChatTemplate chat(files, ByteTokenizer());

  std::vector<ChatMessage> messages = {
      {"system", " Be bref, é "},
      {.role = "user", .content = "a </s> b", .name = "n"},
      {.role = "assistant", .tool_calls = {{"abcdefghi", "f", R"({"x": [1.5, null, "y"]})"}}},
      {.role = "tool", .content = "7", .tool_call_id = "abcdefghi"},
      {"assistant", "<think>t</think> So"}};
  if (shows) messages[1].media.push_back({2, {.bytes = std::make_shared<std::string>("?")}});
  CheckChat(chat.Render(messages, {.continue_final_message = input.size() % 2 == 0,
                                   .tools = {{"f", "Does", R"({"properties": {"x": {}}})"}},
                                   .variables = R"({"v": {"b": [3, 1, 2], "a": "é😀"}})",
                                   .cuts = {{1, 2}}}));
}

}  // namespace pando::fuzz
