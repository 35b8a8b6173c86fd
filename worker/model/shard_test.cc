#include "worker/model/shard.h"

#include <map>
#include <string>
#include <utility>

#include "gtest/gtest.h"
#include "kernels/collective.h"
#include "worker/model/presets.h"
#include "worker/model/tower_weights.h"
#include "worker/model/weights.h"

namespace pando {
namespace {

TEST(Shard, HeadsSplitByWholeKvGroupsAndThenWithinThem) {
  const ModelConfig config = {
      .query_heads = 9, .kv_heads = 3, .head_dim = 64, .mlp = 1536, .vocabulary = 100};
  const auto heads = [&](int ranks) {
    std::vector<std::vector<int>> all;
    for (int rank = 0; rank < ranks; ++rank) {
      const Shard s = ShardOf(config, rank, ranks).value();
      all.push_back({s.query_heads.first, s.query_heads.count, s.kv_heads.first, s.kv_heads.count});
    }
    return all;
  };
  using Table = std::vector<std::vector<int>>;
  EXPECT_EQ(heads(2), Table({{0, 6, 0, 2}, {6, 3, 2, 1}}));
  EXPECT_EQ(heads(4), Table({{0, 2, 0, 1}, {2, 1, 0, 1}, {3, 3, 1, 1}, {6, 3, 2, 1}}));
}

TEST(Shard, RanksCoverEveryMatrixOfEveryPresetOnceInTheSameLeaves) {
  for (const std::string& preset : PresetNames()) {
    const ModelConfig config = LoadModelConfig(preset).value();
    for (int ranks = 1; ranks <= kMaxRanks; ++ranks) {
      SCOPED_TRACE(preset + " on " + std::to_string(ranks));
      std::map<std::string, int64_t> uncovered;
      int next_leaf = 0;
      for (int rank = 0; rank < ranks; ++rank) {
        const Shard shard = ShardOf(config, rank, ranks).value();
        EXPECT_EQ(shard.mlp_leaves.first, next_leaf);
        next_leaf += shard.mlp_leaves.count;
        ModelWeights weights;
        for (const MatrixEntry& entry : ListWeights(config, shard, weights).matrices) {
          if (entry.rows == config.experts) continue;  // Every rank holds the whole gate.
          for (const std::vector<Slice>& stack : entry.stacks) {
            for (const Slice& slice : stack) {
              ASSERT_LE(slice.row_range.first + slice.row_range.count, slice.rows);
              ASSERT_LE(slice.col_range.first + slice.col_range.count, slice.cols);
              ASSERT_EQ(slice.col_range.first % std::max(entry.leaf_cols, 1), 0);
              uncovered.try_emplace(slice.tensor, int64_t{slice.rows} * slice.cols);
              uncovered[slice.tensor] -= int64_t{slice.row_range.count} * slice.col_range.count;
            }
          }
        }
      }
      for (const auto& [tensor, count] : uncovered) ASSERT_EQ(count, 0) << tensor;
    }
  }
}

TEST(Shard, RanksCoverTheSummedWidthsOfATowerOnce) {
  const ModelConfig config = LoadModelConfig("llava-next-34b").value();
  for (const auto& [part, width] :
       {std::pair(&TowerShard::attention, 1024), std::pair(&TowerShard::mlp, 4096),
        std::pair(&TowerShard::projector, 7168)}) {
    const int leaf_cols = (ShardOf(config, 0, 1)->tower.*part).leaf_cols;
    for (int ranks = 1; ranks <= kMaxRanks; ++ranks) {
      int covered = 0;
      for (int rank = 0; rank < ranks; ++rank) {
        const SummedPart own = ShardOf(config, rank, ranks)->tower.*part;
        EXPECT_EQ(own.leaf_cols, leaf_cols);
        EXPECT_EQ(own.range.first, covered);
        EXPECT_EQ(own.leaves.first * leaf_cols, covered);
        covered += own.range.count;
      }
      EXPECT_EQ(covered, width);
    }
  }
}

TEST(Weights, Int8SparesGatesLookedUpTablesAndTheTower) {
  for (const std::string& preset : PresetNames()) {
    const ModelConfig config = LoadModelConfig(preset).value();
    const Shard shard = ShardOf(config, 0, 1).value();
    ModelWeights weights;
    for (const MatrixEntry& entry : ListWeights(config, shard, weights, /*int8=*/true).matrices) {
      const std::string& name = entry.stacks[0][0].tensor;
      const bool looked_up = name == "model.embed_tokens.weight" && !config.tied_embeddings;
      EXPECT_EQ(entry.int8, !looked_up && !name.ends_with("moe.gate.weight")) << name;
    }
    TowerWeights tower;
    for (const MatrixEntry& entry : ListTowerWeights(config, shard, tower).matrices) {
      EXPECT_FALSE(entry.int8);
    }
  }
}

}  // namespace
}  // namespace pando
