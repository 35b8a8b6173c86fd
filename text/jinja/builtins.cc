#include "text/jinja/builtins.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/utf8.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/work.h"

namespace pando::jinja {
namespace {

using Kind = Value::Kind;

constexpr size_t kMaxDateFormat = 4096;

Value Range(const Arguments& arguments) {
  const auto [first, second, third] = arguments.Bind("start", "stop", "step");
  const int64_t stop = (second.is_defined() ? second : first).integer();
  const int64_t step = third.is_defined() ? third.integer() : 1;
  if (step == 0) throw Error("a range's step is 0");
  Collection list;
  for (int64_t i = second.is_defined() ? first.integer() : 0; step > 0 ? i < stop : i > stop;) {
    list.Add(i);
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return list;
}

// The arguments of dict() and namespace().
Record Entries(const Arguments& arguments) {
  Record record;
  for (const Value& dict : arguments.positional) {
    if (!dict.is_dict()) dict.Reject("a dict");
    for (const Value& key : dict.collection().items()) SetIn(record, key.text(), Index(dict, key));
  }
  for (const auto& [name, value] : arguments.named) {
    CheckStorable(value);
    SetIn(record, name, value);
  }
  return record;
}

// The operator that a test such as `equalto` stands for, or "".
std::string_view OperatorOf(std::string_view test) {
  static constexpr std::pair<std::string_view, std::string_view> kOperators[] = {
      {"eq", "=="}, {"equalto", "=="}, {"ne", "!="},         {"lt", "<"},  {"lessthan", "<"},
      {"le", "<="}, {"gt", ">"},       {"greaterthan", ">"}, {"ge", ">="}, {"in", "in"}};
  for (const auto& [name, symbol] : kOperators) {
    if (test == name || test == symbol) return symbol;
  }
  return "";
}

}  // namespace

void Arguments::BindTo(std::span<const std::string_view> parameters,
                       std::span<Value> values) const {
  if (positional.size() > parameters.size()) throw Error("a call has too many arguments");
  WorkLimit::Pay(named.size() * parameters.size_bytes());
  std::ranges::copy(positional, values.begin());
  for (const auto& [name, value] : named) {
    const auto found = std::ranges::find(parameters.subspan(positional.size()), name);
    if (found == parameters.end()) throw Error("the argument '" + name + "' is not expected");
    values[found - parameters.begin()] = value;
  }
}

size_t Arguments::Weight() const {
  size_t weight = 0;
  for (const Value& value : positional) weight += value.Weight();
  for (const auto& [name, value] : named) weight += name.size() + value.Weight();
  return weight;
}

bool IsBuiltinFunction(std::string_view name) {
  return name == "range" || name == "dict" || name == "namespace" || name == "raise_exception" ||
         name == "strftime_now";
}

Value CallFunction(std::string_view name, const Arguments& arguments) {
  if (name == "range") return Range(arguments);
  if (name == "dict") return ToDict(Entries(arguments));
  if (name == "namespace") return std::make_shared<Namespace>(Namespace{Entries(arguments)});
  if (name == "raise_exception") {
    throw Raised(std::string(ToString(arguments.Bind("message")[0]).text()));
  }
  if (name == "strftime_now") {
    const auto [format] = arguments.Bind("format");
    if (format.text().size() > kMaxDateFormat) throw Error("a date's format is too long");
    return TracedString(
        ToValidUtf8(absl::FormatTime(format.text(), absl::Now(), absl::LocalTimeZone())));
  }
  throw Error(absl::StrCat("the function '", name, "' is not supported"));
}

bool ApplyTest(std::string_view name, const Value& input, const Arguments& arguments) {
  const auto [other] = arguments.Bind("other");
  if (name == "defined") return input.is_defined();
  if (name == "undefined") return !input.is_defined();
  if (name == "none") return input.kind() == Kind::kNone;
  if (name == "string") return input.is_string();
  if (name == "mapping") return input.is_dict();
  if (name == "iterable" || name == "sequence") {
    return input.is_collection() || input.is_string() || !input.is_defined();
  }
  if (name == "boolean") return input.kind() == Kind::kBool;
  if (name == "true" || name == "false") {
    return input.kind() == Kind::kBool && input.IsTrue() == (name == "true");
  }
  if (name == "number") return input.is_number();
  if (name == "integer") return input.kind() == Kind::kInteger;
  if (name == "float") return input.kind() == Kind::kFloat;
  if (name == "odd" || name == "even") return (input.integer() % 2 != 0) == (name == "odd");
  if (name == "divisibleby") return !Calculate("%", input, other).IsTrue();
  if (name == "sameas") return input.kind() == other.kind() && input == other;
  if (const std::string_view symbol = OperatorOf(name); !symbol.empty()) {
    return Compare(symbol, input, other);
  }
  throw Error(absl::StrCat("the test '", name, "' is not supported"));
}

}  // namespace pando::jinja
