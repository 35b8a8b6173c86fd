// Sampling, on logits in two shards with padding.

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "kernels/testing/backend_suite.h"

namespace pando {
namespace {

constexpr float kLow = -40;

Logits Layout(const Workload& w, int rows) {
  return {nullptr, rows, 2, w.vocabulary / 2, w.vocabulary - 10, w.vocabulary - 15};
}

// Rows that are kLow but for the given tokens. Padding is high, to show if it is counted.
std::vector<float> Spread(const Logits& layout, const std::vector<std::map<int, float>>& rows) {
  std::vector<float> values;
  for (int shard = 0; shard < layout.shards; ++shard) {
    for (const std::map<int, float>& row : rows) {
      for (int token = shard * layout.shard_cols; token < (shard + 1) * layout.shard_cols;
           ++token) {
        values.push_back(row.contains(token) ? row.at(token)
                                             : (token < layout.vocabulary ? kLow : 50));
      }
    }
  }
  return values;
}

ForwardPlan WithLogitRows(ForwardPlan plan) {
  plan.logit_rows = plan.positions;
  return plan;
}

TEST_P(BackendSuite, ReportsTheModelsOwnLogprobsAndNeverATokenWithoutText) {
  Logits logits = Layout(workload(), 2);
  const int far = logits.shard_cols + 3;
  const std::map<int, float> row = {{5, 2}, {far, 2}, {9, 1}, {logits.sampleable, 3}};
  logits.data = PutFloats(Spread(logits, {{{far, 0.0F}}, row}));
  Start();
  Begin(WithLogitRows(PlanOf(2)));
  const StepResult result = End({.samples = {{.logit_row = 1, .top_logprobs = 3},
                                             {.logit_row = 1, .scored_token = 9, .top_logprobs = 0},
                                             {.logit_row = 1,
                                              .top_logprobs = 0,
                                              .temperature = 1e-9F,
                                              .uniform = 0.9F,
                                              .bias_end = 1},
                                             {.logit_row = 0, .temperature = 1, .uniform = 0.5F}},
                                 .biases = {{9, 5}}},
                                logits);

  const double log_total = std::log(2 * std::exp(2) + std::exp(1) + std::exp(3));
  ASSERT_EQ(result.samples.size(), 4);
  const SampleResult& greedy = result.samples[0];
  EXPECT_EQ(greedy.token, 5);
  EXPECT_NEAR(greedy.logprob, 2 - log_total, 1e-5);
  ASSERT_EQ(greedy.top_count, 3);
  EXPECT_EQ(std::vector(&greedy.top_tokens[0], &greedy.top_tokens[3]), std::vector({5, far, 9}));
  EXPECT_NEAR(greedy.top_logprobs[2], 1 - log_total, 1e-5);
  for (const int i : {1, 2}) {
    EXPECT_EQ(result.samples[i].token, 9);
    EXPECT_NEAR(result.samples[i].logprob, 1 - log_total, 1e-5);
  }
  EXPECT_EQ(result.samples[3].token, far);
}

TEST_P(BackendSuite, DrawsInProportionFromWhatTheFiltersKeep) {
  Logits logits = Layout(workload(), 1);
  const std::vector<int> tokens = {700, 3, 41, 1100, 42};  // Likeliest first.
  const std::vector<float> chances = {0.4F, 0.25F, 0.2F, 0.1F, 0.05F};
  std::map<int, float> row;
  for (int i = 0; i < 5; ++i) row[tokens[i]] = std::log(chances[i]);
  logits.data = PutFloats(Spread(logits, {row}));
  Start();

  const std::vector<std::pair<SampleRequest, int>> cases = {
      {{.temperature = 1}, 5},
      {{.temperature = 0.5F, .top_k = 1 << 30}, 5},
      {{.temperature = 2, .top_k = 2}, 2},
      {{.temperature = 1, .top_p = 0.7F}, 3},
      {{.temperature = 1, .top_k = 3, .top_p = 0.7F}, 2},
      {{.temperature = 1, .top_k = 2, .top_p = 0.6F}, 1},
      {{.temperature = 1, .top_p = 0}, 1},
      {{.temperature = 1, .min_p = 0.2F}, 4},
      {{.temperature = 1, .min_p = 1}, 1},
      {{.temperature = 1e-30F}, 1}};
  constexpr int kDraws = 40;
  for (auto [request, kept] : cases) {
    SCOPED_TRACE(testing::Message() << "temperature " << request.temperature << ", kept " << kept);
    SamplePlan plan;
    for (int i = 0; i < kDraws; ++i) {
      request.uniform = (static_cast<float>(i) + 0.5F) / kDraws;
      plan.samples.push_back(request);
    }
    Begin(WithLogitRows(PlanOf(1)));
    std::map<int, int> counts;
    for (const SampleResult& sample : End(plan, logits).samples) ++counts[sample.token];

    const auto weight = [&](int i) {
      return std::pow(chances[i] / chances[0], 1 / request.temperature);
    };
    double total = 0;
    for (int i = 0; i < kept; ++i) total += weight(i);
    for (int i = 0; i < kept; ++i) {
      EXPECT_NEAR(counts[tokens[i]], kDraws * weight(i) / total, 1) << tokens[i];
      counts.erase(tokens[i]);
    }
    EXPECT_TRUE(counts.empty()) << "drew " << counts.begin()->first;
  }
}

TEST_P(BackendSuite, AppliesPenaltiesAndMasks) {
  Logits logits = Layout(workload(), 2);
  logits.data = PutFloats(Spread(logits, {{{1, 4}, {2, 3}, {3, 1.5F}}, {{1, -2}, {2, -3}}}));
  Start();
  // The prompt is {2, 1}, and the output {1, 1}.
  const auto penalised = [](int row, float repetition, float presence, float frequency, int end) {
    return SampleRequest{.logit_row = row,
                         .repetition_penalty = repetition,
                         .presence_penalty = presence,
                         .frequency_penalty = frequency,
                         .output_begin = 2,
                         .history_end = end};
  };
  SamplePlan plan = {.samples = {penalised(0, 2.5F, 0, 0, 4),
                                 penalised(0, 3, 0, 0, 2),
                                 penalised(0, 1, 0.75F, 0, 4),
                                 penalised(0, 1, 2, 0, 4),
                                 penalised(0, 1, 0, 0.75F, 3),
                                 penalised(0, 1, 0, 0.75F, 4),
                                 {.logit_row = 1,
                                  .repetition_penalty = 2,
                                  .history_begin = 1,
                                  .output_begin = 2,
                                  .history_end = 2},
                                 {.mask_begin = 1},
                                 {.temperature = 1, .uniform = 0.5F, .mask_begin = 1}},
                     .history = {2, 1, 1, 1},
                     .masks = std::vector<uint32_t>(1 + (logits.sampleable + 31) / 32)};
  plan.masks[1] = 1U << 3;
  plan.masks[2] = 1;
  Begin(WithLogitRows(PlanOf(2)));
  std::vector<int> drawn;
  for (const SampleResult& sample : End(plan, logits).samples) drawn.push_back(sample.token);
  EXPECT_EQ(drawn, std::vector({1, 3, 1, 2, 1, 2, 2, 3, 3}));
}

TEST_P(BackendSuite, LogitsThatAreNotFiniteFailOnlyTheirOwnSample) {
  Logits logits = Layout(workload(), 3);
  logits.data = PutFloats(Spread(logits, {{{7, NAN}, {8, 1}}, {{8, 1.0F}}, {{7, INFINITY}}}));
  Start();
  Begin(WithLogitRows(PlanOf(3)));
  const StepResult result =
      End({.samples = {{.logit_row = 0}, {.logit_row = 1}, {.logit_row = 2, .temperature = 1}}},
          logits);
  EXPECT_EQ(result.samples[0].token, -1);
  EXPECT_EQ(result.samples[1].token, 8);
  EXPECT_EQ(result.samples[2].token, -1);
}

TEST_P(BackendSuite, SecondStepUsesTokensThatTheFirstHasYetToReport) {
  Logits logits = Layout(workload(), 2);
  logits.data = PutFloats(Spread(logits, {{{4, 1.0F}}, {{11, 2}, {12, 1}}}));
  const HostMatrix table = Random(16, workload().hidden);
  const Weights* packed = Pack({table});
  const Rows embedded = Blank(2, table.cols);
  Start();
  Begin(WithLogitRows(PlanOf(2)));
  backend_->Sample({.samples = {{.logit_row = 0}, {.logit_row = 1}}}, logits);
  Begin(WithLogitRows(PlanOf({PendingToken(1), PendingToken(0)})));
  backend_->EmbedTokens(*packed, 0, {Padded(embedded)});
  backend_->Sample({.samples = {{.logit_row = 1, .presence_penalty = 2, .history_end = 1}},
                    .history = {PendingToken(1)}},
                   logits);

  EXPECT_EQ(backend_->FinishStep()->samples[1].token, 11);
  EXPECT_EQ(backend_->FinishStep()->samples[0].token, 12);
  const HostMatrix got = Get(embedded);
  EXPECT_TRUE(std::equal(table[11], table[12], got[0]));
  EXPECT_TRUE(std::equal(table[4], table[5], got[1]));
}

}  // namespace
}  // namespace pando
