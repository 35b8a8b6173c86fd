#ifndef PANDO_WORKER_MODEL_WEIGHTS_H_
#define PANDO_WORKER_MODEL_WEIGHTS_H_

#include <cstdint>
#include <vector>

#include "kernels/operands.h"
#include "worker/model/checkpoint.h"
#include "worker/model/config.h"
#include "worker/model/shard.h"

namespace pando {

struct Linear {
  const Weights* weights = nullptr;
  const float* bias = nullptr;
};

struct LayerWeights {
  NormWeights attention_norm;
  Linear qkv;
  NormWeights query_norm;
  NormWeights key_norm;
  Linear attention_output;
  NormWeights mlp_norm;
  Linear up;  // With a gated activation, [gate | up].
  Linear down;
  ExpertWeights experts;  // In place of `up` and `down`.
};

// One rank's weights, in its backend's memory.
struct ModelWeights {
  const Weights* tokens = nullptr;
  const Weights* positions = nullptr;
  std::vector<LayerWeights> layers;
  NormWeights final_norm;
  const Weights* head = nullptr;  // Null if it is `tokens`.
};

struct MatrixEntry {
  const Weights** target = nullptr;
  int rows = 0;  // Rows past the slices are zero.
  int cols = 0;  // So are columns past them.
  int leaf_cols = 0;
  bool transposed = false;  // The checkpoint has a column for each of our rows.
  bool int8 = false;
  // For each expert, or just once: the slices that stand one above another.
  std::vector<std::vector<Slice>> stacks;
};

struct VectorEntry {
  const float** target = nullptr;
  int size = 0;
  std::vector<Slice> slices;
};

// Numbers that stay on the host.
struct HostEntry {
  std::vector<float>* target = nullptr;
  Slice slice;
};

// Which parts of which tensors a rank holds. Loading and sizing both go by this list.
struct WeightList {
  std::vector<MatrixEntry> matrices;
  std::vector<VectorEntry> vectors;
  std::vector<HostEntry> on_host;
};

// Of the language model. The entries point into `weights`, for the loader to fill in. `int8` marks
// the matrices that multiply every token, but for the experts' gates, to be quantised.
WeightList ListWeights(const ModelConfig& config, const Shard& shard, ModelWeights& weights,
                       bool int8 = false);

}  // namespace pando

#endif  // PANDO_WORKER_MODEL_WEIGHTS_H_
