#include "tests/fuzz/json_mutator.h"

#include <iterator>
#include <map>
#include <random>
#include <utility>
#include <vector>

#include "nlohmann/json.hpp"

namespace pando::fuzz {
namespace {

using Document = nlohmann::ordered_json;

constexpr size_t kMaxKeys = 4096;
constexpr size_t kValuesPerKey = 16;
constexpr size_t kMaxLearnedDepth = 32;

constexpr std::string_view kEdgeCases = R"([
  null, true, false, "", [], {}, [[]], [null], 0, 1, 2, 3, 4, 7, 8, 16, 255, 256, 257, 4096, 4097,
  65536, 16777216, 2147483647, 2147483648, 4294967295, 4294967296, 9223372036854775807,
  18446744073709551615, -1, -2, -2147483648, -9223372036854775808, 0.5, -0.0, 1.0, 1e-9, 1e-320,
  1e19, 1e39, 1e308, -1e308, " ", "\u0000", "é", "😀", "..", "</s>", "<image>", "{}", "#"])";

// A value, and the key that it or its list stands under.
struct Place {
  Document* value;
  std::string key;
};

void Collect(Document& value, const std::string& key, size_t depth, std::vector<Place>& places) {
  places.push_back({&value, key});
  if (!value.is_structured() || depth == kMaxLearnedDepth) return;
  for (const auto& item : value.items()) {
    Collect(item.value(), value.is_object() ? item.key() : key + "[]", depth + 1, places);
  }
}

class Mutator {  // NOLINT(bugprone-random-generator-seed): Mutate seeds it.
 public:
  void Mutate(Document& document, uint32_t seed, TextMutator mutate) {
    random_.seed(seed);
    do {
      std::vector<Place> places;
      Collect(document, "", 0, places);
      Learn(Pick(places));
      Change(Pick(places), *Pick(places).value, mutate);
    } while (Below(3) == 0);
  }

 private:
  // What has stood under one key.
  struct Usage {
    std::vector<Document> values;
    std::vector<std::string> keys;  // Of those that were objects.
  };

  size_t Below(size_t count) { return random_() % count; }

  template <typename List>
  const List::value_type& Pick(const List& list) {
    return list[Below(list.size())];
  }

  template <typename T>
  void Keep(std::vector<T>& list, const T& item, size_t most) {
    (list.size() < most ? list.emplace_back() : list[Below(most)]) = item;
  }

  void Learn(const Place& place) {
    if (usages_.size() >= kMaxKeys && !usages_.contains(place.key)) return;
    Keep(usages_[place.key].values, *place.value, kValuesPerKey);
    if (!place.value->is_object()) return;
    for (const auto& item : place.value->items()) {
      Keep(usages_[place.key].keys, item.key(), 8 * kValuesPerKey);
      Keep(all_keys_, item.key(), kMaxKeys);
    }
  }

  Document ValueFor(const std::string& key) {
    const auto found = usages_.find(key);
    return found == usages_.end() || Below(4) == 0 ? Pick(edge_cases_) : Pick(found->second.values);
  }

  std::string KeyUnder(const std::string& parent, TextMutator mutate) {
    const auto found = usages_.find(parent);
    if (found != usages_.end() && !found->second.keys.empty() && Below(2) == 0) {
      return Pick(found->second.keys);
    }
    std::string key = all_keys_.empty() || Below(8) == 0 ? "" : Pick(all_keys_);
    if (key.empty()) mutate(key);
    return key;
  }

  // `other` is a copy, since it may be a part of what is changed.
  void Change(const Place& place, Document other, TextMutator mutate) {
    Document& value = *place.value;
    const size_t roll = Below(10);
    if (roll < 3 && !place.key.empty()) {
      value = roll == 0 ? std::move(other) : ValueFor(place.key);
    } else if (value.is_structured() && !value.empty() && roll < 5) {
      value.erase(std::next(value.begin(), static_cast<int>(Below(value.size()))));
    } else if (value.is_object()) {
      const std::string key = KeyUnder(place.key, mutate);
      value[key] = roll == 9 ? std::move(other) : ValueFor(key);
    } else if (value.is_array()) {
      Document item = roll > 7 && !value.empty() ? Pick(value) : ValueFor(place.key + "[]");
      value.insert(value.begin() + static_cast<int>(Below(value.size() + 1)), std::move(item));
    } else if (value.is_string()) {
      mutate(value.get_ref<std::string&>());
    } else if (value.is_number_integer() && roll < 8) {
      value = static_cast<int64_t>(value.get<uint64_t>() + Below(9) - 4);
    } else {
      value = value.is_boolean() ? Document(value == false) : Pick(edge_cases_);
    }
  }

  const Document edge_cases_ = Document::parse(kEdgeCases);
  std::map<std::string, Usage> usages_;
  std::vector<std::string> all_keys_;
  std::minstd_rand random_;
};

}  // namespace

std::optional<std::string> MutateJson(std::string_view text, uint32_t seed, TextMutator mutate) {
  static Mutator& mutator = *new Mutator;
  Document document = Document::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!document.is_structured()) return std::nullopt;
  mutator.Mutate(document, seed, mutate);
  return document.dump(-1, ' ', false, Document::error_handler_t::ignore);
}

}  // namespace pando::fuzz
