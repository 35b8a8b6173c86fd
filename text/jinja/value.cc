#include "text/jinja/value.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "base/format.h"
#include "text/jinja/work.h"

namespace pando::jinja {

void CheckSize(size_t bytes) {
  if (bytes > kMaxValueBytes) {
    throw Error(absl::StrCat("a value is larger than ", kMaxValueBytes >> 20, " MiB"));
  }
}

void CheckStorable(const Value& value) {
  if (value.kind() >= Value::Kind::kNamespace) value.Reject("a value that can be stored");
}

Value::Value(TracedString text)
    : kind_(Kind::kString), data_(std::make_shared<const TracedString>(std::move(text))) {}

Value::Value(Collection collection)
    : kind_(collection.kind()), data_(std::make_shared<const Collection>(std::move(collection))) {}

Value Value::Undefined(std::string_view name) {
  Value value;
  value.data_ = name;
  return value;
}

int64_t Value::integer() const {
  if (!is_integral()) Reject("an integer");
  return std::get<int64_t>(data_);
}

double Value::number() const {
  if (!is_number()) Reject("a number");
  return is_integral() ? static_cast<double>(integer()) : std::get<double>(data_);
}

const TracedString& Value::string() const {
  if (!is_string()) Reject("a string");
  return *std::get<std::shared_ptr<const TracedString>>(data_);
}

const Collection& Value::collection() const {
  if (!is_collection()) Reject("a list");
  return *std::get<std::shared_ptr<const Collection>>(data_);
}

Namespace& Value::names() const {
  if (kind_ != Kind::kNamespace) Reject("a namespace");
  return *std::get<std::shared_ptr<Namespace>>(data_);
}

Function Value::function() const {
  if (kind_ != Kind::kFunction) Reject("a function");
  return std::get<Function>(data_);
}

bool Value::IsTrue() const {
  if (is_number()) return number() != 0;
  if (is_string()) return !string().empty();
  if (is_collection()) return !collection().items().empty();
  return !is_nothing();
}

size_t Value::Weight() const {
  if (is_string()) return sizeof(Value) + string().size();
  return sizeof(Value) + (is_collection() ? collection().weight() : 0);
}

void Value::Reject(std::string_view expected) const {
  static constexpr std::array<std::string_view, 11> kNames = {
      "an undefined value", "none",   "a boolean", "an integer", "a float",
      "a string",           "a list", "a tuple",   "a dict",     "a namespace",
      "a function"};
  if (const auto* name = std::get_if<std::string_view>(&data_); name != nullptr && !name->empty()) {
    throw Error(absl::StrCat("'", *name, "' is undefined"));
  }
  throw Error(absl::StrCat("expected ", expected, " but found ", kNames[static_cast<int>(kind_)]));
}

bool operator==(const Value& a, const Value& b) {
  WorkLimit::Pay(0);
  if (a.is_integral() && b.is_integral()) return a.integer() == b.integer();
  if (a.is_number() && b.is_number()) return a.number() == b.number();
  if (a.kind() != b.kind()) return false;
  if (a.is_string()) {
    if (a.text().size() == b.text().size()) WorkLimit::Pay(a.text().size());
    return a.text() == b.text();
  }
  if (a.is_sequence()) return std::ranges::equal(a.collection().items(), b.collection().items());
  if (a.is_dict()) {
    const Collection& dict = a.collection();
    for (size_t i = 0; i < dict.items().size(); ++i) {
      const Value* other = b.collection().Find(dict.items()[i]);
      if (other == nullptr || *other != dict.values()[i]) return false;
    }
    return dict.items().size() == b.collection().items().size();
  }
  if (a.kind() == Value::Kind::kNamespace) return &a.names() == &b.names();
  return a.is_nothing();
}

Collection::Collection(Value::Kind kind, std::span<const Value> items) : kind_(kind) {
  for (const Value& item : items) Add(item);
}

void Collection::Admit(const Value& value) {
  WorkLimit::Pay(sizeof(value));
  CheckStorable(value);
  weight_ += value.Weight();
  CheckSize(weight_);
  if (value.is_collection()) depth_ = std::max(depth_, value.collection().depth_ + 1);
  if (depth_ > kMaxValueDepth) throw Error("a value is nested too deeply");
}

void Collection::Add(Value item) {
  if (items_.size() == kMaxItems) {
    throw Error(absl::StrCat("a list has more than ", WithCommas(kMaxItems), " items"));
  }
  Admit(item);
  items_.push_back(std::move(item));
}

void Collection::Set(Value key, Value value) {
  const Value* old = Find(key);
  if (old == nullptr) return SetNew(std::move(key), std::move(value));
  Admit(value);
  values_[old - values_.data()] = std::move(value);
}

void Collection::SetNew(Value key, Value value) {
  Admit(value);
  Add(std::move(key));
  values_.push_back(std::move(value));
}

const Value* Collection::Find(const Value& key) const {
  const auto found = std::ranges::find(items_, key);
  return found == items_.end() ? nullptr : &values_[found - items_.begin()];
}

const Value* FindIn(const Record& record, std::string_view name) {
  WorkLimit::Pay(record.size() * (2 + name.size() / 16));
  const auto found = std::ranges::find(record, name, &Record::value_type::first);
  return found == record.end() ? nullptr : &found->second;
}

void SetIn(Record& record, std::string_view name, Value value) {
  WorkLimit::Pay(record.size() * (2 + name.size() / 16) + name.size());
  const auto found = std::ranges::find(record, name, &Record::value_type::first);
  if (found == record.end()) {
    record.emplace_back(name, std::move(value));
  } else {
    found->second = std::move(value);
  }
}

Value ToDict(const Record& record) {
  Collection dict(Value::Kind::kDict);
  for (const auto& [name, value] : record) dict.Set(TracedString(name), value);
  return dict;
}

}  // namespace pando::jinja
