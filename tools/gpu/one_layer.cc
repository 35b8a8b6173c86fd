#include "tools/gpu/one_layer.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "base/status_macros.h"

namespace pando {

ModelConfig OneLayerOf(ModelConfig config, int context) {
  config.layers = 1;
  config.windowed = {config.windowed.back()};
  config.vocabulary = std::min(config.vocabulary, 4096);
  config.max_positions = context;
  config.vision.reset();
  return config;
}

absl::StatusOr<std::unique_ptr<RankExecutor>> LoadForTrial(const ModelConfig& config, DType dtype,
                                                           int slots, Backend& backend,
                                                           Collective& collective,
                                                           bool shared_prefix_attention) {
  const RankOptions options = {.kv_dtype = dtype,
                               .max_rows = kTrialPrefillTokens,
                               .max_samples = kTrialPrefillTokens,
                               .shared_prefix_attention = shared_prefix_attention};
  ASSIGN_OR_RETURN(auto executor, RankExecutor::Load(config, *RandomCheckpoint(dtype), options,
                                                     backend, collective));
  RETURN_IF_ERROR(executor->AllocateKv(slots));
  return executor;
}

absl::StatusOr<std::vector<double>> Score(Executor& executor, std::span<const StepPlan> plans) {
  std::vector<double> logprobs;
  for (const StepPlan& plan : plans) {
    RETURN_IF_ERROR(executor.Launch(plan));
    ASSIGN_OR_RETURN(const StepResult result, executor.Finish());
    for (const SampleResult& sample : result.samples) {
      if (sample.token < 0) return absl::DataLossError("the logits are not finite");
      logprobs.push_back(sample.logprob);
    }
  }
  return logprobs;
}

absl::StatusOr<double> SecondsFor(Executor& executor, const StepPlan& plan) {
  constexpr int kRuns = 4;
  absl::Duration best = absl::InfiniteDuration();
  for (int run = 0; run < kRuns; ++run) {
    const absl::Time start = SteadyNow();
    RETURN_IF_ERROR(Score(executor, {&plan, 1}).status());
    best = std::min(best, SteadyNow() - start);
  }
  return absl::ToDoubleSeconds(best);
}

double ErrorOf(const ModelConfig& config, std::vector<double> got,
               const std::vector<double>& expected) {
  const auto count = static_cast<double>(expected.size());
  const double mean = std::accumulate(expected.begin(), expected.end(), 0.0) / count;
  double variance = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    got[i] = std::abs(got[i] - expected[i]);
    variance += (expected[i] - mean) * (expected[i] - mean) / count;
  }
  // Rounding can turn a near tie between two experts the other way, in a few rows.
  const size_t excused = config.experts > 0 ? got.size() / 8 : 0;
  std::ranges::sort(got, std::greater());
  return got[excused] / std::sqrt(variance);
}

void NoteFallbacks(std::span<const std::string> fallbacks, std::vector<std::string>& problems) {
  for (const std::string& operation : fallbacks) {
    problems.push_back(absl::StrFormat("the fast %s kernel failed its check", operation));
  }
}

void NoteError(std::string_view what_differs, double error, std::vector<std::string>& problems) {
  constexpr double kTolerance = 0.1;
  if (error <= kTolerance) return;
  problems.push_back(
      absl::StrFormat("%s by %.2f, and may by %.2f", what_differs, error, kTolerance));
}

}  // namespace pando
