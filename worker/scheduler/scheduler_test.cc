#include "worker/scheduler/scheduler.h"

#include <set>
#include <string>

#include "absl/strings/match.h"
#include "gtest/gtest.h"
#include "worker/scheduler/test_rig.h"

namespace pando {
namespace {

std::string Text(int size, char first = 'A') {
  std::string text;
  for (int i = 0; i < size; ++i) text += static_cast<char>(first + i % 7);
  return text;
}

// Every test runs with one plan in flight and with two. Rig::Run compares all that each request
// got with what the model gives when it has no cache and no batch.
class SchedulerTest : public testing::TestWithParam<int> {
 protected:
  SchedulerOptions Options(int kv_slots = 2000, int max_rows = 32, int max_samples = 8) const {
    return {.limits = {.kv_slots = kv_slots,
                       .max_rows = max_rows,
                       .max_samples = max_samples,
                       .max_context = 1000,
                       .plans_in_flight = GetParam()}};
  }
};
INSTANTIATE_TEST_SUITE_P(PlansInFlight, SchedulerTest, testing::Values(1, 2));

TEST_P(SchedulerTest, QuestionBehindASeenPromptComputesOnlyItself) {
  Rig rig(Options());
  rig.Submit(Ask(Text(400) + "first", 4));
  rig.Run();
  const int64_t before = rig.executor.rows();
  const Client& client = rig.Submit(Ask(Text(400) + "question", 1));
  rig.Run();
  EXPECT_EQ(client.cached, 400);
  EXPECT_EQ(rig.executor.rows() - before, 8);
  EXPECT_EQ(rig.executor.pending_rows(), GetParam() == 2 ? 3 : 0);
}

TEST_P(SchedulerTest, WhollyCachedPromptComputesItsLastTokenAndHoldsNoSlotTwice) {
  Rig rig(Options());
  rig.Submit(Ask(Text(50), 6));
  rig.Run();
  const Client& again = rig.Submit(Ask(Text(50), 6));
  rig.Run();
  EXPECT_EQ(again.cached, 49);
  EXPECT_EQ(rig.scheduler.Stats().evictable_slots, 55);
}

TEST_P(SchedulerTest, GeneratedTextIsCached) {
  Rig rig(Options());
  const Client& first = rig.Submit(Ask(Text(20), 30));
  rig.Run();
  const std::string answer(first.outputs[0].begin(), first.outputs[0].end());
  const Client& second = rig.Submit(Ask(Text(20) + answer + "more", 3));
  rig.Run();
  EXPECT_EQ(second.cached, 49);
}

TEST_P(SchedulerTest, BurstComputesItsPrefixOnce) {
  Rig rig(Options());
  for (int i = 0; i < 20; ++i) rig.Submit(Ask(Text(100) + Text(3, static_cast<char>('a' + i)), 1));
  rig.Run();
  EXPECT_EQ(rig.executor.rows(), 100 + 20 * 3);
  EXPECT_EQ(rig.scheduler.Stats().cached_prompt_tokens, 19 * 100);
}

TEST_P(SchedulerTest, PrefixComputedTwiceAtOnceLeavesOneCopy) {
  Rig rig(Options());
  rig.Submit(Ask("short", 5));
  rig.Submit(Ask("short", 5));
  rig.Run();
  EXPECT_EQ(rig.executor.rows(), 2 * 9);
  EXPECT_EQ(rig.scheduler.Stats().evictable_slots, 9);
}

TEST_P(SchedulerTest, DecodingGoesOnInEveryStepOfALongPrefill) {
  Rig rig(Options());
  const Client& talker = rig.Submit(Ask("hi", 100));
  rig.Step();
  const Client& reader = rig.Submit(Ask(Text(500), 1));
  for (int step = 0; step < 10; ++step) rig.Step();
  EXPECT_EQ(talker.outputs[0].size(), 11);
  EXPECT_TRUE(reader.cached && !reader.end);
  rig.Run();
}

TEST_P(SchedulerTest, CancelledRequestLeavesItsPrefixCached) {
  // While it waits, in its prefill and as it decodes, with and without a plan in flight.
  for (const int steps : {0, 1, 6}) {
    for (const bool in_flight : {false, true}) {
      Rig rig(Options());
      const Client& client = rig.Submit(Ask(Text(100), 50));
      for (int step = 0; step < steps; ++step) rig.Step();
      if (in_flight) rig.Launch();
      rig.scheduler.Abort(client.id, absl::CancelledError("gone"));
      EXPECT_EQ(rig.scheduler.Stats().locked_slots, 0);
      EXPECT_EQ(client.end, absl::CancelledError("gone"));
      rig.Run();

      const int64_t computed = rig.executor.rows();
      const Client& again = rig.Submit(Ask(Text(100), 50));
      rig.Run();
      EXPECT_EQ(again.cached, std::min<int64_t>(computed, 99));
    }
  }
}

TEST_P(SchedulerTest, DeadlineEndsWaitingAndRunningRequests) {
  Rig rig(Options(2000, 32, 1));
  RequestSpec spec = Ask("hello", 100);
  spec.deadline = rig.now + absl::Seconds(1);
  const Client& running = rig.Submit(spec);
  const Client& waiting = rig.Submit(spec);
  const Client& patient = rig.Submit(Ask("hello", 5));
  rig.Step();
  rig.now = spec.deadline;
  rig.Run();
  EXPECT_EQ(running.end.value_or(absl::OkStatus()).code(), absl::StatusCode::kDeadlineExceeded);
  EXPECT_EQ(waiting.end, running.end);
  EXPECT_FALSE(waiting.cached);
  EXPECT_EQ(patient.end, absl::OkStatus());
}

TEST_P(SchedulerTest, PromptScoresAreWholeAndEarlierTokensAreReused) {
  Rig rig(Options());
  rig.Submit(Ask(Text(90), 0));
  rig.Run();
  EXPECT_EQ(rig.scheduler.Stats().evictable_slots, 90);
  for (const int from : {0, 1, 60, 89, 90, 500}) {
    RequestSpec spec = Ask(Text(90), from % 2);
    spec.score_prompt_from = from;
    const Client& client = rig.Submit(spec);
    rig.Run();
    EXPECT_EQ(client.cached, std::clamp(from - 1, 0, 89));
    EXPECT_EQ(client.scores.size(), 90 - std::clamp(from, 1, 90));
  }
  EXPECT_EQ(rig.scheduler.Stats().evictable_slots, 90);
}

TEST_P(SchedulerTest, CacheHitPassesAColdRequest) {
  Rig rig(Options(2000, 32, 1));
  rig.Submit(Ask(Text(100), 1));
  rig.Run();
  const Client& cold = rig.Submit(Ask(Text(50, 'K'), 1));
  const Client& warm = rig.Submit(Ask(Text(100) + "x", 1));
  rig.Step();
  EXPECT_TRUE(warm.end && !cold.end);
  rig.Run();
}

TEST_P(SchedulerTest, SteadyFlowOfHitsDelaysAColdRequestOnlyByTheBound) {
  Rig rig(Options(400, 32, 1));
  rig.Submit(Ask(Text(100), 1));
  rig.Run();
  const int64_t arrival = rig.executor.rows();
  const Client& cold = rig.Submit(Ask(Text(20, 'K'), 1));
  int hits = 0;
  for (; !cold.cached && hits < 1000; rig.Step()) {
    // A hit is always waiting.
    for (; rig.scheduler.Stats().waiting_requests < 4; ++hits) rig.Submit(Ask(Text(100), 1));
  }
  EXPECT_GT(hits, 100);
  EXPECT_LE(rig.executor.rows() - arrival, WaitingQueue::kPatience * 20 + 20);
  rig.Run();
}

TEST_P(SchedulerTest, SmallRequestsDoNotStarveOneThatNeedsTheWholePool) {
  Rig rig(Options(100));
  rig.Submit(Ask("warm", 20));
  rig.Step();
  const Client& large = rig.Submit(Ask(Text(99), 1));
  for (int step = 0; step < 1000 && !large.end; ++step) {
    if (step % 4 == 0) rig.Submit(Ask("warm", 8));
    rig.Step();
  }
  EXPECT_EQ(large.end, absl::OkStatus());
  rig.Run();
}

TEST_P(SchedulerTest, RequestAsLargeAsThePoolIsServedAndOneLargerIsRefused) {
  Rig rig(Options(100));
  for (const int output : {0, 0, 1, 40}) {
    const Client& fits = rig.Submit(Ask(Text(100 - output), output));
    const Client& large = rig.Submit(Ask(Text(101 - output), output));
    EXPECT_EQ(large.refusal.code(), absl::StatusCode::kInvalidArgument);
    EXPECT_TRUE(absl::StrContains(large.refusal.message(), "has 101 tokens"));
    EXPECT_TRUE(absl::StrContains(large.refusal.message(), "holds 100;"));
    rig.Run();
    EXPECT_EQ(fits.end, absl::OkStatus());
  }
  const Client& beyond_context = rig.Submit(Ask(Text(70), 5000));
  EXPECT_TRUE(absl::StrContains(beyond_context.refusal.message(), "shorten it by 4,970,"));
  const Client& unlimited = rig.Submit(Ask(Text(70), std::nullopt));
  rig.Run();
  EXPECT_EQ(unlimited.outputs[0].size(), 30);
}

TEST_P(SchedulerTest, ContextEndsTheOutputAndRefusesALongerPrompt) {
  Rig rig(Options());
  const Client& cut = rig.Submit(Ask(Text(995), std::numeric_limits<int>::max()));
  EXPECT_EQ(rig.Submit(Ask(Text(1001), 0)).refusal.message(),
            "prompt has 1,001 tokens but the model's context is 1,000; shorten it by 1");
  rig.Run();
  EXPECT_EQ(cut.outputs[0].size(), 5);
}

TEST_P(SchedulerTest, FullQueueRefusesUntilARequestStarts) {
  SchedulerOptions options = Options();
  options.max_queue = 2;
  Rig rig(options);
  rig.Submit(Ask("one", 5));
  rig.Submit(Ask("two", 5));
  EXPECT_EQ(rig.Submit(Ask("three", 5)).refusal.code(), absl::StatusCode::kResourceExhausted);
  rig.Step();
  EXPECT_EQ(rig.Submit(Ask("four", 5)).refusal, absl::OkStatus());
  rig.Run();
}

TEST_P(SchedulerTest, PreemptedRequestsGiveTheSameTokensAndScoresOnce) {
  Rig rig(Options(120));
  for (int i = 0; i < 3; ++i) {
    RequestSpec spec = Ask(Text(10, static_cast<char>('A' + i)), 90);
    spec.sampling = {.temperature = 1, .repetition_penalty = 2};
    spec.score_prompt_from = 3;
    rig.Submit(spec);
  }
  rig.Run();
  EXPECT_GT(rig.scheduler.Stats().preemptions, 1);
  EXPECT_EQ(rig.scheduler.Stats().prompt_tokens, 30);
  for (const Client& client : rig.clients) EXPECT_EQ(client.end, absl::OkStatus());
}

TEST_P(SchedulerTest, MoreChoicesThanAStepHoldsShareOnePrompt) {
  for (const bool prefix_cache : {true, false}) {
    SchedulerOptions options = Options();
    options.prefix_cache = prefix_cache;
    Rig rig(options);
    RequestSpec spec = Ask(Text(200), 6);
    spec.choices = 128;
    spec.sampling.temperature = 1;
    const Client& client = rig.Submit(spec);
    rig.Run();
    EXPECT_EQ(rig.executor.rows(), 199 + 128 * 6);
    EXPECT_GT(std::set(client.outputs.begin(), client.outputs.end()).size(), 100);
    EXPECT_EQ(rig.scheduler.Stats().prompt_tokens, 200);
  }
}

TEST_P(SchedulerTest, ManyChoicesOrALongScoreLeaveRoomForASmallRequest) {
  RequestSpec many = Ask("many", 100);
  many.choices = 20;
  RequestSpec scored = Ask(Text(900), 0);
  scored.score_prompt_from = 0;
  for (const RequestSpec& large : {many, scored}) {
    Rig rig(Options());
    rig.Submit(large);
    for (int step = 0; step < 5; ++step) rig.Step();
    const Client& small = rig.Submit(Ask("small", 1));
    for (int step = 0; step < 3; ++step) rig.Step();
    EXPECT_EQ(small.end, absl::OkStatus());
    rig.Run();
  }
}

TEST_P(SchedulerTest, WithoutThePrefixCacheRequestsShareAndLeaveNothing) {
  SchedulerOptions options = Options();
  options.prefix_cache = false;
  Rig rig(options);
  for (int i = 0; i < 3; ++i) rig.Submit(Ask(Text(50), 3));
  rig.Run();
  EXPECT_EQ(rig.executor.rows(), 3 * 52);
  EXPECT_EQ(rig.scheduler.Stats().free_slots, 2000);
}

TEST_P(SchedulerTest, ResumedChoicesGoOnAsTheyWouldHave) {
  Rig rig(Options());
  RequestSpec spec = Ask(Text(40), 10);
  spec.choices = 3;
  spec.sampling = {.temperature = 1, .frequency_penalty = 1};
  spec.earlier_outputs = {{FakeExecutor::ExpectedOutput(spec, 0, 10)},
                          {FakeExecutor::ExpectedOutput(spec, 1, 4)}};
  const Client& client = rig.Submit(spec);
  rig.Run();
  EXPECT_EQ(client.end, absl::OkStatus());
  EXPECT_EQ(rig.scheduler.Stats().generated_tokens, 6 + 10);
}

TEST_P(SchedulerTest, PausedRequestGivesUpItsSlotsAndGoesOnLater) {
  Rig rig(Options(100));
  const Client& slow = rig.Submit(Ask(Text(60), 40));
  for (int step = 0; step < 5; ++step) rig.Step();
  rig.scheduler.Pause(slow.id);
  const Client& other = rig.Submit(Ask(Text(90, 'K'), 10));
  rig.Run();
  EXPECT_TRUE(other.end && !slow.end);
  EXPECT_LE(slow.outputs[0].size(), 5);
  EXPECT_EQ(rig.scheduler.Stats().paused_requests, 1);
  rig.scheduler.Resume(slow.id);
  rig.Run();
  EXPECT_EQ(slow.end, absl::OkStatus());
}

TEST_P(SchedulerTest, ChoicesThatOutgrowThePoolHoldUpNoOtherRequest) {
  Rig rig(Options(200));
  RequestSpec many = Ask("many", 190);
  many.choices = 6;
  many.sampling.temperature = 1;
  rig.Submit(many);
  while (rig.scheduler.Stats().preemptions == 0) ASSERT_TRUE(rig.Step());
  const Client& small = rig.Submit(Ask("small", 1));
  for (int step = 0; step < 150; ++step) rig.Step();
  EXPECT_EQ(small.end, absl::OkStatus());
  rig.Run();
}

TEST_P(SchedulerTest, SeveralPromptsOfManyChoicesLeaveRoomForASmallRequest) {
  Rig rig(Options());
  for (const char* prompt : {"many", "lots"}) {
    RequestSpec spec = Ask(prompt, 100);
    spec.choices = 20;
    rig.Submit(spec);
  }
  for (int step = 0; step < 5; ++step) rig.Step();
  const Client& small = rig.Submit(Ask("small", 1));
  for (int step = 0; step < 3; ++step) rig.Step();
  EXPECT_EQ(small.end, absl::OkStatus());
  rig.Run();
}

TEST_P(SchedulerTest, ChoicesShareOneCopyOfTheirBiases) {
  Rig rig(Options());
  RequestSpec spec = Ask("biased", 10);
  spec.choices = 6;
  for (int token = 0; token < 100; ++token) spec.biases.push_back({.token = token, .bias = -1});
  size_t most = 0;
  rig.step_time = [&](const StepPlan& plan) {
    most = std::max(most, plan.sample.biases.size());
    return absl::ZeroDuration();
  };
  rig.Submit(spec);
  rig.Run();
  EXPECT_EQ(most, 100);
}

TEST_P(SchedulerTest, AnswerFromALargerPoolIsLeftForAnotherGroup) {
  Rig rig(Options(100));
  for (const std::optional<int> max_tokens : {std::optional(80), std::optional<int>()}) {
    RequestSpec spec = Ask(Text(60), max_tokens);
    spec.earlier_outputs = {{FakeExecutor::ExpectedOutput(spec, 0, 41)}};
    Client client;
    const absl::Status refusal = rig.scheduler.Submit(spec, client).status();
    EXPECT_TRUE(absl::IsResourceExhausted(refusal) && !IsQueueFull(refusal)) << refusal;
  }
}

TEST_P(SchedulerTest, LogitsThatAreNotFiniteFailOnlyTheirRequest) {
  Rig rig(Options());
  const Client& bad = rig.Submit(Ask("bad#", 5));
  const Client& good = rig.Submit(Ask("good", 5));
  rig.Run();
  EXPECT_EQ(bad.end.value_or(absl::OkStatus()).code(), absl::StatusCode::kInternal);
  EXPECT_EQ(good.end, absl::OkStatus());
}

TEST(Uniform, IsEvenAndUnrelatedAcrossSeedsChoicesAndPositions) {
  constexpr int kDraws = 40'000;
  for (int axis = 0; axis < 3; ++axis) {
    const auto tenth = [&](int i) {
      return static_cast<int>(
          10 * double{Uniform(axis == 0 ? i : 1, axis == 1 ? i : 1, axis == 2 ? i : 1)});
    };
    std::vector<int> pairs(100);
    for (int i = 0; i < kDraws; ++i) ++pairs.at(tenth(2 * i) * 10 + tenth(2 * i + 1));
    for (const int count : pairs) EXPECT_NEAR(count, 400, 100);  // Five standard deviations.
  }
}

}  // namespace
}  // namespace pando
