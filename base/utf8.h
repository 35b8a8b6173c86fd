#ifndef PANDO_BASE_UTF8_H_
#define PANDO_BASE_UTF8_H_

#include <cstddef>
#include <string>
#include <string_view>

namespace pando {

inline constexpr char32_t kReplacementCharacter = 0xFFFD;
// Some editors put it at the start of a file.
inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

inline bool StartsCharacter(char byte) { return (byte & 0xC0) != 0x80; }

struct Utf8Character {
  enum class State { kValid, kInvalid, kCutShort };
  State state;
  char32_t code_point;  // U+FFFD unless valid.
  size_t size;          // If not valid, the longest run that could have begun a character, or 1.
};

// The first character of `text`, which must not be empty.
Utf8Character DecodeUtf8(std::string_view text);

void AppendUtf8(char32_t code_point, std::string& out);

bool IsValidUtf8(std::string_view text);

// Replaces each broken character with U+FFFD, as Python and Rust do.
std::string ToValidUtf8(std::string_view text);

}  // namespace pando

#endif  // PANDO_BASE_UTF8_H_
