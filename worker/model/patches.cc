#include "worker/model/patches.h"

#include <algorithm>
#include <cstdint>

namespace pando {

std::vector<float> CutIntoPatches(const VisionConfig& config, std::span<const float> pixels,
                                  int cols) {
  const int64_t size = config.image_size;
  const int patch = config.patch_size;
  const int side = config.side();
  std::vector<float> rows(int64_t{config.rows()} * cols);
  for (int64_t i = 0; i < side * side; ++i) {
    const float* corner = &pixels[(i / side * size + i % side) * patch];
    float* out = &rows[(config.clip ? i + 1 : i) * cols];
    for (int channel = 0; channel < VisionConfig::kChannels; ++channel) {
      for (int y = 0; y < patch; ++y) {
        out = std::copy_n(corner + (channel * size + y) * size, patch, out);
      }
    }
  }
  return rows;
}

std::vector<float> PoolPatches(const VisionConfig& config, std::span<const float> features) {
  const int64_t width = config.feature_width();
  const int stride = config.pooling_stride;
  const int side = config.side();
  const int pooled_side = side / stride;
  const bool average = config.pooling == VisionConfig::Pooling::kAverage;
  std::vector<float> pooled(config.frame_rows() * width);
  for (int i = 0; i < config.frame_rows(); ++i) {
    const float* corner = &features[(i / pooled_side * side + i % pooled_side) * stride * width];
    const std::span<float> out(&pooled[i * width], width);
    std::copy_n(corner, width, out.begin());
    for (int j = 1; j < stride * stride; ++j) {
      const float* in = corner + (j / stride * side + j % stride) * width;
      for (int64_t k = 0; k < width; ++k)
        out[k] = average ? out[k] + in[k] : std::max(out[k], in[k]);
    }
    if (!average) continue;
    for (float& sum : out) sum /= static_cast<float>(stride * stride);
  }
  return pooled;
}

}  // namespace pando
