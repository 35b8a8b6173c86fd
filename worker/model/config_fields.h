#ifndef PANDO_WORKER_MODEL_CONFIG_FIELDS_H_
#define PANDO_WORKER_MODEL_CONFIG_FIELDS_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "base/format.h"
#include "base/json.h"

namespace pando {

// Far above any real model, and low enough that sums of sizes fit in an int.
inline constexpr int kLargestSize = 1 << 24;
inline constexpr int kLargestCount = 4096;

// Reads an object's fields, and keeps the first error. Null counts as absent.
class ConfigFields {
 public:
  // Errors put `path` before a key.
  ConfigFields(const Json& object, absl::Status& status, std::string_view path = "")
      : object_(object), status_(status), path_(path) {}

  const Json* Find(const char* key) const {
    const auto field = object_.find(key);
    return field == object_.end() || field->is_null() ? nullptr : &*field;
  }
  bool Mentions(const char* key) const { return object_.contains(key); }

  int Size(const char* key, std::optional<int> fallback = {}, int largest = kLargestSize) const {
    const Json* field = Find(key);
    if (field == nullptr && fallback) return *fallback;
    if (field != nullptr && field->is_number_integer() && *field >= 1 && *field <= largest) {
      return field->get<int>();
    }
    Wrong(key, absl::StrCat("a whole number from 1 to ", WithCommas(largest)));
    return 1;
  }

  double Number(const char* key, std::optional<double> fallback = {}) const {
    const Json* field = Find(key);
    if (field == nullptr && fallback) return *fallback;
    if (field != nullptr && field->is_number() && *field > 0) return field->get<double>();
    Wrong(key, "a positive number");
    return 1;
  }

  bool Flag(const char* key, bool fallback = false) const {
    const Json* field = Find(key);
    if (field != nullptr && !field->is_boolean()) Wrong(key, "true or false");
    return field == nullptr ? fallback : *field == true;
  }

  std::string Text(const char* key, const std::string& fallback = "") const {
    const Json* field = Find(key);
    if (field != nullptr && !field->is_string()) Wrong(key, "a string");
    return field != nullptr && field->is_string() ? field->get<std::string>() : fallback;
  }

  ConfigFields Object(const char* key) const {
    static const Json& empty = *new Json(Json::object());
    const Json* field = Find(key);
    if (field != nullptr && !field->is_object()) Wrong(key, "an object");
    return {field != nullptr && field->is_object() ? *field : empty, status_, path_};
  }

  void Wrong(const char* key, std::string_view expected) const {
    status_.Update(absl::InvalidArgumentError(
        absl::StrCat(path_, key, " is ", Show(key), ", but must be ", expected)));
  }

  void Unsupported(const char* key, std::string_view supported) const {
    status_.Update(absl::UnimplementedError(
        absl::StrCat(path_, key, " is ", Show(key), ", but Pando supports only ", supported)));
  }

 private:
  std::string Show(const char* key) const {
    return Find(key) == nullptr ? "missing" : DumpJson(*Find(key)).substr(0, 120);
  }

  const Json& object_;
  absl::Status& status_;
  std::string_view path_;
};

}  // namespace pando

#endif  // PANDO_WORKER_MODEL_CONFIG_FIELDS_H_
