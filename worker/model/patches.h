#ifndef PANDO_WORKER_MODEL_PATCHES_H_
#define PANDO_WORKER_MODEL_PATCHES_H_

#include <span>
#include <vector>

#include "worker/model/vision_config.h"

// What the host does to a tower's rows, which stand for a square of patches, line by line.

namespace pando {

// A row of `cols` for each patch, after one of zeros for any class token. Both `pixels` and a row
// are [channel][y][x]. Pixels past the last whole patch are dropped.
std::vector<float> CutIntoPatches(const VisionConfig& config, std::span<const float> pixels,
                                  int cols);

// The average or the maximum of each block of neighbouring patches' features.
std::vector<float> PoolPatches(const VisionConfig& config, std::span<const float> features);

}  // namespace pando

#endif  // PANDO_WORKER_MODEL_PATCHES_H_
