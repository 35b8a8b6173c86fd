#include "worker/model/weights.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "worker/model/weight_lister.h"

namespace pando {
namespace {

class Lister : WeightLister {
 public:
  Lister(const ModelConfig& config, const Shard& shard, bool int8)
      : WeightLister({.norm = {.epsilon = config.norm_epsilon, .centered = config.gpt2},
                      .transposed = config.gpt2,
                      .int8 = int8}),
        config_(config),
        shard_(shard),
        queries_(shard.query_heads.Times(config.head_dim)),
        keys_(shard.kv_heads.Times(config.head_dim)),
        from_hidden_{config.hidden, {0, config.hidden}},
        from_heads_{config.query_heads * config.head_dim, queries_, shard.attention_leaf_cols},
        from_mlp_{config.mlp, shard.mlp, shard.mlp_leaf_cols} {}

  WeightList List(ModelWeights& weights) && {
    const bool gpt2 = config_.gpt2;
    AddVocabulary(gpt2 ? "transformer.wte" : "model.embed_tokens", config_.tied_embeddings,
                  weights.tokens);
    if (gpt2) {
      AddMatrix({Whole("transformer.wpe", config_.max_positions)}, from_hidden_, weights.positions);
    }
    weights.layers.resize(config_.layers);
    for (int i = 0; i < config_.layers; ++i) {
      gpt2 ? AddGpt2Layer(absl::StrCat("transformer.h.", i, "."), weights.layers[i])
           : AddLlamaLayer(absl::StrCat("model.layers.", i, "."), weights.layers[i]);
    }
    AddNorm(gpt2 ? "transformer.ln_f" : "model.norm", config_.hidden, weights.final_norm);
    if (!config_.tied_embeddings) AddVocabulary("lm_head", /*is_head=*/true, weights.head);
    return std::move(list_);
  }

 private:
  void AddLlamaLayer(const std::string& at, LayerWeights& layer) {
    const int kv_width = config_.kv_heads * config_.head_dim;
    AddNorm(at + "input_layernorm", config_.hidden, layer.attention_norm);
    AddLinear({{at + "self_attn.q_proj", from_heads_.inputs, queries_},
               {at + "self_attn.k_proj", kv_width, keys_},
               {at + "self_attn.v_proj", kv_width, keys_}},
              from_hidden_, config_.qkv_bias, layer.qkv);
    if (config_.head_norms) {
      AddNorm(at + "self_attn.q_norm", config_.head_dim, layer.query_norm);
      AddNorm(at + "self_attn.k_norm", config_.head_dim, layer.key_norm);
    }
    AddLinear({ToHidden(at + "self_attn.o_proj")}, from_heads_, config_.output_bias,
              layer.attention_output);
    AddNorm(at + "post_attention_layernorm", config_.hidden, layer.mlp_norm);
    if (config_.experts > 0) return AddExperts(at + "block_sparse_moe.", layer.experts);
    AddLinear({ToMlp(at + "mlp.gate_proj"), ToMlp(at + "mlp.up_proj")}, from_hidden_,
              config_.mlp_bias, layer.up);
    AddLinear({ToHidden(at + "mlp.down_proj")}, from_mlp_, config_.mlp_bias, layer.down);
  }

  void AddExperts(const std::string& at, ExpertWeights& experts) {
    AddMatrix({Whole(at + "gate", config_.experts)}, from_hidden_, experts.gate);
    MatrixEntry gate_up = {.target = &experts.gate_up, .int8 = style_.int8};
    MatrixEntry down = {.target = &experts.down, .int8 = style_.int8};
    for (int i = 0; i < config_.experts; ++i) {
      const std::string expert = absl::StrCat(at, "experts.", i, ".");
      AddStack({ToMlp(expert + "w1"), ToMlp(expert + "w3")}, from_hidden_, gate_up);
      AddStack({ToHidden(expert + "w2")}, from_mlp_, down);
    }
    list_.matrices.push_back(std::move(gate_up));
    list_.matrices.push_back(std::move(down));
  }

  void AddGpt2Layer(const std::string& at, LayerWeights& layer) {
    std::vector<Outputs> qkv;
    for (const int start : {0, config_.hidden, 2 * config_.hidden}) {
      qkv.push_back({at + "attn.c_attn", 3 * config_.hidden, {start + keys_.first, keys_.count}});
    }
    AddNorm(at + "ln_1", config_.hidden, layer.attention_norm);
    AddLinear(qkv, from_hidden_, true, layer.qkv);
    AddLinear({ToHidden(at + "attn.c_proj")}, from_heads_, true, layer.attention_output);
    AddNorm(at + "ln_2", config_.hidden, layer.mlp_norm);
    AddLinear({ToMlp(at + "mlp.c_fc")}, from_hidden_, true, layer.up);
    AddLinear({ToHidden(at + "mlp.c_proj")}, from_mlp_, true, layer.down);
  }

  Outputs ToHidden(std::string module) const { return Whole(std::move(module), config_.hidden); }
  Outputs ToMlp(std::string module) const { return {std::move(module), config_.mlp, shard_.mlp}; }

  void AddVocabulary(const std::string& module, bool is_head, const Weights*& target) {
    AddMatrix({{module, config_.vocabulary, shard_.vocabulary}}, from_hidden_, target);
    list_.matrices.back().rows = shard_.padded_vocabulary;
    list_.matrices.back().int8 = style_.int8 && is_head;
  }

  const ModelConfig& config_;
  const Shard& shard_;
  const Range queries_;
  const Range keys_;
  const Inputs from_hidden_;
  const Inputs from_heads_;
  const Inputs from_mlp_;
};

}  // namespace

WeightList ListWeights(const ModelConfig& config, const Shard& shard, ModelWeights& weights,
                       bool int8) {
  return Lister(config, shard, int8).List(weights);
}

}  // namespace pando
