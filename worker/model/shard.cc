#include "worker/model/shard.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "kernels/collective.h"

namespace pando {
namespace {

// Widths that are multiples of this suit every backend's vectors.
constexpr int kAlignment = 16;

int DivideUp(int a, int b) { return (a + b - 1) / b; }
int AlignedPart(int total, int parts) { return DivideUp(total, parts * kAlignment) * kAlignment; }

// Earlier parts are the larger.
Range Part(int total, int part, int parts) {
  return {part * (total / parts) + std::min(part, total % parts),
          total / parts + (part < total % parts ? 1 : 0)};
}

void SplitHeads(const ModelConfig& config, Shard& shard) {
  const int group = config.query_heads / config.kv_heads;
  if (shard.ranks <= config.kv_heads) {
    shard.kv_heads = Part(config.kv_heads, shard.rank, shard.ranks);
    shard.query_heads = shard.kv_heads.Times(group);
    return;
  }
  for (int head = 0; head < config.kv_heads; ++head) {
    const Range holders = Part(shard.ranks, head, config.kv_heads);
    if (shard.rank >= holders.first + holders.count) continue;
    shard.kv_heads = {head, 1};
    shard.query_heads = Part(group, shard.rank - holders.first, holders.count);
    shard.query_heads.first += head * group;
    return;
  }
}

SummedPart SplitLeaves(int width, int leaf_cols, int rank, int ranks) {
  const int total = DivideUp(width, leaf_cols);
  const Range leaves = Part(total, rank, ranks);
  Range range = leaves.Times(leaf_cols);
  range.count = std::min(range.count, width - range.first);
  return {range, leaf_cols, {leaves.first, leaves.count, total}};
}

TowerShard TowerShardOf(const ModelConfig& config, int rank, int ranks) {
  const VisionConfig& vision = *config.vision;
  const int leaf_heads = std::max(1, vision.heads / kMaxRanks);
  TowerShard shard = {
      .attention = SplitLeaves(vision.hidden, leaf_heads * vision.head_dim(), rank, ranks),
      .mlp = SplitLeaves(vision.mlp, AlignedPart(vision.mlp, kMaxRanks), rank, ranks),
      .projector = SplitLeaves(config.hidden, AlignedPart(config.hidden, kMaxRanks), rank, ranks),
      .patch_cols = AlignedPart(vision.patch_numbers(), 1)};
  shard.heads = shard.attention.range.count / vision.head_dim();
  if (ranks > std::min({shard.attention.leaves.total, shard.mlp.leaves.total,
                        shard.projector.leaves.total})) {
    shard = TowerShardOf(config, 0, 1);
    shard.whole = true;
  }
  return shard;
}

TowerWorkload TowerWorkloadOf(const ModelConfig& config, const TowerShard& shard) {
  if (!config.vision) return {};
  const VisionConfig& vision = *config.vision;
  return {.rows = vision.rows(),
          .heads = shard.heads,
          .head_dim = vision.head_dim(),
          .widest = std::max({shard.patch_cols, 3 * shard.attention.range.count,
                              shard.mlp.range.count, vision.feature_width(), config.hidden})};
}

}  // namespace

absl::StatusOr<Shard> ShardOf(const ModelConfig& config, int rank, int ranks) {
  Shard shard = {.rank = rank, .ranks = ranks};
  shard.mlp_leaf_cols = AlignedPart(config.mlp, kMaxRanks);
  const int mlp_leaves = DivideUp(config.mlp, shard.mlp_leaf_cols);
  const int most = std::min({kMaxRanks, config.query_heads, mlp_leaves});
  if (ranks < 1 || ranks > most) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--tp is ", ranks, ", but this model, with ", config.query_heads,
        " attention heads and an MLP ", config.mlp, " wide, splits over 1 to ", most, " ranks"));
  }

  SplitHeads(config, shard);
  // A leaf is the most heads that no number of ranks would part.
  const int leaf_heads = config.kv_heads >= kMaxRanks ? config.query_heads / config.kv_heads : 1;
  shard.attention_leaf_cols = leaf_heads * config.head_dim;
  shard.attention_leaves = {shard.query_heads.first / leaf_heads,
                            shard.query_heads.count / leaf_heads, config.query_heads / leaf_heads};

  const SummedPart mlp = SplitLeaves(config.mlp, shard.mlp_leaf_cols, rank, ranks);
  shard.mlp = mlp.range;
  shard.mlp_leaves = mlp.leaves;

  shard.padded_vocabulary = AlignedPart(config.vocabulary, ranks);
  const int first_token = rank * shard.padded_vocabulary;
  shard.vocabulary = {first_token,
                      std::clamp(config.vocabulary - first_token, 0, shard.padded_vocabulary)};
  if (config.vision) shard.tower = TowerShardOf(config, rank, ranks);
  return shard;
}

Workload WorkloadOf(const ModelConfig& config, const Shard& shard) {
  return {.layers = config.layers,
          .hidden = config.hidden,
          .query_heads = shard.query_heads.count,
          .kv_heads = shard.kv_heads.count,
          .head_dim = config.head_dim,
          .window = config.window,
          .mlp = shard.mlp.count,
          .mlp_leaves = shard.mlp_leaves.count,
          .experts = config.experts,
          .experts_per_token = config.experts_per_token,
          .vocabulary = shard.padded_vocabulary * shard.ranks,
          .rope_frequencies = config.rope_frequencies,
          .rope_scale = config.rope_scale,
          .tower = TowerWorkloadOf(config, shard.tower),
          .max_context = config.max_positions};
}

}  // namespace pando
