#include "grammar/scanner.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/utf8.h"

namespace pando::grammar {
namespace {

int DigitValue(char digit) {
  if (absl::ascii_isdigit(digit)) return digit - '0';
  return absl::ascii_isxdigit(digit) ? absl::ascii_tolower(digit) - 'a' + 10 : 16;
}

}  // namespace

std::optional<size_t> Scanner::FindInvalidByte() const {
  for (size_t offset = 0; offset < text_.size();) {
    const Utf8Character next = DecodeUtf8(text_.substr(offset));
    if (next.state != Utf8Character::State::kValid) return offset;
    offset += next.size;
  }
  return std::nullopt;
}

char32_t Scanner::Peek() const {
  return at_end() ? kEnd : DecodeUtf8(text_.substr(offset_)).code_point;
}

char32_t Scanner::Next() {
  if (at_end()) return kEnd;
  const Utf8Character next = DecodeUtf8(text_.substr(offset_));
  offset_ += next.size;
  return next.code_point;
}

bool Scanner::Take(std::string_view expected) {
  if (!Sees(expected)) return false;
  offset_ += expected.size();
  return true;
}

std::optional<uint32_t> Scanner::TakeNumber(int base, size_t min, size_t max) {
  uint64_t value = 0;
  size_t count = 0;
  for (; count < max && offset_ + count < text_.size(); ++count) {
    const int digit = DigitValue(text_[offset_ + count]);
    if (digit >= base) break;
    value = std::min<uint64_t>(value * base + digit, UINT32_MAX);
  }
  if (count < min) return std::nullopt;
  offset_ += count;
  return value;
}

std::string Scanner::Position(size_t offset) const {
  return absl::StrCat("position ", std::ranges::count_if(text_.substr(0, offset), StartsCharacter));
}

std::string Scanner::LineAndColumn(size_t offset) const {
  const std::string_view before = text_.substr(0, offset);
  const std::string_view line = before.substr(before.rfind('\n') + 1);
  return absl::StrCat("line ", 1 + std::ranges::count(before, '\n'), ", column ",
                      1 + std::ranges::count_if(line, StartsCharacter));
}

std::string Excerpt(std::string_view source) {
  constexpr size_t kMaxBytes = 60;
  if (source.size() <= kMaxBytes) return std::string(source);
  return ToValidUtf8(source.substr(0, kMaxBytes)) + "...";
}

}  // namespace pando::grammar
