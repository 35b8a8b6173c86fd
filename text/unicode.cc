#include "text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "base/utf8.h"

namespace pando {
namespace {

utf8proc_category_t Category(char32_t c) { return utf8proc_category(static_cast<int32_t>(c)); }

int CombiningClass(int32_t c) { return utf8proc_get_property(c)->combining_class; }

// Marks, and the vowels and final consonants of Hangul.
bool MayJoinPrevious(char32_t c) {
  return (Category(c) >= UTF8PROC_CATEGORY_MN && Category(c) <= UTF8PROC_CATEGORY_ME) ||
         (c >= 0x1161 && c <= 0x11C2);
}

// utf8proc_map would do all this, but takes quadratic time to order a long run of marks.
void AppendComposed(std::string_view text, utf8proc_option_t options, std::string& out) {
  std::vector<int32_t> points;
  while (!text.empty()) {
    const Utf8Character next = DecodeUtf8(text);
    text.remove_prefix(next.size);
    std::array<int32_t, 32> parts;  // The longest decomposition has 18.
    const auto count = utf8proc_decompose_char(static_cast<int32_t>(next.code_point), parts.data(),
                                               parts.size(), options, nullptr);
    points.insert(points.end(), parts.begin(), parts.begin() + count);
  }
  for (auto marks = points.begin(); marks != points.end();) {
    marks = std::find_if(marks, points.end(), CombiningClass);
    const auto end = std::find_if_not(marks, points.end(), CombiningClass);
    if (end - marks > 1) std::ranges::stable_sort(marks, end, {}, CombiningClass);
    marks = end;
  }
  points.resize(utf8proc_normalize_utf32(points.data(), std::ssize(points), options));
  for (const int32_t point : points) AppendUtf8(point, out);
}

// ASCII changes only by joining what follows it, so most text is copied as it is.
std::string Composed(std::string_view text, utf8proc_option_t options) {
  const auto is_ascii = [](char byte) { return static_cast<uint8_t>(byte) < 0x80; };
  std::string out;
  for (auto done = text.begin(); done != text.end();) {
    auto begin = std::find_if_not(done, text.end(), is_ascii);
    const auto end = std::find_if(begin, text.end(), is_ascii);
    if (begin != done) --begin;
    out.append(done, begin);
    AppendComposed({begin, end}, options, out);
    done = end;
  }
  return out;
}

}  // namespace

bool IsWhiteSpace(char32_t c) {
  return (c >= '\t' && c <= '\r') || c == 0x85 ||
         (Category(c) >= UTF8PROC_CATEGORY_ZS && Category(c) <= UTF8PROC_CATEGORY_ZP);
}

bool IsPythonSpace(char32_t c) { return IsWhiteSpace(c) || (c >= 0x1C && c <= 0x1F); }

bool IsWordCharacter(char32_t c) {
  const bool is_joiner = c == 0x200C || c == 0x200D;
  return (Category(c) >= UTF8PROC_CATEGORY_LU && Category(c) <= UTF8PROC_CATEGORY_NL) ||
         Category(c) == UTF8PROC_CATEGORY_PC || is_joiner;
}

size_t PreviousCharacter(std::string_view text, size_t offset) {
  --offset;
  while (offset > 0 && !StartsCharacter(text[offset])) --offset;
  return offset;
}

size_t SkipForward(std::string_view text, size_t offset, CharacterTest test) {
  while (offset < text.size()) {
    const Utf8Character next = DecodeUtf8(text.substr(offset));
    if (!test(next.code_point)) break;
    offset += next.size;
  }
  return offset;
}

size_t SkipBackward(std::string_view text, size_t offset, CharacterTest test) {
  while (offset > 0) {
    const size_t previous = PreviousCharacter(text, offset);
    if (!test(DecodeUtf8(text.substr(previous)).code_point)) break;
    offset = previous;
  }
  return offset;
}

TracedString Compose(const TracedString& text, bool compatibility) {
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE |
                                                      (compatibility ? UTF8PROC_COMPAT : 0));
  TracedString out;
  size_t begin = 0;
  for (const TracedString::Run& run : text.runs()) {
    if (run.end <= begin) continue;
    const size_t end = SkipForward(text.text(), run.end, MayJoinPrevious);
    out.Append(Composed(text.text().substr(begin, end - begin), options), run.origin);
    begin = end;
  }
  return out;
}

}  // namespace pando
