#include <iostream>

#include "base/files.h"
#include "tests/fuzz/inputs.h"
#include "tests/fuzz/targets.h"

int main(int argc, char** argv) {
  const pando::fuzz::Target* target = argc > 2 ? pando::fuzz::FindTarget(argv[1]) : nullptr;
  if (target == nullptr) {
    std::cerr << "usage: replay TARGET FILE...\n";
    return 2;
  }
  for (int i = 2; i < argc; ++i) {
    const absl::StatusOr<std::string> input = pando::ReadFile(argv[i]);
    pando::fuzz::Expect(input.ok(), "the input can be read", input.status().message());
    target->run(*input);
  }
}
