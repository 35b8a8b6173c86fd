#include "kernels/cpu/matmul.h"

#include <algorithm>
#include <vector>

#include "base/status_macros.h"
#include "kernels/cpu/element_type.h"
#include "kernels/cpu/pieces.h"
#include "kernels/cpu/rowwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul.cc"
#include "hwy/foreach_target.h"

#include "kernels/cpu/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pando::cpu::HWY_NAMESPACE {

int PairCols() { return kPairCols; }
const char* TargetName() { return hwy::TargetName(HWY_TARGET); }

template <typename T>
T* PanelColumn(const PackedMatrix& matrix, int row) {
  const int64_t panel = row / kPanelCols;
  return static_cast<T*>(matrix.panels) + panel * matrix.cols * kPanelCols +
         PanelIndex<T>(row % kPanelCols);
}

template <typename T>
void PackTyped(const void* from, int first_row, int count, const PackedMatrix& matrix) {
  // A block at a time, so that the part of the panel being written stays in the nearest cache.
  constexpr int kBlock = 256;
  for (int begin = 0; begin < matrix.cols; begin += kBlock) {
    const int64_t end = std::min(matrix.cols, begin + kBlock);
    for (int row = 0; row < count; ++row) {
      const T* in = static_cast<const T*>(from) + int64_t{row} * matrix.cols;
      T* out = PanelColumn<T>(matrix, first_row + row);
      for (int64_t col = begin; col < end; ++col) out[col * kPanelCols] = in[col];
    }
  }
}

void PackRows(const void* from, int first_row, int count, const PackedMatrix& matrix) {
  PANDO_WITH_ELEMENT_TYPE(matrix.dtype, PackTyped, from, first_row, count, matrix);
}

template <typename T>
void UnpackTyped(const PackedMatrix& matrix, int row, float* out) {
  const T* in = PanelColumn<T>(matrix, row);
  for (int64_t col = 0; col < matrix.cols; ++col) {
    out[col] = hwy::ConvertScalarTo<float>(in[col * kPanelCols]);
  }
}

void Unpack(const PackedMatrix& matrix, int row, float* out) {
  PANDO_WITH_ELEMENT_TYPE(matrix.dtype, UnpackTyped, matrix, row, out);
}

// The matrix's last pair has only `cols` real columns, so its tiles go through a buffer.
template <typename T>
void MultiplyLastPair(const Product<T>& whole, int rows, int cols) {
  const int piece = whole.leaf_stride == 0 ? whole.depth : whole.leaf_depth;
  float buffer[kTileRows][kPairCols];
  for (int64_t begin = 0, leaf = 0; begin < whole.depth; begin += piece, ++leaf) {
    for (int row = 0; row < rows; row += kTileRows) {
      Product<T> part = whole;
      part.left += row * whole.left_stride + begin;
      part.panels += begin * kPanelCols;
      part.depth = std::min<int>(piece, whole.depth - static_cast<int>(begin));
      part.out = buffer[0];
      part.out_stride = kPairCols;
      part.leaf_stride = 0;
      const int count = std::min(kTileRows, rows - row);
      MultiplyPair<true>(part, count);
      float* out = whole.out + leaf * whole.leaf_stride + row * whole.out_stride;
      for (int r = 0; r < count; ++r) std::copy_n(buffer[r], cols, out + r * whole.out_stride);
    }
  }
}

template <typename T>
void MultiplyTyped(const float* in, int rows, const PackedMatrix& matrix, int first_pair,
                   int end_pair, float* out, int64_t leaf_stride) {
  const auto from = [&](int col) {
    return Product<T>{.left = in,
                      .left_stride = matrix.cols,
                      .panels = PanelColumn<T>(matrix, col),
                      .panel_stride = int64_t{matrix.cols} * kPanelCols,
                      .depth = matrix.cols,
                      .leaf_depth = matrix.leaf_cols,
                      .out = out + col,
                      .out_stride = matrix.rows,
                      .leaf_stride = leaf_stride};
  };
  if (rows == 1) {
    // One row waits only for memory, which is quickest when it is read as four long streams.
    const int quarter = (std::min(end_pair, matrix.rows / kPairCols) - first_pair) / 2;
    const Product<T> product = from(first_pair * kPairCols);
    for (int panel = 0; panel < quarter; ++panel)
      MultiplyTile<1, 4, true>(product, 0, panel, {}, quarter);
    first_pair += 2 * quarter;
  }
  for (int col = first_pair * kPairCols; col < end_pair * kPairCols; col += kPairCols) {
    const Product<T> pair = from(col);
    if (col + kPairCols > matrix.rows) {
      MultiplyLastPair(pair, rows, matrix.rows - col);
    } else if (rows <= kTileRows) {
      MultiplyPair<true>(pair, rows);
    } else {
      // While a panel is used, the next arrives.
      MultiplyPair<false>(pair, rows, pair.panels + pair.panel_stride,
                          2 * pair.panel_stride * sizeof(T));
    }
  }
}

void MultiplyBlock(const float* in, int rows, const PackedMatrix& matrix, int first_pair,
                   int end_pair, float* out, int64_t leaf_stride) {
  PANDO_WITH_ELEMENT_TYPE(matrix.dtype, MultiplyTyped, in, rows, matrix, first_pair, end_pair, out,
                          leaf_stride);
}

}  // namespace pando::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pando::cpu {

HWY_EXPORT(PairCols);
HWY_EXPORT(TargetName);
HWY_EXPORT(PackRows);
HWY_EXPORT(Unpack);
HWY_EXPORT(MultiplyBlock);

namespace {

constexpr int kBlockRows = 48;

}  // namespace

absl::StatusOr<PackedMatrix> PackMatrix(const MatrixSource& source, Arena& arena,
                                        ThreadPool& pool) {
  const int pair_cols = HWY_DYNAMIC_DISPATCH(PairCols)();
  const int pairs = hwy::DivCeil(source.rows, pair_cols);
  const int64_t pair_bytes = int64_t{pair_cols} * source.cols * SizeOf(source.dtype);
  PackedMatrix matrix = {.rows = source.rows,
                         .cols = source.cols,
                         .leaf_cols = source.leaf_cols > 0 ? source.leaf_cols : source.cols,
                         .dtype = source.dtype};
  if (source.int8) {
    ASSIGN_OR_RETURN(matrix.int8, Quantize(source, arena, pool));
    return matrix;
  }
  ASSIGN_OR_RETURN(matrix.panels, arena.Allocate(pairs * pair_bytes));

  std::vector<std::vector<char>> buffers(pool.threads());
  std::vector<absl::Status> statuses(pool.threads());
  pool.Run(pairs, [&](int pair, int thread) {
    const int first_row = pair * pair_cols;
    const int count = std::min(pair_cols, source.rows - first_row);
    buffers[thread].resize(pair_bytes);
    statuses[thread].Update(source.read(first_row, count, buffers[thread].data()));
    HWY_DYNAMIC_DISPATCH(PackRows)(buffers[thread].data(), first_row, count, matrix);
  });
  for (const absl::Status& status : statuses) RETURN_IF_ERROR(status);
  return matrix;
}

void UnpackRow(const PackedMatrix& matrix, int row, float* out) {
  if (matrix.int8) return UnpackRow(*matrix.int8, row, out);
  HWY_DYNAMIC_DISPATCH(Unpack)(matrix, row, out);
}

void Multiply(const float* in, int rows, const PackedMatrix& matrix, float* out,
              int64_t leaf_stride, ThreadPool& pool) {
  if (matrix.int8) {
    return Multiply(in, rows, *matrix.int8, out, leaf_stride, matrix.scratch->data(), pool);
  }
  const int pairs = hwy::DivCeil(matrix.rows, HWY_DYNAMIC_DISPATCH(PairCols)());
  ForPieces(rows, kBlockRows, pairs, int64_t{matrix.rows} * matrix.cols, pool, [&](Piece piece) {
    const int64_t row = piece.first_row;
    HWY_DYNAMIC_DISPATCH(MultiplyBlock)(in + row * matrix.cols, piece.rows, matrix,
                                        piece.first_panel, piece.end_panel, out + row * matrix.rows,
                                        leaf_stride);
  });
}

void SumLeaves(const float* leaves, int count, int64_t leaf_stride, Rows out, ThreadPool& pool) {
  pool.ForRows(out.rows, int64_t{out.cols} * count, [&](int row) {
    const int64_t offset = int64_t{row} * out.cols;
    float* sum = static_cast<float*>(out.data) + offset;
    std::copy_n(leaves + offset, out.cols, sum);
    for (int leaf = 1; leaf < count; ++leaf) {
      AddScaled(leaves + leaf * leaf_stride + offset, 1, out.cols, sum);
    }
  });
}

const char* VectorInstructions() { return HWY_DYNAMIC_DISPATCH(TargetName)(); }

}  // namespace pando::cpu
#endif  // HWY_ONCE
