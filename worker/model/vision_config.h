#ifndef PANDO_WORKER_MODEL_VISION_CONFIG_H_
#define PANDO_WORKER_MODEL_VISION_CONFIG_H_

#include <cstdint>
#include <vector>

#include "kernels/operands.h"

namespace pando {

// A vision transformer, and the projector that turns its rows into a language model's embeddings.
struct VisionConfig {
  enum class Pooling : uint8_t { kNone, kAverage, kMax };
  static constexpr int kChannels = 3;

  // CLIP has a class token and a norm before its first layer. SigLIP has a bias on its patches.
  bool clip = false;
  int layers = 0;  // Those that run: up to the last of `feature_layers`.
  int hidden = 0;
  int heads = 0;
  int mlp = 0;
  int image_size = 0;
  int patch_size = 0;
  float norm_epsilon = 0;
  Activation activation = Activation::kQuickGelu;

  // A row of features is these hidden states side by side, each after so many layers.
  std::vector<int> feature_layers;
  bool drops_first_row = false;  // The select strategy "default".
  Activation projector_activation = Activation::kGeluErf;
  bool projector_bias = true;

  bool tiled = false;                // Whether there is an `image_newline` row.
  Pooling pooling = Pooling::kNone;  // Of a clip's frames. kNone: the model takes no clips.
  int pooling_stride = 1;
  int32_t image_token = 0;
  int32_t video_token = -1;

  int head_dim() const { return hidden / heads; }
  int side() const { return image_size / patch_size; }  // In patches.
  int patch_numbers() const { return kChannels * patch_size * patch_size; }
  int feature_width() const { return hidden * static_cast<int>(feature_layers.size()); }
  // That go through the layers, and that come out of the projector for a tile and for a frame.
  int rows() const { return side() * side() + (clip ? 1 : 0); }
  int tile_rows() const { return rows() - (drops_first_row ? 1 : 0); }
  int frame_rows() const {
    const int pooled_side = side() / pooling_stride;
    return pooling == Pooling::kNone ? 0 : pooled_side * pooled_side;
  }
};

}  // namespace pando

#endif  // PANDO_WORKER_MODEL_VISION_CONFIG_H_
