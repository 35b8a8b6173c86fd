#ifndef PANDO_TESTS_FUZZ_JSON_MUTATOR_H_
#define PANDO_TESTS_FUZZ_JSON_MUTATOR_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace pando::fuzz {

// Changes bytes as libFuzzer does.
using TextMutator = void (*)(std::string& text);

// Changes a few values of a JSON document, which stays JSON. New values are edge cases, or come
// from documents that it has been given before. Nothing if `text` is not an object or a list.
std::optional<std::string> MutateJson(std::string_view text, uint32_t seed, TextMutator mutate);

}  // namespace pando::fuzz

#endif  // PANDO_TESTS_FUZZ_JSON_MUTATOR_H_
