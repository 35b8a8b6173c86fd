#ifndef PANDO_WORKER_MODEL_CONFIG_H_
#define PANDO_WORKER_MODEL_CONFIG_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/dtype.h"
#include "worker/model/vision_config.h"

namespace pando {

// What differs between the supported families. All are one decoder with these switches.
struct ModelConfig {
  bool gpt2 = false;  // LayerNorm, learned positions, a GELU MLP, and its own tensor names.
  int layers = 0;
  int hidden = 0;
  int query_heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  int mlp = 0;
  int experts = 0;  // 0 for a plain MLP.
  int experts_per_token = 0;
  int vocabulary = 0;
  int max_positions = 0;

  float norm_epsilon = 0;
  bool tied_embeddings = false;
  bool qkv_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  bool head_norms = false;  // On each query and key.

  int window = 0;
  std::vector<bool> windowed;  // By layer.
  std::vector<float> rope_frequencies;
  float rope_scale = 1;

  std::optional<VisionConfig> vision;

  DType dtype = DType::kBF16;  // As the configuration states it. Tensors keep their own.
  std::vector<int32_t> end_tokens;
  uint64_t hash = 0;  // Of config.json's contents.
};

// `model` is a checkpoint's folder, a config.json, or a preset's name. A setting that would change
// the answers and is not supported is refused by name.
absl::StatusOr<ModelConfig> LoadModelConfig(const std::string& model);

}  // namespace pando

#endif  // PANDO_WORKER_MODEL_CONFIG_H_
