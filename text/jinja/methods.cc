// The methods of Python's strings and dicts. Each character of a result keeps its origin.

#include <utf8proc.h>

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/utf8.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/work.h"
#include "text/unicode.h"

namespace pando::jinja {
namespace {

using Method = Value (*)(const Value& self, const Arguments& arguments);

// A count for which none, or a negative one, means no limit.
size_t Limit(const Value& count) {
  return count.is_nothing() || count.integer() < 0 ? std::string_view::npos : count.integer();
}

template <bool kLeft, bool kRight>
Value Strip(const Value& self, const Arguments& arguments) {
  const Value characters = arguments.Bind("chars")[0];
  const auto strips = [&](char32_t c) {
    if (characters.is_nothing()) return IsPythonSpace(c);
    std::string character;
    AppendUtf8(c, character);
    return Search(characters.text(), character) != std::string_view::npos;
  };
  const std::string_view text = self.text();
  return self.string().Slice(kLeft ? SkipForward(text, 0, strips) : 0,
                             kRight ? SkipBackward(text, text.size(), strips) : text.size());
}

template <bool kAtStart>
Value HasAffix(const Value& self, const Arguments& arguments) {
  const auto [affixes] = arguments.Bind("affix");
  const auto has = [&](const Value& affix) {
    return kAtStart ? self.text().starts_with(affix.text()) : self.text().ends_with(affix.text());
  };
  if (affixes.kind() != Value::Kind::kTuple) return has(affixes);
  return std::ranges::any_of(affixes.collection().items(), has);
}

std::string_view Separator(const Value& value) {
  if (value.text().empty()) throw Error("the string to look for is empty");
  return value.text();
}

Value Split(const Value& self, const Arguments& arguments) {
  const auto [separator, count] = arguments.Bind("sep", "maxsplit");
  const std::string_view text = self.text();
  const bool by_space = separator.is_nothing();
  const auto is_visible = [](char32_t c) { return !IsPythonSpace(c); };
  Collection parts;
  for (size_t begin = 0, cuts = Limit(count); begin <= text.size(); --cuts) {
    if (by_space) begin = SkipForward(text, begin, IsPythonSpace);
    if (by_space && begin == text.size()) break;
    size_t end =
        by_space ? SkipForward(text, begin, is_visible) : Search(text, Separator(separator), begin);
    if (cuts == 0 || end == std::string_view::npos) end = text.size();
    parts.Add(self.string().Slice(begin, end));
    begin = end + (by_space ? 0 : separator.text().size());
  }
  return parts;
}

Value Replace(const Value& self, const Arguments& arguments) {
  const auto [from, to, count] = arguments.Bind("old", "new", "count");
  TracedString out;
  size_t done = 0;
  for (size_t left = Limit(count); left > 0; --left) {
    const size_t at = Search(self.text(), Separator(from), done);
    if (at == std::string_view::npos) break;
    out.Append(self.string(), done, at);
    Print(to.string().empty() ? Value() : to, out);
    done = at + from.text().size();
  }
  out.Append(self.string(), done, self.text().size());
  return out;
}

Value Find(const Value& self, const Arguments& arguments) {
  const size_t at = Search(self.text(), arguments.Bind("sub")[0].text());
  return at == std::string_view::npos ? -1 : Length(self.string().Slice(0, at));
}

Value Join(const Value& self, const Arguments& arguments) {
  const Value parts = Iterable(arguments.Bind("iterable")[0]);
  TracedString out;
  for (const Value& part : parts.collection().items()) {
    if (&part != parts.collection().items().data()) out.Append(self.string());
    Print(part, out);
  }
  return out;
}

// Only empty fields, as in "<{}>".format(name).
Value Format(const Value& self, const Arguments& arguments) {
  const std::string_view text = self.text();
  auto argument = arguments.positional.begin();
  TracedString out;
  size_t done = 0;
  for (size_t at; (at = text.find_first_of("{}", done)) != std::string_view::npos; done = at + 2) {
    const std::string_view pair = text.substr(at, 2);
    out.Append(self.string(), done, pair == "{}" ? at : at + 1);
    if (pair == "{}" && argument != arguments.positional.end()) {
      Print(*argument++, out);
    } else if (pair != "{{" && pair != "}}") {
      throw Error("format() supports only {}, with an argument for each");
    }
  }
  out.Append(self.string(), done, text.size());
  return out;
}

enum class Capitals { kNone, kAll, kFirst, kAfterNonLetter, kAfterSeparator };

template <Capitals kCapitals>
Value ChangeCase(const Value& self, const Arguments& arguments) {
  arguments.Bind();
  WorkLimit::Pay(16 * self.text().size());
  TracedString out;
  bool in_word = false;
  for (size_t at = 0; at < self.text().size();) {
    const Utf8Character next = DecodeUtf8(self.text().substr(at));
    const auto c = static_cast<int32_t>(next.code_point);
    const bool capital = kCapitals == Capitals::kAll ||
                         (kCapitals == Capitals::kFirst && at == 0) ||
                         (kCapitals >= Capitals::kAfterNonLetter && !in_word);
    std::string character;
    AppendUtf8(capital ? utf8proc_toupper(c) : utf8proc_tolower(c), character);
    out.Append(character, self.string().OriginAt(at));
    in_word = kCapitals == Capitals::kAfterNonLetter
                  ? utf8proc_toupper(c) != utf8proc_tolower(c)
                  : !IsPythonSpace(c) && character.find_first_of("-({[<") == std::string_view::npos;
    at += next.size;
  }
  return out;
}

Value Get(const Value& self, const Arguments& arguments) {
  const auto [key, otherwise] = arguments.Bind("key", "default");
  if (const Value* found = self.collection().Find(key)) return *found;
  return otherwise.is_defined() ? otherwise : nullptr;
}

Value Keys(const Value& self, const Arguments&) {
  return Collection(Value::Kind::kList, self.collection().items());
}

Value Values(const Value& self, const Arguments&) {
  return Collection(Value::Kind::kList, self.collection().values());
}

Value Items(const Value& self, const Arguments&) {
  const Collection& dict = self.collection();
  Collection pairs;
  for (size_t i = 0; i < dict.items().size(); ++i) {
    pairs.Add(Collection(Value::Kind::kTuple, std::array{dict.items()[i], dict.values()[i]}));
  }
  return pairs;
}

}  // namespace

Value TitleFilter(const Value& input, const Arguments& arguments) {
  return ChangeCase<Capitals::kAfterSeparator>(ToString(input), arguments);
}

Value CallMethod(std::string_view name, const Value& self, const Arguments& arguments) {
  WorkLimit::Pay(arguments.Weight() + (self.is_string() ? self.Weight() : 0));
  using Methods = absl::flat_hash_map<std::string_view, Method>;
  static const auto& string_methods = *new Methods{
      {"capitalize", ChangeCase<Capitals::kFirst>},
      {"endswith", HasAffix<false>},
      {"find", Find},
      {"format", Format},
      {"join", Join},
      {"lower", ChangeCase<Capitals::kNone>},
      {"lstrip", Strip<true, false>},
      {"replace", Replace},
      {"rstrip", Strip<false, true>},
      {"split", Split},
      {"startswith", HasAffix<true>},
      {"strip", Strip<true, true>},
      {"title", ChangeCase<Capitals::kAfterNonLetter>},
      {"upper", ChangeCase<Capitals::kAll>},
  };
  static const auto& dict_methods =
      *new Methods{{"get", Get}, {"items", Items}, {"keys", Keys}, {"values", Values}};

  if (const auto found = string_methods.find(name); found != string_methods.end()) {
    if (!self.is_string()) self.Reject("a string");
    return found->second(self, arguments);
  }
  if (const auto found = dict_methods.find(name); found != dict_methods.end()) {
    if (!self.is_dict()) self.Reject("a dict");
    return found->second(self, arguments);
  }
  throw Error(absl::StrCat("the method '", name, "' is not supported"));
}

}  // namespace pando::jinja
