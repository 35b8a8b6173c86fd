#ifndef PANDO_TESTS_FUZZ_INPUTS_H_
#define PANDO_TESTS_FUZZ_INPUTS_H_

#include <cstdint>
#include <map>
#include <source_location>
#include <string>
#include <string_view>

// What the targets share.

namespace pando::fuzz {

// Aborts, and says which promise was broken, unless it `holds`.
void Expect(bool holds, std::string_view promise, std::string_view detail = "",
            std::source_location where = std::source_location::current());

// The members of a JSON object: a string's own text, and any other value's JSON. Empty if `input`
// is anything else. It lets one input hold several files.
std::map<std::string, std::string> PartsOf(std::string_view input);

bool IsJson(std::string_view text);

// Choices that depend on the input alone, so that a finding can be repeated.
class Dice {
 public:
  explicit Dice(std::string_view input);

  // From 0 up to, and not including, `count`.
  int Below(int64_t count);

 private:
  uint64_t state_;
};

// An empty folder, for as long as this lives.
class ScratchFolder {
 public:
  ScratchFolder();
  ~ScratchFolder();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

void WriteFile(const std::string& path, std::string_view bytes);

}  // namespace pando::fuzz

#endif  // PANDO_TESTS_FUZZ_INPUTS_H_
