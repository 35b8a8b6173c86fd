#include "tests/fuzz/inputs.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "base/json.h"
#include "base/prefix_hash.h"

namespace pando::fuzz {

void Expect(bool holds, std::string_view promise, std::string_view detail,
            std::source_location where) {
  if (holds) return;
  // The fuzzer closes standard error, to which the product logs.
  std::cout << where.file_name() << ":" << where.line() << ": broken promise: " << promise << "\n"
            << detail << '\n'
            << std::flush;
  std::abort();
}

std::map<std::string, std::string> PartsOf(std::string_view input) {
  const auto json = nlohmann::ordered_json::parse(input, nullptr, /*allow_exceptions=*/false);
  std::map<std::string, std::string> parts;
  if (!json.is_object()) return parts;
  for (const auto& [name, value] : json.items()) {
    parts[name] = value.is_string() ? value.get<std::string>() : value.dump();
  }
  return parts;
}

bool IsJson(std::string_view text) { return nlohmann::ordered_json::accept(text); }

Dice::Dice(std::string_view input) : state_(StableHash(input)) {}

int Dice::Below(int64_t count) {
  state_ = StableHash("next", state_);
  return static_cast<int>(state_ % count);
}

ScratchFolder::ScratchFolder()
    : path_(std::filesystem::temp_directory_path() / "pando-fuzz-XXXXXX") {
  Expect(mkdtemp(path_.data()) != nullptr, "a temporary folder can be made", path_);
}

ScratchFolder::~ScratchFolder() { std::filesystem::remove_all(path_); }

void WriteFile(const std::string& path, std::string_view bytes) {
  Expect(!!(std::ofstream(path, std::ios::binary) << bytes), "a file can be written", path);
}

}  // namespace pando::fuzz
