#ifndef PANDO_TOOLS_GPU_PREFIX_TRIAL_H_
#define PANDO_TOOLS_GPU_PREFIX_TRIAL_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/backend.h"
#include "kernels/collective.h"
#include "worker/model/config.h"

// Streams that decode behind one long prefix, in one layer of a model with random weights, with
// shared-prefix attention and without.

namespace pando {

inline constexpr int kTrialStreams = 32;
inline constexpr int kTrialPrefixTokens = 4000;

struct PrefixRun {
  std::vector<std::string> fallbacks;  // As Backend::Fallbacks.
  std::vector<double> logprobs;
  double step_seconds = 0;
};

// `gpu` must be newly opened, as the only rank.
absl::StatusOr<PrefixRun> RunBehindPrefix(const ModelConfig& config, int prefix_tokens,
                                          bool shared_prefix_attention, Backend& gpu,
                                          Collective& collective);

struct PrefixTrial {
  PrefixTrial(const ModelConfig& config, PrefixRun with, PrefixRun without);

  PrefixRun shared;
  PrefixRun separate;
  double error;  // Between the two, as in LayerTrial.
};

// A sentence for each thing that is wrong.
std::vector<std::string> ProblemsOf(const PrefixTrial& trial);

}  // namespace pando

#endif  // PANDO_TOOLS_GPU_PREFIX_TRIAL_H_
