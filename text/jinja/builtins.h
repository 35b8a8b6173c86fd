#ifndef PANDO_TEXT_JINJA_BUILTINS_H_
#define PANDO_TEXT_JINJA_BUILTINS_H_

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace pando::jinja {

struct Arguments {
  // The argument for each parameter, undefined if none was given. Throws if one is left over.
  template <typename... Names>
  std::array<Value, sizeof...(Names)> Bind(Names... parameters) const {
    std::array<Value, sizeof...(Names)> values;
    BindTo(std::array<std::string_view, sizeof...(Names)>{parameters...}, values);
    return values;
  }
  void BindTo(std::span<const std::string_view> parameters, std::span<Value> values) const;

  size_t Weight() const;  // Of them all, as Value::Weight.

  std::vector<Value> positional;
  Record named;
};

// What raise_exception throws.
struct Raised : Error {
  using Error::Error;
};

// Each throws if it does not know `name`.
Value CallFunction(std::string_view name, const Arguments& arguments);
Value CallMethod(std::string_view name, const Value& self, const Arguments& arguments);
Value ApplyFilter(std::string_view name, const Value& input, const Arguments& arguments);
bool ApplyTest(std::string_view name, const Value& input, const Arguments& arguments);

bool IsBuiltinFunction(std::string_view name);

// Unlike the method, it starts a word only after white space, a hyphen or an opening bracket.
Value TitleFilter(const Value& input, const Arguments& arguments);

}  // namespace pando::jinja

#endif  // PANDO_TEXT_JINJA_BUILTINS_H_
