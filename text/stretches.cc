#include "text/stretches.h"

#include <algorithm>
#include <array>

#include "base/utf8.h"
#include "text/unicode.h"

namespace pando {
namespace {

constexpr size_t kStretchBytes = 2048;

// The patterns of GPT-2, Llama 3, Qwen and Mistral's Tekken. No match of theirs has a letter and
// then a space or a comma. None looks behind, and none looks ahead but from white space.
constexpr std::array<std::string_view, 4> kWordPatterns = {
    kByteLevelPattern,
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|\p{N}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)"};

bool SplitsWords(const SplitRule& rule) {
  return std::ranges::count(kWordPatterns, rule.pattern) > 0;
}

// Latin, Cyrillic, hiragana and Chinese ones, which are letters in every version of Unicode.
bool IsLetter(char32_t c) {
  return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || (c >= 0x410 && c <= 0x44F) ||
         (c >= 0x3041 && c <= 0x3093) || (c >= 0x4E00 && c <= 0x9FA5);
}

bool EndsWord(char32_t c) {
  return std::u32string_view(U" \n,\"\u3001\u3002\uFF0C").find(c) != std::u32string_view::npos;
}

}  // namespace

bool IsFamiliar(const SplitRule& rule) {
  return SplitsWords(rule) || rule.pattern == "\\p{N}" || rule.pattern == "\\p{N}+";
}

StretchCutter::StretchCutter(std::span<const SplitRule> splits, const Bpe& bpe)
    : unsplit_bpe_(splits.empty() ? &bpe : nullptr),
      splits_after_letters_(std::ranges::all_of(splits, IsFamiliar) &&
                            std::ranges::any_of(splits, SplitsWords)) {}

size_t StretchCutter::FirstStretch(std::string_view text) const {
  if (text.size() <= kStretchBytes || (unsplit_bpe_ == nullptr && !splits_after_letters_)) {
    return text.size();
  }
  size_t at = PreviousCharacter(text, kStretchBytes);
  for (Utf8Character left = DecodeUtf8(text.substr(at)); at + left.size < text.size();) {
    const size_t cut = at + left.size;
    const Utf8Character right = DecodeUtf8(text.substr(cut));
    if (unsplit_bpe_ != nullptr
            ? unsplit_bpe_->NeverJoins(text.substr(at, left.size), text.substr(cut, right.size))
            : IsLetter(left.code_point) && EndsWord(right.code_point)) {
      return cut;
    }
    at = cut;
    left = right;
  }
  return text.size();
}

}  // namespace pando
