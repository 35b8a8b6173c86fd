#ifndef PANDO_ROUTER_API_JSON_FIELDS_H_
#define PANDO_ROUTER_API_JSON_FIELDS_H_

#include <cstddef>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "text/json_node.h"

namespace pando::router {

// Reads the fields of one JSON object, each at most once, and keeps the first error. So a caller
// reads all that it knows, and checks once. A null is the same as an absent field. The names of
// fields that are read must be constants.
class Fields {
 public:
  using Reader = absl::FunctionRef<void(Fields&)>;

  // `path` names the object in errors, and is empty for a whole body.
  Fields(const JsonNode& object, std::string path, absl::Status& error);

  // Null if the field is absent.
  const JsonNode* Take(std::string_view name);
  const JsonNode* Require(std::string_view name);

  // For the rare field whose null differs from its absence.
  bool Has(std::string_view name) const { return object_.Find(name) != nullptr; }

  // T is bool, int, float or std::string.
  template <typename T>
  std::optional<T> As(std::string_view name, const JsonNode* value);
  template <typename T>
  std::optional<T> Get(std::string_view name) {
    return As<T>(name, Take(name));
  }
  template <typename T>
  T Need(std::string_view name) {
    return As<T>(name, Require(name)).value_or(T());
  }

  // A string that must be one of `allowed`.
  std::optional<std::string> OneOf(std::string_view name, const JsonNode* value,
                                   std::initializer_list<std::string_view> allowed);

  // Read an object, or each object of a list, and refuse the fields that `read` leaves. They do
  // nothing if the value is null.
  void Object(std::string_view name, const JsonNode* value, Reader read);
  void Each(std::string_view name, const JsonNode* list, Reader read);

  // For fields that cannot change the answer.
  void Ignore(std::initializer_list<std::string_view> names);

  // For features that Pando lacks. An empty string, list or object asks for nothing, and neither
  // does a value whose compact JSON is one of `neutral`.
  void Unsupported(std::string_view name, std::initializer_list<std::string_view> neutral = {});

  // For features that Pando lacks, and that even an empty value asks for.
  void Refuse(std::string_view name);

  // Call it last.
  void RefuseOthers();

  Fields Nested(std::string_view name, const JsonNode& object);

  // An empty `name` stands for the object itself.
  void Fail(std::string_view name, std::string_view problem);

  bool ok() const { return error_.ok(); }

 private:
  std::string PathOf(std::string_view name) const;

  const JsonNode& object_;
  const std::string path_;
  absl::Status& error_;
  std::vector<std::string_view> taken_;
};

// Parses a body that must be an object, and refuses the fields that `read` leaves.
absl::Status ReadJsonBody(std::string_view body, Fields::Reader read);

// "list[index]".
std::string Item(std::string_view list, size_t index);

}  // namespace pando::router

#endif  // PANDO_ROUTER_API_JSON_FIELDS_H_
