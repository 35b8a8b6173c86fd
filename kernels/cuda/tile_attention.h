#ifndef PANDO_KERNELS_CUDA_TILE_ATTENTION_H_
#define PANDO_KERNELS_CUDA_TILE_ATTENTION_H_

#include <cstdint>
#include <vector>

#include "kernels/cuda/ops/library_calls.h"
#include "kernels/operands.h"

// A vision tower's attention as a pass of the paged kernel: one request, whose slots are the tile's
// own rows. One table of numbers, uploaded once, describes the pass for any count of rows.

namespace pando::cuda {

// The head size that the kernel takes the tower's heads as, with zeros added. 0 if there is none.
int PaddedHeadDim(const TowerWorkload& tower);

std::vector<int32_t> TileIndices(const TowerWorkload& tower);

// `indices` is a copy of TileIndices on the GPU. The caller sets the operands.
PagedAttentionCall TileAttention(const TowerWorkload& tower, const int32_t* indices, int rows);

}  // namespace pando::cuda

#endif  // PANDO_KERNELS_CUDA_TILE_ATTENTION_H_
