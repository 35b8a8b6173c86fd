#ifndef PANDO_WORKER_MODEL_TOWER_WEIGHTS_H_
#define PANDO_WORKER_MODEL_TOWER_WEIGHTS_H_

#include <vector>

#include "worker/model/weights.h"

namespace pando {

// One rank's weights of a vision tower and its projector.
struct TowerWeights {
  Linear patches;
  NormWeights first_norm;  // Only CLIP's.
  std::vector<LayerWeights> layers;
  Linear projector_in;
  Linear projector_out;  // Without its bias.

  // On the host. Empty if the model has none.
  std::vector<float> positions;
  std::vector<float> class_token;
  std::vector<float> projector_out_bias;
  std::vector<float> newline;
};

// As ListWeights. Empty for a text model. Layers whose output is not used are left out.
WeightList ListTowerWeights(const ModelConfig& config, const Shard& shard, TowerWeights& weights);

}  // namespace pando

#endif  // PANDO_WORKER_MODEL_TOWER_WEIGHTS_H_
