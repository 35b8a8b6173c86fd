#ifndef PANDO_TEXT_JINJA_OPERATORS_H_
#define PANDO_TEXT_JINJA_OPERATORS_H_

#include <cstdint>
#include <string_view>

#include "text/jinja/value.h"

namespace pando::jinja {

// Python's operators. Strings are indexed by character, and integers have 64 bits.

// + - * / // % ** and Jinja's ~.
Value Calculate(std::string_view operation, const Value& a, const Value& b);

// == != < <= > >= `in` and `not in`.
bool Compare(std::string_view operation, const Value& a, const Value& b);

// Undefined if `object` has no such item or attribute.
Value Index(const Value& object, const Value& key);

Value Slice(const Value& object, const Value& start, const Value& stop, const Value& step);

int64_t Length(const Value& value);

// A collection whose items are what a loop over `value` visits.
Value Iterable(const Value& value);

// As std::string_view::find, in time that is linear whatever the texts.
size_t Search(std::string_view text, std::string_view part, size_t from = 0);

}  // namespace pando::jinja

#endif  // PANDO_TEXT_JINJA_OPERATORS_H_
