#include "router/api/json/json_text.h"

#include <array>
#include <charconv>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/utf8.h"

namespace pando::router {

std::string JsonString(std::string_view text) {
  std::string json = "\"";
  while (!text.empty()) {
    const Utf8Character character = DecodeUtf8(text);
    text.remove_prefix(character.size);
    const char32_t code = character.code_point;
    if (code == '"' || code == '\\') {
      json += {'\\', static_cast<char>(code)};
    } else if (code == '\n') {
      json += "\\n";
    } else if (code < ' ' || code == 0x85 || code == 0x2028 || code == 0x2029) {
      // Some clients split an event stream at the last three too.
      absl::StrAppendFormat(&json, "\\u%04x", static_cast<unsigned>(code));
    } else {
      AppendUtf8(code, json);
    }
  }
  json += '"';
  return json;
}

std::string OnOneLine(std::string_view json) {
  return absl::StrReplaceAll(
      json, {{"\xC2\x85", "\\u0085"}, {"\xE2\x80\xA8", "\\u2028"}, {"\xE2\x80\xA9", "\\u2029"}});
}

std::string JsonNumber(double number) {
  if (!std::isfinite(number)) return "null";
  std::array<char, 32> digits{};
  std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";  // Keeps the sign of -0.
  return text;
}

std::string JsonObject(std::initializer_list<JsonMember> members) {
  std::string json = "{";
  for (const auto& [name, value] : members) {
    if (!value.empty()) absl::StrAppend(&json, json.size() > 1 ? ",\"" : "\"", name, "\":", value);
  }
  json += '}';
  return json;
}

}  // namespace pando::router
