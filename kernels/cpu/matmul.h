#ifndef PANDO_KERNELS_CPU_MATMUL_H_
#define PANDO_KERNELS_CPU_MATMUL_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/cpu/arena.h"
#include "kernels/cpu/int8_matrix.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/operands.h"

namespace pando::cpu {

// A weight matrix, at its stored width or quantised, laid out for this processor's vectors.
struct PackedMatrix {
  int rows = 0;
  int cols = 0;
  int leaf_cols = 0;
  DType dtype = DType::kF32;
  void* panels = nullptr;
  // Instead of `panels`. Its owner keeps room in `scratch` for the rows of an input.
  std::optional<Int8Matrix> int8;
  std::vector<char>* scratch = nullptr;

  int leaves() const { return (cols + leaf_cols - 1) / leaf_cols; }
};

absl::StatusOr<PackedMatrix> PackMatrix(const MatrixSource& source, Arena& arena, ThreadPool& pool);

// Writes the `cols` numbers of one row.
void UnpackRow(const PackedMatrix& matrix, int row, float* out);

// out[rows][matrix.rows] = in[rows][matrix.cols] · matrixᵀ, with `leaf_stride` as in Partials.
void Multiply(const float* in, int rows, const PackedMatrix& matrix, float* out,
              int64_t leaf_stride, ThreadPool& pool);

// out = the first leaf + the second + ..., in that order, as Multiply adds them.
void SumLeaves(const float* leaves, int count, int64_t leaf_stride, Rows out, ThreadPool& pool);

// The vector instructions that were chosen for this processor, such as "AVX2".
const char* VectorInstructions();

}  // namespace pando::cpu

#endif  // PANDO_KERNELS_CPU_MATMUL_H_
