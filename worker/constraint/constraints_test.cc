#include "worker/constraint/constraints.h"

#include <latch>
#include <string>

#include "gtest/gtest.h"

namespace pando {
namespace {

TEST(Constraints, FloodFromOneNamespaceHoldsUpNoOther) {
  const std::shared_ptr<const Tokenizer> tokenizer = Tokenizer::Create({}).value();
  const std::string asked = "aaaab";
  std::string compiled;
  std::latch all_asked(1);
  std::latch all_compiled(std::ssize(asked));
  Constraints constraints(
      {.tokenizer = tokenizer.get(), .sampleable_tokens = 256, .end_tokens = {0}});
  for (size_t i = 0; i < asked.size(); ++i) {
    constraints.Compile({.text = std::to_string(i)}, asked.substr(i, 1), [&, i](const auto& guide) {
      EXPECT_EQ(guide.status(), absl::OkStatus());
      all_asked.wait();
      compiled += asked[i];
      all_compiled.count_down();
    });
  }
  all_asked.count_down();
  all_compiled.wait();
  EXPECT_EQ(compiled, "abaaa");
}

}  // namespace
}  // namespace pando
