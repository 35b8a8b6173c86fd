#include "worker/model/tower_weights.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "worker/model/weight_lister.h"

namespace pando {
namespace {

class TowerLister : WeightLister {
 public:
  TowerLister(const VisionConfig& config, const TowerShard& shard, int text_hidden)
      : WeightLister({.norm = {.epsilon = config.norm_epsilon, .centered = true}}),
        config_(config),
        shard_(shard),
        text_hidden_(text_hidden) {}

  WeightList List(TowerWeights& weights) && {
    AddEmbeddings("vision_tower.embeddings.", weights);
    if (config_.clip) AddNorm("vision_tower.pre_layrnorm", config_.hidden, weights.first_norm);
    weights.layers.resize(config_.layers);
    for (int i = 0; i < config_.layers; ++i) {
      AddLayer(absl::StrCat("vision_tower.encoder.layers.", i, "."), weights.layers[i]);
    }
    AddProjector("multi_modal_projector.", weights);
    if (config_.tiled) AddHostVector("image_newline", text_hidden_, weights.newline);
    return std::move(list_);
  }

 private:
  static Inputs All(int inputs) { return {inputs, {0, inputs}}; }
  static Inputs Some(int inputs, const SummedPart& part) {
    return {inputs, part.range, part.leaf_cols};
  }

  void AddEmbeddings(const std::string& at, TowerWeights& weights) {
    const int hidden = config_.hidden;
    const int rows = config_.rows();
    AddLinear({Whole(at + "patch_embedding", hidden)}, All(config_.patch_numbers()), !config_.clip,
              weights.patches);
    list_.matrices.back().cols = shard_.patch_cols;
    list_.on_host.push_back(
        {&weights.positions,
         {at + "position_embedding.weight", rows, hidden, {0, rows}, {0, hidden}}});
    if (config_.clip) AddHostVector(at + "class_embedding", hidden, weights.class_token);
  }

  void AddLayer(const std::string& at, LayerWeights& layer) {
    const int hidden = config_.hidden;
    const Range heads = shard_.attention.range;
    AddNorm(at + "layer_norm1", hidden, layer.attention_norm);
    AddLinear({{at + "self_attn.q_proj", hidden, heads},
               {at + "self_attn.k_proj", hidden, heads},
               {at + "self_attn.v_proj", hidden, heads}},
              All(hidden), true, layer.qkv);
    AddLinear({Whole(at + "self_attn.out_proj", hidden)}, Some(hidden, shard_.attention), true,
              layer.attention_output);
    AddNorm(at + "layer_norm2", hidden, layer.mlp_norm);
    AddLinear({{at + "mlp.fc1", config_.mlp, shard_.mlp.range}}, All(hidden), true, layer.up);
    AddLinear({Whole(at + "mlp.fc2", hidden)}, Some(config_.mlp, shard_.mlp), true, layer.down);
  }

  void AddProjector(const std::string& at, TowerWeights& weights) {
    AddLinear({{at + "linear_1", text_hidden_, shard_.projector.range}},
              All(config_.feature_width()), config_.projector_bias, weights.projector_in);
    AddLinear({Whole(at + "linear_2", text_hidden_)}, Some(text_hidden_, shard_.projector), false,
              weights.projector_out);
    if (config_.projector_bias)
      AddHostVector(at + "linear_2.bias", text_hidden_, weights.projector_out_bias);
  }

  void AddHostVector(std::string tensor, int size, std::vector<float>& target) {
    list_.on_host.push_back({&target, {std::move(tensor), size, 0, {0, size}}});
  }

  const VisionConfig& config_;
  const TowerShard& shard_;
  const int text_hidden_;
};

}  // namespace

WeightList ListTowerWeights(const ModelConfig& config, const Shard& shard, TowerWeights& weights) {
  if (!config.vision) return {};
  return TowerLister(*config.vision, shard.tower, config.hidden).List(weights);
}

}  // namespace pando
