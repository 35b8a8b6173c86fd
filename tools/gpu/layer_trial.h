#ifndef PANDO_TOOLS_GPU_LAYER_TRIAL_H_
#define PANDO_TOOLS_GPU_LAYER_TRIAL_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/backend.h"
#include "kernels/collective.h"
#include "tools/gpu/one_layer.h"
#include "worker/model/config.h"

// One layer of a model at its real widths, with random weights, on a GPU and on the CPU. It reaches
// the kernels that the libraries choose for those widths, which a worker's check at start does not.

namespace pando {

struct LayerTrial {
  std::string device;                  // As Backend::Describe.
  std::vector<std::string> fallbacks;  // As Backend::Fallbacks.
  // How far log-probabilities are from the CPU's, over their spread. Unrelated ones are 1 or more.
  double prompt_error = 0;
  double decode_error = 0;
  double prefill_seconds = 0;  // For kTrialPrefillTokens.
  double decode_seconds = 0;   // For a step of one sequence.
};

// `gpu` must be newly opened, as the only rank.
absl::StatusOr<LayerTrial> TryLayer(ModelConfig config, Backend& gpu, Collective& collective);

// A sentence for each thing that is wrong.
std::vector<std::string> ProblemsOf(const LayerTrial& trial);

}  // namespace pando

#endif  // PANDO_TOOLS_GPU_LAYER_TRIAL_H_
