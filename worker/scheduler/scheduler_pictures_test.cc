#include <string>

#include "gtest/gtest.h"
#include "worker/scheduler/test_rig.h"

namespace pando {
namespace {

// In these prompts a digit d is a picture of 1 + 3d tokens.
class PicturesTest : public testing::TestWithParam<int> {
 protected:
  SchedulerOptions Options(int max_rows = 32, int kv_slots = 2000) const {
    return {.limits = {.kv_slots = kv_slots,
                       .max_rows = max_rows,
                       .max_samples = 8,
                       .max_context = 100,
                       .plans_in_flight = GetParam()}};
  }
};
INSTANTIATE_TEST_SUITE_P(PlansInFlight, PicturesTest, testing::Values(1, 2));

TEST_P(PicturesTest, SecondQuestionDoesNotAskForThePictureAndCountsOnlyTokens) {
  Rig rig(Options());
  rig.Submit(rig.AskAbout("see5what", 1));
  EXPECT_EQ(rig.scheduler.Stats().pending_prompt_tokens, 3 + 16 + 4);
  rig.Run();
  const Client& second = rig.Submit(rig.AskAbout("see5how", 1));
  rig.Run();
  EXPECT_EQ(rig.vision.claims, 1);
  EXPECT_EQ(second.cached, 3 + 16);
  EXPECT_EQ(rig.executor.rows(), 3 + 16 + 4 + 3);
  const SchedulerStats stats = rig.scheduler.Stats();
  EXPECT_EQ(stats.prompt_tokens, 23 + 22);
  EXPECT_EQ(stats.cached_prompt_tokens, 19);
  EXPECT_EQ(stats.cached_by_source[0], 19);
}

TEST_P(PicturesTest, PicturesWhoseHeadingsStartAlikeShareNoRow) {
  Rig rig(Options());
  rig.Submit(rig.AskAbout("see5what", 3));
  rig.Run();
  const RequestSpec other = rig.AskAbout("see6what", 3);
  EXPECT_EQ(rig.scheduler.Find("", other.prompt).device, 3 + 3);
  const Client& client = rig.Submit(other);
  rig.Run();
  EXPECT_EQ(client.cached, 3);
}

TEST_P(PicturesTest, ChunksAndHitsMayEndAnywhere) {
  for (const char* prompt : {"2", "0", "a01b2", "102c"}) {
    for (int steps = 0; steps < 30; ++steps) {
      Rig rig(Options(/*max_rows=*/1 + steps % 3));
      RequestSpec spec = rig.AskAbout(prompt, 3);
      const Client& cut = rig.Submit(spec);
      for (int step = 0; step < steps; ++step) rig.Step();
      rig.scheduler.Abort(cut.id, absl::CancelledError(""));
      spec.choices = 2;
      spec.sampling = {.temperature = 1, .repetition_penalty = 2};
      if (steps % 2 == 0) spec.score_prompt_from = steps % 7;
      const Client& whole = rig.Submit(spec);
      rig.Run();
      EXPECT_EQ(whole.end, absl::OkStatus());
    }
  }
}

TEST_P(PicturesTest, OthersGoOnWhileManyWaitForFewPlaces) {
  Rig rig(Options());
  rig.vision.room = 1;
  rig.vision.stalled = true;
  for (int i = 0; i < 20; ++i) rig.Submit(rig.AskAbout(std::to_string(1 + i % 8) + "and12", 2));
  const Client& text = rig.Submit(Ask(std::string(90, 'a'), 5));
  while (rig.Step()) {
  }
  EXPECT_EQ(text.end, absl::OkStatus());
  EXPECT_EQ(rig.executor.rows(), 90 + 4);
  rig.vision.stalled = false;
  rig.Run();
  for (const Client& client : rig.clients) EXPECT_EQ(client.end, absl::OkStatus());
}

TEST_P(PicturesTest, ClipsThatWaitKeepNoPictureInTheQueue) {
  Rig rig(Options());
  rig.vision.stalled = true;
  for (const char* prompt : {"a1", "b2", "c3", "d4", "e5"}) {
    RequestSpec clip = rig.AskAbout(prompt, 1);
    clip.placeholders = {FakeVision::kPlaceholder + 1};
    rig.Submit(clip);
  }
  const Client& picture = rig.Submit(rig.AskAbout("f8", 1));
  while (rig.Step()) {
  }
  EXPECT_TRUE(picture.cached);
  EXPECT_GT(rig.scheduler.Stats().waiting_requests, 0);
  rig.vision.stalled = false;
  rig.Run();
}

TEST_P(PicturesTest, TowerAndLongPromptsShareSteps) {
  Rig rig(Options(/*max_rows=*/8));
  const Client& picture = rig.Submit(rig.AskAbout("1a", 1));
  const Client& text = rig.Submit(Ask(std::string(99, 'a'), 1));
  rig.step_time = [](const StepPlan& plan) {
    const int stages = plan.encode.end_stage - plan.encode.first_stage;
    EXPECT_LE(plan.forward.rows() + stages * FakeVision::kStageRows, 8);
    return absl::ZeroDuration();
  };
  while (!picture.end) ASSERT_TRUE(rig.Step());
  EXPECT_FALSE(text.end);
  EXPECT_GT(rig.executor.rows(), 20);
  rig.Run();
}

TEST_P(PicturesTest, CorruptPictureFailsOnlyItsRequests) {
  Rig rig(Options());
  const Client& first = rig.Submit(rig.AskAbout("a9b", 5));
  const Client& second = rig.Submit(rig.AskAbout("a1b9", 5));
  const Client& good = rig.Submit(rig.AskAbout("a1b", 5));
  rig.Run();
  EXPECT_EQ(first.end, absl::DataLossError("corrupt"));
  EXPECT_EQ(second.end, first.end);
  EXPECT_EQ(good.end, absl::OkStatus());
}

TEST_P(PicturesTest, HeadingsTakeSlotsButNoContext) {
  Rig rig(Options());
  const Client& fits = rig.Submit(rig.AskAbout("888" + std::string(20, 'a'), std::nullopt));
  EXPECT_EQ(rig.Submit(rig.AskAbout("8888a", 1)).refusal.message(),
            "prompt has 101 tokens but the model's context is 100; shorten it by 1");
  rig.Run();
  EXPECT_EQ(fits.outputs[0].size(), 5);
  EXPECT_EQ(rig.scheduler.Stats().evictable_slots, 99 + 3 * kHeadingKeys);
}

TEST_P(PicturesTest, PinCountsTokens) {
  Rig rig(Options());
  RequestSpec spec = rig.AskAbout("a2bc", 1);
  spec.pins = {{.tokens = KeysOfTokens(9, spec.media), .life = absl::Seconds(9)}};
  const Client& client = rig.Submit(spec);
  rig.Run();
  EXPECT_EQ(client.cache.written_tokens, 9);
}

TEST_P(PicturesTest, KeysWithoutTheirPictureAreRefused) {
  Rig rig(Options());
  const RequestSpec spec = {.prompt = rig.AskAbout("a1b", 1).prompt};
  EXPECT_EQ(rig.Submit(spec).refusal.code(), absl::StatusCode::kInvalidArgument);
}

}  // namespace
}  // namespace pando
