#include "worker/model/decoder.h"

#include <utility>

#include "base/status_macros.h"

namespace pando {
namespace {

std::array<int, Decoder::kLogits> Widths(const ModelConfig& config, const Workload& w) {
  const int mlp = w.experts > 0 ? 0 : w.mlp;  // Experts work in the backend's own scratch memory.
  return {w.hidden,
          w.hidden,
          (w.query_heads + 2 * w.kv_heads) * w.head_dim,
          w.query_heads * w.head_dim,
          config.gpt2 ? mlp : 2 * mlp,
          mlp};
}

}  // namespace

std::array<int64_t, Decoder::kBuffers> Decoder::BufferBytes(const ModelConfig& config,
                                                            const Workload& workload,
                                                            DType activations) {
  std::array<int64_t, kBuffers> bytes;
  const auto widths = Widths(config, workload);
  for (int i = 0; i < kLogits; ++i) {
    bytes[i] = int64_t{workload.max_rows} * widths[i] * SizeOf(activations);
  }
  bytes[kLogits] = int64_t{workload.max_samples} * workload.vocabulary * SizeOf(DType::kF32);
  return bytes;
}

Decoder::Decoder(ModelConfig config, const Shard& shard, ModelWeights weights, Backend& backend,
                 Collective& collective)
    : config_(std::move(config)),
      shard_(shard),
      weights_(std::move(weights)),
      backend_(backend),
      collective_(collective) {}

absl::Status Decoder::Allocate(const Workload& workload) {
  widths_ = Widths(config_, workload);
  const auto bytes = BufferBytes(config_, workload, backend_.activation_dtype());
  for (int i = 0; i < kBuffers; ++i) {
    if (bytes[i] == 0) continue;
    ASSIGN_OR_RETURN(buffers_[i], backend_.Allocate(bytes[i]));
  }
  return absl::OkStatus();
}

void Decoder::Forward(const StepShape& shape) {
  int count = shape.rows;
  const auto rows = [&](Buffer buffer) { return Rows{buffers_[buffer], count, widths_[buffer]}; };
  Rows residual = rows(kResidual);
  // Each block's input and then its output, which the next norm adds to the residual.
  Rows x = rows(kStream);

  const LeafRange one_leaf = {shard_.rank, 1, shard_.ranks};
  backend_.EmbedTokens(*weights_.tokens, shard_.vocabulary.first,
                       collective_.Stage(residual, one_leaf));
  collective_.AllReduce(residual, one_leaf);
  Rows delta;
  const float* delta_bias = nullptr;
  if (weights_.positions != nullptr) {
    backend_.EmbedPositions(*weights_.positions, x);
    delta = x;
  }

  for (int i = 0; i < config_.layers; ++i) {
    const LayerWeights& layer = weights_.layers[i];
    backend_.AddAndNorm(delta, delta_bias, residual, layer.attention_norm, x);
    backend_.Matmul(x, *layer.qkv.weights, layer.qkv.bias, rows(kQkv));
    backend_.RotateAndStore(i, layer.query_norm, layer.key_norm, rows(kQkv));
    // The rest of the last layer serves only the logits.
    const bool last = i == config_.layers - 1;
    if (last && shape.logit_rows == 0) return;
    backend_.Attend(i, config_.windowed[i], rows(kQkv), rows(kHeads));
    if (last) count = residual.rows = x.rows = backend_.KeepLogitRows(rows(kHeads), residual);
    Project(rows(kHeads), layer.attention_output, shard_.attention_leaves, x);

    backend_.AddAndNorm(x, layer.attention_output.bias, residual, layer.mlp_norm, x);
    if (config_.experts > 0) {
      backend_.RunExperts(x, layer.experts, collective_.Stage(x, shard_.mlp_leaves));
      collective_.AllReduce(x, shard_.mlp_leaves);
    } else {
      backend_.Matmul(x, *layer.up.weights, layer.up.bias, rows(kWide));
      backend_.Activate(config_.gpt2 ? Activation::kGeluTanh : Activation::kGatedSilu, rows(kWide),
                        rows(kActivated));
      Project(rows(kActivated), layer.down, shard_.mlp_leaves, x);
    }
    delta = x;
    delta_bias = layer.down.bias;
  }

  backend_.AddAndNorm(delta, delta_bias, residual, weights_.final_norm, x);
  float* all = logits(shape).data;
  const int64_t share = int64_t{shape.logit_rows} * shard_.padded_vocabulary;
  backend_.ComputeLogits(x, weights_.head != nullptr ? *weights_.head : *weights_.tokens,
                         all + shard_.rank * share);
  collective_.AllGather(all, share);
}

// The bias is left for the next norm to add, once.
void Decoder::Project(Rows in, const Linear& linear, LeafRange leaves, Rows out) {
  backend_.MatmulPartials(in, *linear.weights, collective_.Stage(out, leaves));
  collective_.AllReduce(out, leaves);
}

Logits Decoder::logits(const StepShape& shape) const {
  return {.data = static_cast<float*>(buffers_[kLogits]),
          .rows = shape.logit_rows,
          .shards = shard_.ranks,
          .shard_cols = shard_.padded_vocabulary,
          .vocabulary = config_.vocabulary,
          .sampleable = config_.vocabulary};
}

}  // namespace pando
