#include "worker/service/generation.h"

#include <memory>

#include "gtest/gtest.h"

namespace pando {
namespace {

using End = ChoiceOutput::End;

// With no tokenizer.json, a token below 256 is that byte.
class GenerationTest : public testing::Test {
 protected:
  Generation Start() { return {spec_, text_, context_, context_.now}; }

  // Returns whether the choice may go on.
  static bool Say(Generation& generation, std::string_view bytes, int choice = 0) {
    bool goes_on = true;
    for (const char byte : bytes) {
      goes_on = generation.OnToken(choice, {.token = static_cast<unsigned char>(byte)});
    }
    return goes_on;
  }

  std::shared_ptr<const Tokenizer> tokenizer_ = Tokenizer::Create({}).value();
  RequestSpec spec_ = {.prompt = {'p', 'q'}};
  TextSpec text_ = {
      .tokenizer = tokenizer_.get(), .end_tokens = {'$', '%'}, .stop_strings = {"END"}};
  Generation::Context context_;
};

TEST_F(GenerationTest, AnyEndTokenStopsAndAddsNoText) {
  for (const std::string_view said : {"aE$", "aE%"}) {
    Generation generation = Start();
    EXPECT_FALSE(Say(generation, said));
    generation.OnChoiceEnd(0);
    const Output output = generation.Take();
    EXPECT_EQ(output.choices.at(0).text, "aE");
    EXPECT_EQ(output.choices[0].end, End::kStop);
    EXPECT_EQ(output.choices[0].stop_string, std::nullopt);
    EXPECT_EQ(output.counts.completion, 3);
  }
}

TEST_F(GenerationTest, FailureKeepsThePromptsScoresOnlyBesideOutput) {
  spec_.score_prompt_from = 0;
  for (const std::string_view said : {"", "a"}) {
    Generation generation = Start();
    generation.OnStart({});
    generation.OnPromptToken({.token = 'q'});
    Say(generation, said);
    generation.OnEnd(absl::UnavailableError("stopped"));
    const Output output = generation.Take();
    EXPECT_EQ(output.first_prompt_token.has_value(), !said.empty());
    EXPECT_EQ(output.prompt.size(), said.size());
  }
}

TEST_F(GenerationTest, NoPartOfAStopStringIsTaken) {
  Generation generation = Start();
  EXPECT_TRUE(Say(generation, "abEN"));
  EXPECT_EQ(generation.Take().choices.at(0).text, "ab");
  EXPECT_FALSE(Say(generation, "END"));
  generation.OnChoiceEnd(0);
  const ChoiceOutput last = generation.Take().choices.at(0);
  EXPECT_EQ(last.text, "EN");
  EXPECT_EQ(last.text_offset, 2);
  EXPECT_EQ(last.stop_string, "END");
}

TEST_F(GenerationTest, OutputThatEndsInsideACharacterIsValid) {
  Generation generation = Start();
  Say(generation, "a\xC3");
  generation.OnChoiceEnd(0);
  const Output output = generation.Take();
  EXPECT_EQ(output.choices.at(0).text, "a\uFFFD");
  EXPECT_EQ(output.choices[0].end, End::kLength);
}

TEST_F(GenerationTest, ResumedChoicesRepeatNoDeliveredText) {
  spec_.choices = 3;
  spec_.earlier_outputs = {{{'a', 'b', 'c', 'E'}}, {{'x', 'E', 'N', 'D'}}, {{0xC3, 0xA9}}};
  text_.delivered_bytes = {2, 1, 1};
  Generation generation = Start();
  EXPECT_FALSE(spec_.earlier_outputs[0].stopped);
  EXPECT_TRUE(spec_.earlier_outputs[1].stopped);

  Say(generation, "f");
  const Output output = generation.Take();
  ASSERT_EQ(output.choices.size(), 2);
  EXPECT_EQ(output.choices[0].text, "cEf");
  EXPECT_EQ(output.choices[0].text_offset, 2);
  EXPECT_EQ(output.choices[0].tokens, std::vector<int32_t>{'f'});
  EXPECT_EQ(output.choices[1].text, "\uFFFD") << "an offset inside a character";
  EXPECT_EQ(output.counts.completion, 11);
}

}  // namespace
}  // namespace pando
