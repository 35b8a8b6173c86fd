#ifndef PANDO_TOOLS_GPU_ONE_LAYER_H_
#define PANDO_TOOLS_GPU_ONE_LAYER_H_

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/executor/rank_executor.h"

// A model cut to one layer with random weights, which the trials of `pando check-gpu` run.

namespace pando {

inline constexpr int kTrialPrefillTokens = 512;  // The most rows in a step.

// Without its tower, and with so small a vocabulary that the layer takes most of a step.
ModelConfig OneLayerOf(ModelConfig config, int context);

// Its weights and its KV cache are of `dtype`.
absl::StatusOr<std::unique_ptr<RankExecutor>> LoadForTrial(const ModelConfig& config, DType dtype,
                                                           int slots, Backend& backend,
                                                           Collective& collective,
                                                           bool shared_prefix_attention = true);

// The log-probability of each sample of the steps.
absl::StatusOr<std::vector<double>> Score(Executor& executor, std::span<const StepPlan> plans);

// The quickest of a few runs.
absl::StatusOr<double> SecondsFor(Executor& executor, const StepPlan& plan);

// The largest difference, over the spread of `expected`. Unrelated scores give 1 or more.
double ErrorOf(const ModelConfig& config, std::vector<double> got,
               const std::vector<double>& expected);

// These add a sentence for each thing that is wrong.
void NoteFallbacks(std::span<const std::string> fallbacks, std::vector<std::string>& problems);
void NoteError(std::string_view what_differs, double error, std::vector<std::string>& problems);

}  // namespace pando

#endif  // PANDO_TOOLS_GPU_ONE_LAYER_H_
