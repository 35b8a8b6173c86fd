#include "kernels/cuda/tile_attention.h"

#include <numeric>

namespace pando::cuda {

int PaddedHeadDim(const TowerWorkload& tower) {
  if (tower.heads == 0 || tower.head_dim > 128) return 0;
  return tower.head_dim <= 64 ? 64 : 128;
}

// For each n up to the tower's rows: n, then as many zeros, then the pairs (0, n).
std::vector<int32_t> TileIndices(const TowerWorkload& tower) {
  const int64_t count = tower.rows + 1;
  std::vector<int32_t> indices(4 * count);
  std::iota(indices.begin(), indices.begin() + count, 0);
  for (int32_t n = 0; n < count; ++n) indices[2 * (count + n) + 1] = n;
  return indices;
}

PagedAttentionCall TileAttention(const TowerWorkload& tower, const int32_t* indices, int rows) {
  const int64_t count = tower.rows + 1;
  const int32_t* counting = indices;
  const int32_t* zeros = indices + count;
  const int32_t* zero_and_rows = indices + 2 * (count + rows);
  return {.pass = {.requests = {1, zero_and_rows, zero_and_rows, counting + rows},
                   .tile = kUnmaskedTile,
                   .items = (rows + kUnmaskedTile - 1) / kUnmaskedTile,
                   .owners = zeros,
                   .query_tiles = counting,
                   .key_chunks = zeros,
                   .chunk_size = counting + rows,
                   .out_starts = zeros},
          .slot_tables = counting};
}

}  // namespace pando::cuda
