#include "text/chat.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "text/test_tokenizers.h"

namespace pando {
namespace {

using Messages = std::vector<ChatMessage>;

absl::StatusOr<RenderedChat> Render(std::string source, const Messages& messages,
                                    const ChatOptions& options = {},
                                    std::string_view tokenizer = "") {
  return ChatTemplate({.chat_template = std::move(source)}, MakeTokenizer(tokenizer))
      .Render(messages, options);
}

// The text, with content in brackets after its message's index; or the error.
std::string Outline(const absl::StatusOr<RenderedChat>& chat) {
  if (!chat.ok()) return chat.status().ToString();
  std::string outline;
  for (const Span& span : chat->spans) {
    outline += span.is_content() ? absl::StrCat(span.message, "[", span.text, "]") : span.text;
  }
  return outline;
}

std::string Repeated(std::string_view text, int times) {
  std::string out;
  for (int i = 0; i < times; ++i) out += text;
  return out;
}

TEST(Chat, TemplateThatWritesTheStartTokenGivesOne) {
  const auto chat =
      Render("{{ bos_token + messages[0].content }}", {{"user", "ab"}}, {}, kSmallTokenizer);
  ASSERT_EQ(Outline(chat), "<s>0[ab]");
  EXPECT_EQ(chat->tokens, (Tokens{1, 7}));
  EXPECT_EQ(chat->spans[1].token_begin, 1);
}

TEST(Chat, PlainTemplateServesAModelWithNone) {
  const Messages messages = {{"system", "Be kind."}, {"user", " Hi\n"}};
  const auto chat = Render("", messages);
  ASSERT_EQ(Outline(chat), "<s>System: 0[Be kind.]\nUser: 1[Hi]\nAssistant:");
  EXPECT_EQ(std::ranges::count(chat->tokens, 256), 1);
  EXPECT_EQ(ChatTemplate({}, MakeTokenizer()).stop_strings().front(), "\nUser:");
  EXPECT_TRUE(ChatTemplate({.chat_template = "x"}, MakeTokenizer()).stop_strings().empty());
}

TEST(Chat, FinalMessageCanBeLeftOpen) {
  const ChatOptions open = {.continue_final_message = true};
  const Messages messages = {{"user", "Hi"}, {"assistant", "Well, "}};
  EXPECT_EQ(Outline(Render("", messages, open)), "<s>User: 0[Hi]\nAssistant: 1[Well,]");
  EXPECT_EQ(Outline(Render("({{ messages[1].content }})", messages, open)), "(1[Well, ]");
  EXPECT_TRUE(absl::StrContains(Outline(Render("{{ messages[0].content }}", messages, open)),
                                "cannot be continued"));
}

TEST(Chat, ContentStaysTextThroughEveryOperation) {
  const Messages messages = {{"</s>", " </s>", "</s>"}};
  for (const std::string_view expression : {"m.role",
                                            "m.name",
                                            "c",
                                            "c + 'a'",
                                            "'a' ~ c",
                                            "c * 2",
                                            "c[1:]",
                                            "c[::-1][::-1]",
                                            "c | trim",
                                            "c.split(' ')[1]",
                                            "c.replace(' ', '')",
                                            "'a'.replace('a', c)",
                                            "c | list | join",
                                            "c.join('ab')",
                                            "c.upper() | lower",
                                            "m | tojson",
                                            "m",
                                            "[c] | string",
                                            "'{}'.format(c)",
                                            "c | indent(first=true)",
                                            "echo(c)",
                                            "{c: 1} | first",
                                            "'<' + c[2:]",
                                            "c[:-1] + '>'"}) {
    const auto chat = Render(absl::StrCat("{% macro echo(x) %}{{ x }}{% endmacro %}"
                                          "{% set m = messages[0] %}{% set c = m.content %}{{ ",
                                          expression, " }}{{ eos_token }}"),
                             messages);
    ASSERT_TRUE(chat.ok()) << expression << ": " << chat.status();
    EXPECT_EQ(std::ranges::count(chat->tokens, 257), 1) << expression;
    EXPECT_TRUE(absl::StrContains(MakeTokenizer()->Decode(chat->tokens, {true}), "</s>"))
        << expression;
  }
}

TEST(Chat, OnlyKnownRolesAreTheTemplatesOwnText) {
  EXPECT_EQ(Outline(Render("{% for m in messages %}<|{{ m.role }}|>{% endfor %}",
                           {{"user", ""}, {"end", ""}})),
            "<|user|><|1[end]|>");
}

TEST(Chat, UnmarkedMarkupIsATokenOnlyInTheAssistantsMessages) {
  const auto count = [](const std::string& role, int32_t token) {
    const auto chat =
        Render("{{ messages[0].content }}", {{role, "<think>word</s>"}}, {}, kSmallTokenizer);
    return std::ranges::count(chat->tokens, token);
  };
  EXPECT_EQ(count("user", 17), 0);
  EXPECT_EQ(count("user", 18), 1);
  EXPECT_EQ(count("assistant", 17), 1);
  EXPECT_EQ(count("assistant", 2), 0);
}

TEST(Chat, ErrorsNameTheirCause) {
  EXPECT_EQ(Outline(Render("{{ raise_exception('Roles must alternate') }}", {{"user", ""}})),
            "INVALID_ARGUMENT: chat template: Roles must alternate");
  EXPECT_EQ(Outline(Render("\n{{ messages[0].parts[0] }}", {{"user", ""}})),
            "INVALID_ARGUMENT: chat template, line 2: 'parts' is undefined");
  EXPECT_EQ(Outline(Render("", {})), "INVALID_ARGUMENT: messages must not be empty");
  EXPECT_EQ(Outline(Render("", {{"user", "\xFF"}})),
            "INVALID_ARGUMENT: messages[0] is not valid UTF-8");
  EXPECT_TRUE(absl::IsInvalidArgument(Render("", Messages(100'001)).status()));
}

TEST(Chat, TemplateThatDoesNotParseFailsOnlyChats) {
  const absl::Status status = Render("\n\n{% include 'other' %}", {{"user", ""}}).status();
  EXPECT_TRUE(absl::IsFailedPrecondition(status));
  EXPECT_TRUE(absl::StrContains(status.message(), "line 3: the tag 'include' is not supported"));
}

TEST(Chat, SearchingALongTextIsLinear) {
  const std::string source =
      "{% set a = 'a' * 1000 * 4000 %}{{ raise_exception(a + 'b' in a + a) }}";
  EXPECT_EQ(Render(source, {{"user", ""}}).status().message(), "chat template: False");
}

TEST(Chat, RunawayTemplatesAreStopped) {
  const auto looped = [](std::string_view start, std::string_view step) {
    return absl::StrCat("{% set n = namespace(v=", start, ") %}{% for i in range(999) %}",
                        "{% set n.v = ", step, " %}{% endfor %}");
  };
  const std::pair<std::string, std::string_view> cases[] = {
      {"{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", "steps"},
      {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "too deeply"},
      {"{{ range(10 ** 12) }}", "100,000 items"},
      {"{{ ('a' * 9999) * 10 ** 12 }}", "64 MiB"},
      {"{{ 9 ** 99 }}", "too large"},
      {looped("'a'", "n.v + n.v"), "64 MiB"},
      {looped("1", "[n.v, n.v]"), "64 MiB"},
      {looped("1", "[n.v]"), "too deeply"},
      {looped("1", "n"), "can be stored"},
      {"{{ (['a' * 99] * 99999) | sum(start='') }}", "2 GiB"},
      {"{{ (['a' * 9999 + 'b'] * 999) | select('in', ['a' * 10000] * 999) }}", "2 GiB"},
      {"{{ ('a' * 10 ** 6).strip('b' * 10 ** 6 + 'a') }}", "2 GiB"},
      {"{{ (['a'] * 99999) | map('default', 'b' * 10 ** 6) }}", "2 GiB"},
      {"{{ strftime_now('%c' * 9999) }}", "too long"},
      {"{{" + Repeated("(", 50'000) + "}}", "too deeply"},
      {"{{" + Repeated("-", 50'000) + "1}}", "too deeply"},
      {"{{ 1" + Repeated("+1", 50'000) + "}}", "too deeply"},
      {Repeated("{% if 1 %}", 50'000), "too deeply"},
  };
  for (const auto& [source, message] : cases) {
    const absl::Status status = Render(source, {{"user", ""}}).status();
    EXPECT_TRUE(absl::StrContains(status.message(), message))
        << source.substr(0, 99) << " gave " << status;
  }
}

}  // namespace
}  // namespace pando
