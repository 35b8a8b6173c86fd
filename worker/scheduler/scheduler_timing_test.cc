// Speculation and the bound on gaps, on a clock that made-up machines advance.

#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "worker/scheduler/test_rig.h"

namespace pando {
namespace {

double Pairs(const ForwardPlan& plan) {
  double pairs = 0;
  for (int i = 0; i < plan.sequences(); ++i) {
    const double rows = plan.row_starts[i + 1] - plan.row_starts[i];
    pairs += rows * (plan.table_starts[i + 1] - plan.table_starts[i] - rows / 2);
  }
  return pairs;
}

// Bound by memory up to four rows. Attention doubles a row's cost at a context of 1,400.
absl::Duration OnCpu(const StepPlan& plan) {
  const int stages = plan.encode.end_stage - plan.encode.first_stage;
  const int rows = plan.forward.rows() + stages * FakeVision::kStageRows;
  return absl::Milliseconds(11 + 1.4 * std::max(0, rows - 4) + 1e-3 * Pairs(plan.forward));
}

absl::Duration OnGpu(const StepPlan& plan) {
  return absl::Milliseconds(5 + 0.01 * plan.forward.rows());
}

std::string Noise(int size, int seed) {
  std::mt19937 random(seed);
  std::string text;
  while (std::ssize(text) < size) text += static_cast<char>('A' + random() % 26);
  return text;
}

RequestSpec Repetitive(std::string_view prompt, int max_tokens) {
  RequestSpec spec = Ask(prompt, max_tokens);
  spec.sampling.top_k = FakeExecutor::kRepetitive;
  return spec;
}

class TimingTest : public testing::TestWithParam<int> {
 protected:
  SchedulerOptions Options(bool speculation, absl::Duration gap = absl::InfiniteDuration()) const {
    return {.limits = {.kv_slots = 6000,
                       .max_rows = 512,
                       .max_samples = 64,
                       .max_context = 5000,
                       .plans_in_flight = GetParam()},
            .mask_words = FakeExecutor::kMaskWords,
            .speculation = speculation,
            .max_token_gap = gap};
  }

  // How many times faster speculation makes so many streams.
  double Speedup(absl::Duration (*machine)(const StepPlan&), int streams, bool repetitive) const {
    const auto time = [&](bool speculation) {
      Rig rig(Options(speculation));
      rig.step_time = machine;
      for (int i = 0; i < streams; ++i) {
        const int tokens = streams == 1 ? 300 : 100;
        rig.Submit(repetitive ? Repetitive(Noise(8, i), tokens) : Ask(Noise(8, i), tokens));
      }
      rig.Run();
      return rig.now - absl::UnixEpoch();
    };
    return absl::FDivDuration(time(false), time(true));
  }
};
INSTANTIATE_TEST_SUITE_P(PlansInFlight, TimingTest, testing::Values(1, 2));

TEST_P(TimingTest, DraftsWhereThatPaysAndBacksOffWhereNot) {
  EXPECT_GT(Speedup(OnCpu, 1, /*repetitive=*/true), 1.8);
  EXPECT_GT(Speedup(OnGpu, 8, /*repetitive=*/true), 1.8);
  for (const int streams : {1, 8, 32}) {
    EXPECT_GT(Speedup(OnCpu, streams, /*repetitive=*/false), 0.97) << streams;
    EXPECT_GT(Speedup(OnCpu, streams, /*repetitive=*/true), 0.97) << streams;
  }
}

TEST_P(TimingTest, TreeGivesDraftsOnlyWithinItsNamespaceAndUntilAFlush) {
  Rig rig(Options(true));
  rig.step_time = OnCpu;
  const auto steps_in = [&](const char* cache_namespace) {
    RequestSpec spec = Ask("question", 200);
    spec.cache_namespace = cache_namespace;
    const int64_t before = rig.scheduler.totals().steps;
    rig.Submit(spec);
    rig.Run();
    return rig.scheduler.totals().steps - before;
  };
  EXPECT_GT(steps_in("mine"), 120);
  EXPECT_LT(steps_in("mine"), 40);
  EXPECT_GT(steps_in("theirs"), 120);
  rig.scheduler.Flush();
  EXPECT_GT(steps_in("mine"), 120);
}

TEST_P(TimingTest, RejectedRowsLeaveNothingInTheTree) {
  Rig rig(Options(true));
  const Client& client = rig.Submit(Repetitive("abcdabcd", 200));
  rig.Run();
  const SchedulerStats stats = rig.scheduler.Stats();
  EXPECT_GT(stats.drafted_tokens, stats.accepted_tokens);
  EXPECT_GT(stats.accepted_tokens, 50);
  EXPECT_EQ(stats.generated_tokens, 200);
  EXPECT_EQ(stats.evictable_slots, 8 + 199);
  const std::string answer(client.outputs[0].begin(), client.outputs[0].end());
  const Client& next = rig.Submit(Ask("abcdabcd" + answer, 10));
  rig.Run();
  EXPECT_EQ(next.cached, 8 + 199);
}

TEST_P(TimingTest, LongPromptKeepsToTheGapAndTakesWholeChunksAlone) {
  const absl::Duration gap = absl::Milliseconds(100);
  Rig rig(Options(false, gap));
  std::vector<absl::Duration> steps;
  rig.step_time = [&](const StepPlan& plan) { return steps.emplace_back(OnCpu(plan)); };
  const Client& talker = rig.Submit(Ask("hi", 500));
  for (int step = 0; step < 5; ++step) rig.Step();
  const Client& reader = rig.Submit(rig.AskAbout(Noise(3000, 1) + "8" + Noise(1000, 2), 1));
  while (!reader.end) rig.Step();
  EXPECT_FALSE(talker.end);
  EXPECT_LE(std::ranges::max(steps), gap);
  // The bound is not kept by taking tiny steps.
  EXPECT_GT((rig.now - absl::UnixEpoch()) / std::ssize(steps), 0.7 * gap);

  rig.Run();
  steps.clear();
  rig.Submit(Ask(Noise(1024, 3), 1));
  rig.Run();
  EXPECT_EQ(steps.size(), 2);
}

TEST_P(TimingTest, PromptsGoOnWhenNoStepCanKeepTheGap) {
  Rig rig(Options(true, absl::Microseconds(1)));
  rig.step_time = OnCpu;
  const Client& talker = rig.Submit(Ask("hi", 150));
  rig.Step();
  const Client& reader = rig.Submit(Ask(Noise(300, 1), 1));
  while (!reader.end) rig.Step();
  EXPECT_FALSE(talker.end);
  rig.Run();
}

TEST(RecentText, FindsWhatFollowedWithinANamespaceAndStaysBounded) {
  RecentText recent;
  recent.Add("mine", std::vector{1, 2, 3, 4, 5, 6, 7});
  const std::vector ending = {9, 2, 3, 4, 5};
  const RecentText::Match match = recent.Find("mine", ending);
  EXPECT_EQ(match.tokens, 4);
  EXPECT_TRUE(std::ranges::equal(recent.From(match.place), std::vector{6, 7}));
  EXPECT_EQ(recent.Find("theirs", ending).tokens, 0);
  for (int i = 0; i < 8; ++i) recent.Add("mine", std::vector(RecentText::kMaxTokens / 8, 0));
  EXPECT_TRUE(recent.From(match.place).empty());
  EXPECT_EQ(recent.Find("mine", ending).tokens, 0);
}

TEST(Drafter, FollowsOtherSequencesAndStopsAtAPicture) {
  SlotPool pool(0);
  const RadixTree tree(pool, 0);
  RecentText recent;
  recent.Add("", std::vector{1, 2, 3, 4, 5, kMediaRowKey, 6});
  GuessRecord record;
  const std::vector text = {9, 1, 2, 3};
  Drafter drafter({tree, recent, record, ""}, text);
  std::vector<int32_t> draft;
  std::vector<float> chances;
  drafter.Draft(text, /*unknown=*/0, /*most=*/8, /*least_chance=*/0, draft, chances);
  EXPECT_EQ(draft, (std::vector{4, 5}));
  drafter.Draft(text, /*unknown=*/1, /*most=*/8, /*least_chance=*/0, draft, chances);
  EXPECT_EQ(draft, std::vector<int32_t>{5});
}

}  // namespace
}  // namespace pando
