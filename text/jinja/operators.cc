#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "base/utf8.h"
#include "text/jinja/print.h"
#include "text/jinja/work.h"

namespace pando::jinja {
namespace {

// Where each character begins, then the text's size.
std::vector<uint32_t> CharacterOffsets(std::string_view text) {
  WorkLimit::Pay(text.size());
  std::vector<uint32_t> offsets;
  for (uint32_t i = 0; i < text.size(); ++i) {
    if (StartsCharacter(text[i])) offsets.push_back(i);
  }
  offsets.push_back(text.size());
  return offsets;
}

Value CalculateFloats(std::string_view operation, double a, double b) {
  if (operation == "+") return a + b;
  if (operation == "-") return a - b;
  if (operation == "*") return a * b;
  if (operation == "**") return std::pow(a, b);
  if (b == 0) throw Error("division by zero");
  if (operation == "/") return a / b;
  return operation == "//" ? std::floor(a / b) : a - b * std::floor(a / b);
}

Value CalculateIntegers(std::string_view operation, int64_t a, int64_t b) {
  int64_t result = 1;
  bool overflow = false;
  if (operation == "+") {
    overflow = __builtin_add_overflow(a, b, &result);
  } else if (operation == "-") {
    overflow = __builtin_sub_overflow(a, b, &result);
  } else if (operation == "*") {
    overflow = __builtin_mul_overflow(a, b, &result);
  } else if (operation == "**") {
    // Past 64, only a base of 0, 1 or -1 fits, and only the exponent's parity matters.
    for (int64_t i = std::min(b, 64 + b % 2); i > 0; --i) {
      overflow |= __builtin_mul_overflow(result, a, &result);
    }
  } else if (b == 0) {
    throw Error("division by zero");
  } else if (overflow = a == INT64_MIN && b == -1; !overflow) {
    const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    result = operation == "//" ? a / b - rounded_up : a % b + (rounded_up ? b : 0);
  }
  if (overflow) throw Error("an integer is too large");
  return result;
}

Value Concatenate(const Value& a, const Value& b) {
  TracedString text;
  Print(a, text);
  Print(b, text);
  return text;
}

Value Repeat(const Value& value, int64_t times) {
  if (!value.IsTrue()) return value;
  if (value.is_string()) {
    TracedString text;
    for (int64_t i = 0; i < times; ++i) Print(value, text);
    return text;
  }
  Collection list(value.kind());
  for (int64_t i = 0; i < times; ++i) {
    for (const Value& item : value.collection().items()) list.Add(item);
  }
  return list;
}

bool IsLess(const Value& a, const Value& b) {
  WorkLimit::Pay(a.is_string() ? a.text().size() : 0);
  if (a.is_string()) return a.text() < b.text();
  if (a.is_sequence() && a.kind() == b.kind()) {
    const std::span<const Value> first = a.collection().items(), second = b.collection().items();
    const auto [x, y] = std::ranges::mismatch(first, second);
    return y != second.end() && (x == first.end() || IsLess(*x, *y));
  }
  if (a.is_integral() && b.is_integral()) return a.integer() < b.integer();
  return a.number() < b.number();
}

bool Contains(const Value& container, const Value& item) {
  if (container.is_string()) return Search(container.text(), item.text()) != std::string_view::npos;
  return container.is_defined() && std::ranges::count(container.collection().items(), item) > 0;
}

}  // namespace

Value Calculate(std::string_view operation, const Value& a, const Value& b) {
  if (operation == "~") return Concatenate(a, b);
  if (operation == "+" && a.is_string()) {
    if (!b.is_string()) b.Reject("a string");
    return Concatenate(a, b);
  }
  if (operation == "+" && a.is_sequence()) {
    if (b.kind() != a.kind()) b.Reject("a sequence of the same kind");
    WorkLimit::Pay(a.collection().items().size_bytes());
    Collection list = a.collection();
    for (const Value& item : b.collection().items()) list.Add(item);
    return list;
  }
  if (operation == "*") {
    if (a.is_string() || a.is_sequence()) return Repeat(a, b.integer());
    if (b.is_string() || b.is_sequence()) return Repeat(b, a.integer());
  }
  if (operation == "%" && a.is_string()) throw Error("formatting with % is not supported");
  const bool stays_integer = a.is_integral() && b.is_integral() && operation != "/" &&
                             (operation != "**" || b.integer() >= 0);
  if (stays_integer) return CalculateIntegers(operation, a.integer(), b.integer());
  const double left = a.number();
  return CalculateFloats(operation, left, b.number());
}

bool Compare(std::string_view operation, const Value& a, const Value& b) {
  if (operation == "==") return a == b;
  if (operation == "!=") return a != b;
  if (operation == "<") return IsLess(a, b);
  if (operation == ">") return IsLess(b, a);
  if (operation == "<=") return !IsLess(b, a);
  if (operation == ">=") return !IsLess(a, b);
  return Contains(b, a) == (operation == "in");
}

Value Index(const Value& object, const Value& key) {
  if (!object.is_defined()) object.Reject("a value with items");
  const Value* found = nullptr;
  if (object.is_dict()) {
    found = object.collection().Find(key);
  } else if (object.kind() == Value::Kind::kNamespace && key.is_string()) {
    found = FindIn(object.names().attributes, key.text());
  } else if ((object.is_sequence() || object.is_string()) && key.is_integral()) {
    const int64_t length = Length(object);
    const int64_t index = key.integer() < 0 ? key.integer() + length : key.integer();
    if (index < 0 || index >= length) return {};
    if (object.is_string()) return Slice(object, index, index + 1, nullptr);
    found = &object.collection().items()[index];
  }
  return found == nullptr ? Value() : *found;
}

Value Slice(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!object.is_string() && !object.is_sequence()) object.Reject("a string or a list");
  const int64_t length = Length(object);
  const int64_t stride =
      step.is_nothing() ? 1 : std::clamp(step.integer(), -length - 1, length + 1);
  if (stride == 0) throw Error("a slice's step is 0");
  const int64_t low = stride > 0 ? 0 : -1;
  const int64_t high = low + length;
  const auto place = [&](const Value& bound, int64_t otherwise) {
    if (bound.is_nothing()) return otherwise;
    return std::clamp(bound.integer() + (bound.integer() < 0 ? length : 0), low, high);
  };
  const int64_t first = place(start, stride > 0 ? low : high);
  const int64_t end = place(stop, stride > 0 ? high : low);
  const auto within = [&](int64_t i) { return stride > 0 ? i < end : i > end; };

  if (object.is_sequence()) {
    Collection list(object.kind());
    for (int64_t i = first; within(i); i += stride) list.Add(object.collection().items()[i]);
    return list;
  }
  const std::vector<uint32_t> offsets = CharacterOffsets(object.text());
  if (stride == 1) return object.string().Slice(offsets[first], offsets[end]);
  TracedString text;
  for (int64_t i = first; within(i); i += stride) {
    WorkLimit::Pay(0);
    text.Append(object.string(), offsets[i], offsets[i + 1]);
  }
  return text;
}

int64_t Length(const Value& value) {
  if (value.is_string()) {
    WorkLimit::Pay(value.text().size());
    return std::ranges::count_if(value.text(), StartsCharacter);
  }
  return value.is_defined() ? std::ssize(value.collection().items()) : 0;
}

Value Iterable(const Value& value) {
  if (value.is_collection()) return value;
  Collection list;
  if (value.is_string()) {
    const std::vector<uint32_t> offsets = CharacterOffsets(value.text());
    for (size_t i = 1; i < offsets.size(); ++i) {
      list.Add(value.string().Slice(offsets[i - 1], offsets[i]));
    }
  } else if (value.is_defined()) {
    value.Reject("something to loop over");
  }
  return list;
}

size_t Search(std::string_view text, std::string_view part, size_t from) {
  const auto* found = static_cast<const char*>(
      memmem(text.data() + from, text.size() - from, part.data(), part.size()));
  WorkLimit::Pay((found != nullptr ? found - text.data() : text.size()) - from);
  return found != nullptr ? found - text.data() : std::string_view::npos;
}

}  // namespace pando::jinja
