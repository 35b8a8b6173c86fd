#include "tools/gpu/tower_trial.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "base/host_limits.h"
#include "base/status_macros.h"
#include "kernels/cpu/cpu_backend.h"
#include "tools/gpu/one_layer.h"

namespace pando {
namespace {

absl::StatusOr<std::vector<float>> Encode(Executor& executor, const StepPlan& plan) {
  RETURN_IF_ERROR(executor.Launch(plan));
  ASSIGN_OR_RETURN(StepResult result, executor.Finish());
  if (!std::ranges::all_of(result.features, [](float x) { return std::isfinite(x); })) {
    return absl::DataLossError("the tower's rows are not finite");
  }
  return std::move(result.features);
}

double WorstRow(const std::vector<float>& got, const std::vector<float>& expected, int cols) {
  double worst = 0;
  for (size_t first = 0; first < expected.size(); first += cols) {
    double distance = 0;
    double length = 0;
    for (size_t i = first; i < first + cols; ++i) {
      distance += (got[i] - expected[i]) * (got[i] - expected[i]);
      length += expected[i] * expected[i];
    }
    worst = std::max(worst, std::sqrt(distance / length));
  }
  return worst;
}

}  // namespace

VisionConfig LargeSiglip() {
  return {.layers = 26,
          .hidden = 1152,
          .heads = 16,
          .mlp = 4304,
          .image_size = 384,
          .patch_size = 14,
          .norm_epsilon = 1e-6F,
          .activation = Activation::kGeluTanh,
          .feature_layers = {26}};
}

absl::StatusOr<TowerTrial> TryTower(const ModelConfig& config, Backend& gpu,
                                    Collective& collective) {
  // The language model does not run.
  ModelConfig small = OneLayerOf(config, kTrialPrefillTokens);
  small.mlp = std::min(small.mlp, 256);
  small.vision = config.vision;
  const DType dtype = gpu.activation_dtype();
  ASSIGN_OR_RETURN(const auto on_gpu, LoadForTrial(small, dtype, 1, gpu, collective));
  SingleRank alone;
  const auto cpu = cpu::MakeBackend(std::make_shared<cpu::ThreadPool>(UsableCpus()));
  ASSIGN_OR_RETURN(const auto on_cpu, LoadForTrial(small, dtype, 1, *cpu, alone));

  const TowerInfo tower = *on_gpu->tower_info();
  StepPlan plan = {.encode = {.end_stage = tower.stages()}};
  plan.encode.pixels.resize(int64_t{VisionConfig::kChannels} * tower.tile_size * tower.tile_size);
  for (int64_t i = 0; float& pixel : plan.encode.pixels) {
    ++i;
    pixel = static_cast<float>(i * i % 509 - 254) / 128;
  }
  ASSIGN_OR_RETURN(const std::vector<float> got, Encode(*on_gpu, plan));
  ASSIGN_OR_RETURN(const std::vector<float> expected, Encode(*on_cpu, plan));
  ASSIGN_OR_RETURN(const double seconds, SecondsFor(*on_gpu, plan));
  return TowerTrial{.fallbacks = gpu.Fallbacks(),
                    .error = WorstRow(got, expected, tower.hidden),
                    .seconds = seconds,
                    .flops_per_second = tower.tile_flops / seconds};
}

std::vector<std::string> ProblemsOf(const TowerTrial& trial) {
  std::vector<std::string> problems;
  NoteFallbacks(trial.fallbacks, problems);
  NoteError("the tower's rows differ from the CPU's", trial.error, problems);
  return problems;
}

}  // namespace pando
