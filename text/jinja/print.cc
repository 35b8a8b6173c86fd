#include "text/jinja/print.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_format.h"
#include "base/utf8.h"
#include "text/jinja/work.h"

namespace pando::jinja {
namespace {

using Kind = Value::Kind;

constexpr size_t kMaxRuns = 1 << 22;  // Each becomes a span.

// The fewest digits that read back to the same number, laid out as Python does.
std::string FloatText(double number) {
  const double size = std::abs(number);
  const bool fixed = size == 0 || (size >= 1e-4 && size < 1e16);
  std::array<char, 32> digits;
  const auto format = fixed ? std::chars_format::fixed : std::chars_format::scientific;
  std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), number, format).ptr);
  if (fixed && text.find('.') == std::string::npos) text += ".0";
  return text;
}

// `escape` spells the characters that have no short escape, or gives "" to leave one as it is.
void PrintQuoted(const TracedString& text, std::string_view quote,
                 absl::FunctionRef<std::string(uint32_t)> escape, TracedString& out) {
  WorkLimit::Pay(2 * text.size());
  out.Append(quote);
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    const auto [state, c, size] = DecodeUtf8(text.text().substr(at));
    std::string escaped;
    if (c == '\\' || c == static_cast<char32_t>(quote[0])) {
      escaped = {'\\', static_cast<char>(c)};
    } else if (c == '\n' || c == '\r' || c == '\t') {
      escaped = c == '\n' ? "\\n" : (c == '\r' ? "\\r" : "\\t");
    } else if (c < ' ' || c > '~') {
      escaped = escape(c);
    }
    if (!escaped.empty()) {
      WorkLimit::Pay(0);
      out.Append(text, done, at);
      out.Append(escaped, text.OriginAt(at));
      CheckSize(out.size());
      done = at + size;
    }
    at += size;
  }
  out.Append(text, done, text.size());
  out.Append(quote);
}

std::string PythonEscape(uint32_t c) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(c));
  if (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS) return "";
  if (c < 0x100) return absl::StrFormat("\\x%02x", c);
  return c < 0x10000 ? absl::StrFormat("\\u%04x", c) : absl::StrFormat("\\U%08x", c);
}

std::string JsonEscape(uint32_t c, bool ensure_ascii) {
  if (c == '\b' || c == '\f') return c == '\b' ? "\\b" : "\\f";
  if (c >= ' ' && !ensure_ascii) return "";
  if (c < 0x10000) return absl::StrFormat("\\u%04x", c);
  return absl::StrFormat("\\u%04x\\u%04x", 0xD7C0 + (c >> 10), 0xDC00 + (c & 0x3FF));
}

// Python's repr().
void PrintItem(const Value& value, TracedString& out) {
  if (!value.is_defined()) return out.Append("Undefined");
  if (!value.is_string()) return Print(value, out);
  const auto has = [&](char c) { return value.text().find(c) != std::string_view::npos; };
  PrintQuoted(value.string(), has('\'') && !has('"') ? "\"" : "'", PythonEscape, out);
}

void PrintCollection(const Collection& collection, TracedString& out) {
  const Kind kind = collection.kind();
  const std::string_view brackets =
      kind == Kind::kList ? "[]" : (kind == Kind::kDict ? "{}" : "()");
  out.Append(brackets.substr(0, 1));
  for (size_t i = 0; i < collection.items().size(); ++i) {
    if (i > 0) out.Append(", ");
    PrintItem(collection.items()[i], out);
    if (kind == Kind::kDict) {
      out.Append(": ");
      PrintItem(collection.values()[i], out);
    }
  }
  if (kind == Kind::kTuple && collection.items().size() == 1) out.Append(",");
  out.Append(brackets.substr(1));
}

void PrintJson(const Value& value, const JsonStyle& style, int depth, TracedString& out) {
  CheckSize(out.size());
  if (value.kind() == Kind::kNone) return out.Append("null");
  if (value.kind() == Kind::kBool) return out.Append(value.IsTrue() ? "true" : "false");
  if (value.is_number()) return Print(value, out);
  if (value.is_string()) {
    const auto escape = [&](uint32_t c) { return JsonEscape(c, style.ensure_ascii); };
    return PrintQuoted(value.string(), "\"", escape, out);
  }
  if (!value.is_collection()) value.Reject("a value that JSON can hold");

  const auto break_line = [&](int levels) {
    if (!style.indent) return;
    CheckSize(out.size() + levels * style.indent->size());
    out.Append("\n");
    for (int i = 0; i < levels; ++i) out.Append(*style.indent);
  };
  const std::span<const Value> items = value.collection().items();
  std::vector<size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  if (value.is_dict() && style.sort_keys) {
    std::ranges::sort(order, {}, [&](size_t i) { return items[i].text(); });
  }
  out.Append(value.is_dict() ? "{" : "[");
  for (const size_t i : order) {
    if (i != order.front()) out.Append(style.item_separator);
    break_line(depth + 1);
    if (value.is_dict()) {
      PrintJson(items[i].is_string() ? items[i] : ToJson(items[i], style), style, 0, out);
      out.Append(style.key_separator);
    }
    PrintJson(value.is_dict() ? value.collection().values()[i] : items[i], style, depth + 1, out);
  }
  if (!items.empty()) break_line(depth);
  out.Append(value.is_dict() ? "}" : "]");
}

}  // namespace

void Print(const Value& value, TracedString& out) {
  WorkLimit::Pay(value.is_string() ? value.text().size() + value.string().runs().size_bytes() : 0);
  switch (value.kind()) {
    case Kind::kUndefined:
      break;
    case Kind::kNone:
      out.Append("None");
      break;
    case Kind::kBool:
      out.Append(value.IsTrue() ? "True" : "False");
      break;
    case Kind::kInteger:
      out.Append(std::to_string(value.integer()));
      break;
    case Kind::kFloat:
      out.Append(FloatText(value.number()));
      break;
    case Kind::kString:
      out.Append(value.string());
      break;
    case Kind::kList:
    case Kind::kTuple:
    case Kind::kDict:
      PrintCollection(value.collection(), out);
      break;
    default:
      value.Reject("a value that can be printed");
  }
  CheckSize(out.size());
  if (out.runs().size() > kMaxRuns) throw Error("a text is made of too many pieces");
}

Value ToString(const Value& value) {
  if (value.is_string()) return value;
  TracedString text;
  Print(value, text);
  return text;
}

TracedString ToJson(const Value& value, const JsonStyle& style) {
  TracedString out;
  PrintJson(value, style, 0, out);
  return out;
}

}  // namespace pando::jinja
