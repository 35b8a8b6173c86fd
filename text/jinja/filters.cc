// Jinja's filters, with transformers' tojson. Those that are lazy in Jinja give lists here.

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/work.h"

namespace pando::jinja {
namespace {

using Filter = Value (*)(const Value& input, const Arguments& arguments);

std::vector<Value> ItemsOf(const Value& input) {
  const Value iterable = Iterable(input);
  return {iterable.collection().items().begin(), iterable.collection().items().end()};
}

// Follows a path such as "function.name". No path gives the item itself.
Value Attribute(Value item, const Value& path) {
  if (path.is_nothing()) return item;
  if (!path.is_string()) return Index(item, path);
  for (const std::string_view part : absl::StrSplit(path.text(), '.')) {
    WorkLimit::Pay(sizeof(Value) + part.size());
    int64_t index = 0;
    item = Index(item, absl::SimpleAtoi(part, &index) ? Value(index) : TracedString(part));
  }
  return item;
}

Value SortKey(const Value& item, const Value& case_sensitive, const Value& path) {
  const Value key = Attribute(item, path);
  return key.is_string() && !case_sensitive.IsTrue() ? CallMethod("lower", key, {}) : key;
}

Arguments Rest(Arguments arguments, int used) {
  if (std::ssize(arguments.positional) < used) throw Error("a filter has too few arguments");
  arguments.positional.erase(arguments.positional.begin(), arguments.positional.begin() + used);
  return arguments;
}

// A number of spaces, or the string itself.
std::string Indentation(const Value& width) {
  return std::string((width.is_string() ? width : Calculate("*", TracedString(" "), width)).text());
}

Value Default(const Value& input, const Arguments& arguments) {
  const auto [otherwise, if_false] = arguments.Bind("default_value", "boolean");
  if (if_false.IsTrue() ? input.IsTrue() : input.is_defined()) return input;
  return otherwise.is_defined() ? otherwise : TracedString();
}

Value JsonFilter(const Value& input, const Arguments& arguments) {
  const auto [ensure_ascii, indent, separators, sort_keys] =
      arguments.Bind("ensure_ascii", "indent", "separators", "sort_keys");
  JsonStyle style = {ensure_ascii.IsTrue(), sort_keys.IsTrue()};
  if (!indent.is_nothing()) {
    style.indent = Indentation(indent);
    style.item_separator = ",";
  }
  if (!separators.is_nothing()) {
    style.item_separator = Index(separators, int64_t{0}).text();
    style.key_separator = Index(separators, int64_t{1}).text();
  }
  return ToJson(input, style);
}

Value Indent(const Value& input, const Arguments& arguments) {
  const auto [width, first, blank] = arguments.Bind("width", "first", "blank");
  const std::string indentation = Indentation(width.is_defined() ? width : int64_t{4});
  TracedString out;
  size_t begin = 0;
  for (const std::string_view line : absl::StrSplit(input.text(), '\n')) {
    WorkLimit::Pay(0);
    if (begin == 0 ? first.IsTrue() : !line.empty() || blank.IsTrue()) out.Append(indentation);
    const size_t end = begin + line.size() + 1;
    out.Append(input.string(), begin, std::min(end, input.text().size()));
    CheckSize(out.size());
    begin = end;
  }
  return out;
}

template <bool kInteger>
Value ToNumber(const Value& input, const Arguments& arguments) {
  const auto [otherwise] = arguments.Bind("default");
  if (!input.is_defined()) input.Reject("a number");
  double number = input.is_number() ? input.number() : 0;
  const bool valid =
      input.is_number() || (input.is_string() && absl::SimpleAtod(input.text(), &number));
  if (!valid && otherwise.is_defined()) return otherwise;
  if (!kInteger) return number;
  if (input.is_integral()) return input.integer();
  return std::abs(number) < 0x1p63 ? static_cast<int64_t>(number) : 0;
}

Value Map(const Value& input, const Arguments& arguments) {
  Collection list;
  for (const Value& item : ItemsOf(input.IsTrue() ? input : Value())) {
    if (arguments.positional.empty()) {
      const auto [path, otherwise] = arguments.Bind("attribute", "default");
      const Value value = Attribute(item, path);
      list.Add(value.is_defined() ? value : otherwise);
    } else {
      // A chain of them would recurse once for each argument.
      if (arguments.positional[0].text() == "map") throw Error("map('map') is not supported");
      list.Add(ApplyFilter(arguments.positional[0].text(), item, Rest(arguments, 1)));
    }
  }
  return list;
}

template <bool kKeep, bool kByAttribute>
Value Select(const Value& input, const Arguments& arguments) {
  const Arguments test = Rest(arguments, kByAttribute ? 1 : 0);
  Collection list;
  for (const Value& item : ItemsOf(input.IsTrue() ? input : Value())) {
    const Value subject = kByAttribute ? Attribute(item, arguments.positional[0]) : item;
    const bool passes = test.positional.empty()
                            ? subject.IsTrue()
                            : ApplyTest(test.positional[0].text(), subject, Rest(test, 1));
    if (passes == kKeep) list.Add(item);
  }
  return list;
}

Value JoinItems(const Value& input, const Arguments& arguments) {
  const auto [separator, path] = arguments.Bind("d", "attribute");
  Collection parts;
  for (const Value& item : ItemsOf(input)) parts.Add(Attribute(item, path));
  return CallMethod("join", ToString(separator), {{std::move(parts)}});
}

Value Sum(const Value& input, const Arguments& arguments) {
  const auto [path, start] = arguments.Bind("attribute", "start");
  Value sum = start.is_defined() ? start : int64_t{0};
  for (const Value& item : ItemsOf(input)) sum = Calculate("+", sum, Attribute(item, path));
  return sum;
}

Value Sort(const Value& input, const Arguments& arguments) {
  const auto [reverse, case_sensitive, path] =
      arguments.Bind("reverse", "case_sensitive", "attribute");
  std::vector<std::pair<Value, Value>> keyed;
  for (const Value& item : ItemsOf(input)) {
    keyed.emplace_back(SortKey(item, case_sensitive, path), item);
  }
  const std::string_view before = reverse.IsTrue() ? ">" : "<";
  std::ranges::stable_sort(
      keyed, [&](const auto& a, const auto& b) { return Compare(before, a.first, b.first); });
  Collection list;
  for (const auto& [key, item] : keyed) list.Add(item);
  return list;
}

Value SortDict(const Value& input, const Arguments& arguments) {
  const auto [case_sensitive, by, reverse] = arguments.Bind("case_sensitive", "by", "reverse");
  const int64_t column = by == TracedString("value") ? 1 : 0;
  return Sort(CallMethod("items", input, {}), {{reverse, case_sensitive, column}});
}

template <bool kLargest>
Value Extreme(const Value& input, const Arguments& arguments) {
  const auto [case_sensitive, path] = arguments.Bind("case_sensitive", "attribute");
  return Index(Sort(input, {{kLargest, case_sensitive, path}}), int64_t{0});
}

Value Unique(const Value& input, const Arguments& arguments) {
  const auto [case_sensitive, path] = arguments.Bind("case_sensitive", "attribute");
  absl::flat_hash_set<std::string> seen;
  Collection list;
  for (const Value& item : ItemsOf(input)) {
    const Value key = SortKey(item, case_sensitive, path);
    if (seen.insert(absl::StrCat(key.is_string(), ToString(key).text())).second) list.Add(item);
  }
  return list;
}

// The filters that take no argument.
Value ApplyPlainFilter(std::string_view name, const Value& input) {
  if (name == "length" || name == "count") return Length(input);
  if (name == "string" || name == "safe") return ToString(input);
  if (name == "list") return Collection(Value::Kind::kList, ItemsOf(input));
  if (name == "items") return input.is_defined() ? CallMethod(name, input, {}) : Collection();
  if (name == "abs") return input.number() < 0 ? Calculate("-", int64_t{0}, input) : input;
  if (name == "first" || name == "last" || name == "reverse") {
    const Value items =
        input.is_string() || input.is_sequence() ? input : ApplyPlainFilter("list", input);
    if (name == "reverse") return Slice(items, nullptr, nullptr, int64_t{-1});
    return Index(items, int64_t{name == "first" ? 0 : -1});
  }
  throw Error(absl::StrCat("the filter '", name, "' is not supported"));
}

}  // namespace

Value ApplyFilter(std::string_view name, const Value& input, const Arguments& arguments) {
  WorkLimit::Pay(arguments.Weight());
  static const auto& filters = *new absl::flat_hash_map<std::string_view, Filter>{
      {"d", Default},
      {"default", Default},
      {"dictsort", SortDict},
      {"float", ToNumber<false>},
      {"indent", Indent},
      {"int", ToNumber<true>},
      {"join", JoinItems},
      {"map", Map},
      {"max", Extreme<true>},
      {"min", Extreme<false>},
      {"reject", Select<false, false>},
      {"rejectattr", Select<false, true>},
      {"select", Select<true, false>},
      {"selectattr", Select<true, true>},
      {"sort", Sort},
      {"sum", Sum},
      {"title", TitleFilter},
      {"tojson", JsonFilter},
      {"unique", Unique},
  };
  if (const auto found = filters.find(name); found != filters.end()) {
    return found->second(input, arguments);
  }
  if (name == "trim") return CallMethod("strip", ToString(input), arguments);
  for (const std::string_view method : {"capitalize", "lower", "replace", "upper"}) {
    if (name == method) return CallMethod(method, ToString(input), arguments);
  }
  Value result = ApplyPlainFilter(name, input);
  arguments.Bind();
  return result;
}

}  // namespace pando::jinja
