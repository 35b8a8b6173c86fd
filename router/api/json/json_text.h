#ifndef PANDO_ROUTER_API_JSON_JSON_TEXT_H_
#define PANDO_ROUTER_API_JSON_JSON_TEXT_H_

#include <initializer_list>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"

// Writes JSON straight to text. An answer can hold 500,000 log-probabilities, which as a tree of
// values would take ten times the memory.

namespace pando::router {

// Invalid UTF-8 becomes U+FFFD.
std::string JsonString(std::string_view text);

// Compact JSON from elsewhere, with the line breaks of Unicode escaped as JsonString does.
std::string OnOneLine(std::string_view json);

// The shortest text that reads back as the same double, and so as the same float. Null if it is not
// finite.
std::string JsonNumber(double number);

inline const char* JsonBool(bool value) { return value ? "true" : "false"; }

// Names need no escaping. Values are JSON already, or integers. An empty one is left out.
struct JsonMember {
  JsonMember(std::string_view name, const absl::AlphaNum& value)
      : name(name), value(value.Piece()) {}
  std::string_view name;
  std::string value;
};
std::string JsonObject(std::initializer_list<JsonMember> members);

// `write` turns an item into JSON or an integer.
template <typename Range, typename Write>
std::string JsonList(const Range& items, Write write) {
  std::string text = "[";
  for (const auto& item : items) absl::StrAppend(&text, text.size() > 1 ? "," : "", write(item));
  text += ']';
  return text;
}

}  // namespace pando::router

#endif  // PANDO_ROUTER_API_JSON_JSON_TEXT_H_
