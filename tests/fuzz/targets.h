#ifndef PANDO_TESTS_FUZZ_TARGETS_H_
#define PANDO_TESTS_FUZZ_TARGETS_H_

#include <array>
#include <string_view>

// Each gives one input to a parser and uses what it accepts. It aborts if a promise is broken.

namespace pando::fuzz {

void FuzzSafetensors(std::string_view input);
void FuzzTokenizer(std::string_view input);
void FuzzTemplate(std::string_view input);
void FuzzRegex(std::string_view input);
void FuzzGrammar(std::string_view input);
void FuzzSchema(std::string_view input);
void FuzzCacheFile(std::string_view input);
void FuzzProgram(std::string_view input);
void FuzzRequest(std::string_view input);

struct Target {
  std::string_view name;
  void (*run)(std::string_view input);
  int cpu_seconds = 10;  // For one input, under the sanitizers.
};

inline constexpr std::array<Target, 9> kTargets = {{
    {"safetensors", FuzzSafetensors},
    {"tokenizer", FuzzTokenizer, 60},
    {"template", FuzzTemplate, 60},
    {"regex", FuzzRegex},
    {"grammar", FuzzGrammar},
    {"schema", FuzzSchema},
    {"cache_file", FuzzCacheFile},
    {"program", FuzzProgram},
    {"request", FuzzRequest},
}};

// Null if there is none.
inline const Target* FindTarget(std::string_view name) {
  for (const Target& target : kTargets) {
    if (target.name == name) return &target;
  }
  return nullptr;
}

}  // namespace pando::fuzz

#endif  // PANDO_TESTS_FUZZ_TARGETS_H_
