#ifndef PANDO_TOOLS_GPU_TOWER_TRIAL_H_
#define PANDO_TOOLS_GPU_TOWER_TRIAL_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/backend.h"
#include "kernels/collective.h"
#include "worker/model/config.h"

// A model's whole vision tower and projector, with random weights, on a GPU and on the CPU.

namespace pando {

struct TowerTrial {
  std::vector<std::string> fallbacks;  // As Backend::Fallbacks.
  double error = 0;    // The largest distance of a row from the CPU's, over that one's length.
  double seconds = 0;  // For a tile, from pixels to rows on the host.
  double flops_per_second = 0;
};

// SigLIP so400m at 384 pixels, whose heads of 72 have to be padded.
VisionConfig LargeSiglip();

// `config` has a tower. `gpu` must be newly opened, as the only rank.
absl::StatusOr<TowerTrial> TryTower(const ModelConfig& config, Backend& gpu,
                                    Collective& collective);

// A sentence for each thing that is wrong.
std::vector<std::string> ProblemsOf(const TowerTrial& trial);

}  // namespace pando

#endif  // PANDO_TOOLS_GPU_TOWER_TRIAL_H_
