#ifndef PANDO_KERNELS_CPU_INT8_MATRIX_H_
#define PANDO_KERNELS_CPU_INT8_MATRIX_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/cpu/arena.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/operands.h"

namespace pando::cpu {

// A matrix of 8-bit weights. Its inputs are cut into blocks that no leaf parts. In each block a row
// of weights has one scale, and a row of inputs is rounded to 16 bits with one scale. A block's dot
// product is then an exact integer however it is computed, and blocks are added in order.
struct Int8Matrix {
  static constexpr int kMaxBlockCols = 192;

  struct Block {
    // A step takes four inputs, the last of them perhaps padding.
    int steps() const { return (cols + 3) / 4; }

    int first_col;
    int cols;
    int leaf;
    bool starts_leaf;
    bool ends_leaf;
    int offset;  // The steps of the blocks before, and one more for each one's scales.
  };

  // The scratch memory that Multiply needs for each row of its input.
  int64_t input_bytes() const { return int64_t{8} * size; }

  int rows = 0;
  int cols = 0;
  std::vector<Block> blocks;
  int size = 0;  // The offset after the last block.
  int8_t* planes = nullptr;
  int64_t plane_bytes = 0;
};

absl::StatusOr<Int8Matrix> Quantize(const MatrixSource& source, Arena& arena, ThreadPool& pool);

// These are as in matmul.h.
void UnpackRow(const Int8Matrix& matrix, int row, float* out);
void Multiply(const float* in, int rows, const Int8Matrix& matrix, float* out, int64_t leaf_stride,
              void* scratch, ThreadPool& pool);

}  // namespace pando::cpu

#endif  // PANDO_KERNELS_CPU_INT8_MATRIX_H_
