// Compiles a constraint, and walks through it at random as a sampler would.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/utf8.h"
#include "grammar/compile.h"
#include "grammar/matcher.h"
#include "grammar/schema/json_schema.h"
#include "tests/fuzz/inputs.h"
#include "tests/fuzz/targets.h"

namespace pando::fuzz {
namespace {

using grammar::Matcher;
using Mask = std::vector<uint32_t>;

constexpr int kWalkSteps = 32;
constexpr int32_t kEndToken = 256;

// Token t is byte t. Then come the end token, a special one, and some that span a boundary.
const std::shared_ptr<const grammar::Vocabulary>& SmallVocabulary() {
  static const auto& vocabulary = *new std::shared_ptr<const grammar::Vocabulary>([] {
    std::vector<std::string> tokens;
    tokens.reserve(512);
    for (int byte = 0; byte < 256; ++byte) tokens.emplace_back(1, static_cast<char>(byte));
    tokens.insert(
        tokens.end(),
        {"</s>",  "<call>", "",   "{\"",  "\":", "\": ", "\", \"", "\"}", "\"]", "[]",   "{}",
         "true",  "null",   "12", "00",   ".5",  "-1",   "\\n",    "\\u", "é",   "東京", "a\xC3",
         "\xA9!", "😀",     "  ", "\n\n", "aa",  "ab",   "ab",     "abc", " a",  "aaaa"});
    for (char letter = 'a'; letter <= 'z'; ++letter) tokens.push_back({' ', 'a', letter});
    return std::make_shared<grammar::Vocabulary>(std::move(tokens), std::vector{kEndToken + 1},
                                                 std::vector{kEndToken});
  }());
  return vocabulary;
}

// Budgets are small, to try more inputs, and so at times is the cache, to see it dropped.
grammar::CompileOptions OptionsFor(Dice& dice) {
  return {.compile_work = 100'000,
          .step_work = 30'000,
          .cache_bytes = dice.Below(8) == 0 ? 1 : int64_t{1} << 20};
}

bool Has(const Mask& mask, int32_t token) { return ((mask[token / 32] >> (token % 32)) & 1) != 0; }

// False if the budget does not allow it.
bool Fill(Matcher& matcher, Mask& mask) {
  mask.assign(SmallVocabulary()->mask_words(), ~0U);
  const absl::Status status = matcher.FillMask(mask);
  Expect(status.ok() || absl::IsResourceExhausted(status), "a walk never meets a dead end",
         status.message());
  return status.ok();
}

void CheckMask(const Matcher& matcher, const Mask& mask, Dice& dice) {
  Expect(Has(mask, kEndToken) == matcher.IsAccepting(), "the end is allowed where a text may end");
  for (int i = 0; i < 4; ++i) {
    const int32_t token = SmallVocabulary()->size() - 1 - dice.Below(i < 2 ? 64 : 288);
    const absl::Status status = Matcher(matcher).Accept(token);
    Expect(absl::IsResourceExhausted(status) || status.ok() == Has(mask, token),
           "a token is accepted if it is in the mask, and only then", std::to_string(token));
  }
}

void CheckForcedText(Matcher matcher) {
  const absl::StatusOr<std::string> forced = matcher.ForcedBytes(16);
  if (!forced.ok() || forced->empty()) return;
  Expect(IsValidUtf8(*forced), "forced text is whole characters", *forced);
  Expect(matcher.MergeableSuffix(*forced).value_or(0) <= forced->size(), "no more is held back");
  for (const uint8_t byte : *forced) {
    Expect(!matcher.IsAccepting(), "nothing is forced where a text may end", *forced);
    const absl::Status status = matcher.Accept(byte);
    if (absl::IsResourceExhausted(status)) return;
    Expect(status.ok(), "forced text is accepted", *forced);
  }
}

// It leans towards what closes a value, or few walks would reach an end.
int32_t Choose(const Mask& mask, Dice& dice) {
  const int32_t closer = std::string_view("\"]},")[dice.Below(4)];
  if (Has(mask, closer)) return closer;
  const int32_t size = SmallVocabulary()->size();
  int32_t token = dice.Below(size);
  while (!Has(mask, token)) token = (token + 1) % size;
  return token;
}

// The text of a walk that came to an end.
std::optional<std::string> Walk(
    const absl::StatusOr<std::shared_ptr<const grammar::Grammar>>& built, Dice& dice) {
  if (!built.ok()) {
    Expect(absl::IsInvalidArgument(built.status()) || absl::IsResourceExhausted(built.status()),
           "a constraint is refused as wrong or as too large", built.status().ToString());
    return std::nullopt;
  }
  Matcher matcher(*built);
  std::string text;
  Mask mask;
  for (int step = 0; step < kWalkSteps && Fill(matcher, mask); ++step) {
    CheckMask(matcher, mask, dice);
    if (dice.Below(4) == 0) CheckForcedText(matcher);
    const int32_t token = Choose(mask, dice);
    Expect(token == kEndToken || !matcher.MustEnd(), "nothing follows where a text must end", text);
    if (token == kEndToken) break;
    const absl::Status status = matcher.Accept(token);
    if (absl::IsResourceExhausted(status)) break;
    Expect(status.ok(), "a token of the mask is accepted", text);
    if (dice.Below(8) > 0) {
      text += SmallVocabulary()->bytes(token);
      continue;
    }
    Expect(matcher.Rollback(1).ok(), "a token can be taken back");
    Mask again;
    Expect(!Fill(matcher, again) || again == mask, "a rollback restores the mask", text);
  }
  return matcher.IsAccepting() ? std::optional(text) : std::nullopt;
}

}  // namespace

void FuzzRegex(std::string_view input) {
  Dice dice(input);
  const auto text = Walk(grammar::CompileRegex(SmallVocabulary(), input, OptionsFor(dice)), dice);
  Expect(!text || IsValidUtf8(*text), "a match is UTF-8", text.value_or(""));
}

void FuzzGrammar(std::string_view input) {
  Dice dice(input);
  const std::vector rules = {grammar::RegexRule("word", "[a-z]+"),
                             grammar::TextWithoutRule("prose", "<call>"),
                             grammar::JsonSchemaRule("numbers", R"({"items": {"minimum": 0}})")};
  grammar::CompileOptions options = OptionsFor(dice);
  options.skip_leading_space = dice.Below(4) == 0;
  Walk(grammar::CompileGbnf(SmallVocabulary(), input, rules, options), dice);
}

void FuzzSchema(std::string_view input) {
  Dice dice(input);
  const auto text =
      Walk(grammar::CompileJsonSchema(SmallVocabulary(), input, OptionsFor(dice)), dice);
  Expect(!text || IsJson(*text), "a value is JSON", text.value_or(""));
}

}  // namespace pando::fuzz
