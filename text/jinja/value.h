#ifndef PANDO_TEXT_JINJA_VALUE_H_
#define PANDO_TEXT_JINJA_VALUE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "text/traced_string.h"

namespace pando::jinja {

inline constexpr size_t kMaxValueBytes = size_t{64} << 20;
inline constexpr size_t kMaxItems = 100'000;
inline constexpr int kMaxValueDepth = 64;

// Anything in this folder may throw it. The functions of template.h turn it into a status.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Throws if a value of this size is too large.
void CheckSize(size_t bytes);

class Collection;
struct Namespace;
struct Scope;
struct Statement;

// A macro and the scope that defined it. Both are null for a built-in function.
struct Function {
  const Statement* macro = nullptr;
  Scope* scope = nullptr;
};

// A Python value as templates see it. Cheap to copy, and immutable except for a namespace. Strings
// are valid UTF-8. An accessor throws if the value is of another kind.
class Value {
 public:
  enum class Kind : uint8_t {
    kUndefined,
    kNone,
    kBool,
    kInteger,
    kFloat,
    kString,
    kList,
    kTuple,
    kDict,
    kNamespace,
    kFunction
  };

  Value() = default;
  Value(std::nullptr_t) : kind_(Kind::kNone) {}
  Value(bool value) : kind_(Kind::kBool), data_(int64_t{value}) {}
  Value(int64_t value) : kind_(Kind::kInteger), data_(value) {}
  Value(double value) : kind_(Kind::kFloat), data_(value) {}
  Value(const char*) = delete;  // It would become a bool.
  Value(TracedString text);
  Value(Collection collection);
  Value(std::shared_ptr<Namespace> names) : kind_(Kind::kNamespace), data_(std::move(names)) {}
  Value(Function function) : kind_(Kind::kFunction), data_(function) {}

  // `name` is for errors, and must outlive the value.
  static Value Undefined(std::string_view name);

  Kind kind() const { return kind_; }
  bool is_defined() const { return kind_ != Kind::kUndefined; }
  bool is_nothing() const { return kind_ <= Kind::kNone; }
  bool is_integral() const { return kind_ == Kind::kBool || kind_ == Kind::kInteger; }
  bool is_number() const { return is_integral() || kind_ == Kind::kFloat; }
  bool is_string() const { return kind_ == Kind::kString; }
  bool is_sequence() const { return kind_ == Kind::kList || kind_ == Kind::kTuple; }
  bool is_dict() const { return kind_ == Kind::kDict; }
  bool is_collection() const { return is_sequence() || is_dict(); }

  int64_t integer() const;
  double number() const;
  const TracedString& string() const;
  std::string_view text() const { return string().text(); }
  const Collection& collection() const;
  Namespace& names() const;
  Function function() const;

  bool IsTrue() const;

  // About how many bytes it takes to print or compare the value.
  size_t Weight() const;

  // Throws an error that says what was found in place of `expected`.
  [[noreturn]] void Reject(std::string_view expected) const;

  // As in Python.
  friend bool operator==(const Value& a, const Value& b);

 private:
  Kind kind_ = Kind::kUndefined;
  std::variant<std::string_view, int64_t, double, std::shared_ptr<const TracedString>,
               std::shared_ptr<const Collection>, std::shared_ptr<Namespace>, Function>
      data_;
};

// The contents of a list, tuple or dict. It throws rather than grow past the limits.
class Collection {
 public:
  explicit Collection(Value::Kind kind = Value::Kind::kList, std::span<const Value> items = {});

  void Add(Value item);

  // For a dict, whose items are its keys, in the order they were first set.
  void Set(Value key, Value value);
  void SetNew(Value key, Value value);  // Quicker, for a key that it does not have.
  const Value* Find(const Value& key) const;
  std::span<const Value> values() const { return values_; }

  Value::Kind kind() const { return kind_; }
  std::span<const Value> items() const { return items_; }
  size_t weight() const { return weight_; }

  // If it has one, a loop gives it to the template's own text that it writes for this item.
  int origin() const { return origin_; }
  void set_origin(int origin) { origin_ = origin; }

 private:
  void Admit(const Value& value);

  Value::Kind kind_;
  std::vector<Value> items_;
  std::vector<Value> values_;
  size_t weight_ = 0;
  int depth_ = 1;
  int origin_ = TracedString::kNoOrigin;
};

// Named values, of which there are few.
using Record = std::vector<std::pair<std::string, Value>>;

const Value* FindIn(const Record& record, std::string_view name);
void SetIn(Record& record, std::string_view name, Value value);
Value ToDict(const Record& record);

struct Namespace {
  Record attributes;
};

// Throws for a namespace or function. Keeping them out of other values rules out cycles, and a
// macro that outlives its scope.
void CheckStorable(const Value& value);

}  // namespace pando::jinja

#endif  // PANDO_TEXT_JINJA_VALUE_H_
