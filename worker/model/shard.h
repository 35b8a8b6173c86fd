#ifndef PANDO_WORKER_MODEL_SHARD_H_
#define PANDO_WORKER_MODEL_SHARD_H_

#include "absl/status/statusor.h"
#include "kernels/operands.h"
#include "worker/model/config.h"

namespace pando {

struct Range {
  int first = 0;
  int count = 0;

  Range Times(int factor) const { return {first * factor, count * factor}; }
};

// Some inputs of a matrix whose product is summed over the ranks.
struct SummedPart {
  Range range;
  int leaf_cols = 0;
  LeafRange leaves;
};

// One rank's part of a vision tower and its projector.
struct TowerShard {
  bool whole = false;  // It is too narrow for so many ranks, so each runs all of it.
  int heads = 0;
  SummedPart attention;
  SummedPart mlp;
  SummedPart projector;
  int patch_cols = 0;  // The numbers of a patch, and zeros to align them.
};

// One rank's part of a model. The widths of leaves depend on the model alone.
struct Shard {
  int rank = 0;
  int ranks = 1;
  Range query_heads;
  Range kv_heads;  // With more ranks than KV heads, several ranks hold the same one.
  Range mlp;       // Of every expert alike.
  Range vocabulary;
  int padded_vocabulary = 0;  // The same on every rank, as all-gather needs.

  int attention_leaf_cols = 0;
  LeafRange attention_leaves;
  int mlp_leaf_cols = 0;
  LeafRange mlp_leaves;

  TowerShard tower;
};

// InvalidArgument if the model is too narrow for so many ranks.
absl::StatusOr<Shard> ShardOf(const ModelConfig& config, int rank, int ranks);

// All of a Workload but its KV type and limits.
Workload WorkloadOf(const ModelConfig& config, const Shard& shard);

}  // namespace pando

#endif  // PANDO_WORKER_MODEL_SHARD_H_
