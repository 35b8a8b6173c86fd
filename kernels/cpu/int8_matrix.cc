// Only this file is also built for VNNI. Its sums are exact, so that changes no bit.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS PANDO_UNUSED_TARGETS

#include "kernels/cpu/int8_matrix.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/status_macros.h"
#include "kernels/cpu/pieces.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/int8_matrix.cc"
#include "hwy/foreach_target.h"

#include "kernels/cpu/int8_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pando::cpu::HWY_NAMESPACE {

constexpr Floats kD;
constexpr float kLargestWeight = 127;
// An input plus a weight must fit in 16 bits. A block's dot product then fits in 32.
constexpr float kLargestInput = 32767 - kLargestWeight;
constexpr int kMostRows = 144;
constexpr int kByteOfInput[4] = {0, 2, 1, 3};

int PanelCols() { return kPairCols; }

// Rounds so that the largest becomes `largest`, and returns the scale: NaN if any is not finite.
// Fills `out` up to a whole vector of shorts with zeros.
HWY_INLINE float Round(const float* in, int count, float largest, int16_t* out) {
  Vec most = hn::Zero(kD);
  auto finite = hn::Eq(most, most);
  for (int i = 0; i < count; i += kLanes) {
    const Vec x = Get(in, i, count);
    most = hn::Max(most, hn::Abs(x));
    finite = hn::And(finite, hn::IsFinite(x));
  }
  const float bound = std::max(hn::ReduceMax(kD, most), 1e-30F);
  const Vec factor = hn::Set(kD, largest / bound);
  for (int i = 0; i < count; i += 2 * kLanes) {
    const Vec high = i + kLanes < count ? Get(in, i + kLanes, count) : hn::Zero(kD);
    hn::Store(hn::OrderedDemote2To(Shorts(), hn::NearestInt(hn::Mul(Get(in, i, count), factor)),
                                   hn::NearestInt(hn::Mul(high, factor))),
              Shorts(), out + i);
  }
  return hn::AllTrue(kD, finite) ? bound / largest : std::nanf("");
}

// The block's scale for this row. Its steps follow, kStepBytes apart.
int8_t* WordOf(const Int8Matrix& matrix, const Int8Matrix::Block& block, int64_t row) {
  return matrix.planes + row % kPairCols / kLanes * matrix.plane_bytes +
         (row / kPairCols * matrix.size + block.offset) * kStepBytes + row % kLanes * 4;
}

void QuantizeWeights(const float* in, int row, const Int8Matrix& matrix) {
  HWY_ALIGN int16_t rounded[Int8Matrix::kMaxBlockCols];
  for (const Int8Matrix::Block& block : matrix.blocks) {
    const float scale = Round(in + block.first_col, block.cols, kLargestWeight, rounded);
    int8_t* word = WordOf(matrix, block, row);
    std::memcpy(word, &scale, sizeof(scale));
    for (int col = 0; col < block.cols; col += 4) {
      word += kStepBytes;
      HWY_UNROLL(4)
      for (int i = 0; i < 4; ++i) word[kByteOfInput[i]] = static_cast<int8_t>(rounded[col + i]);
    }
  }
}

void Unpack(const Int8Matrix& matrix, int row, float* out) {
  for (const Int8Matrix::Block& block : matrix.blocks) {
    const int8_t* word = WordOf(matrix, block, row);
    float scale = 0;
    std::memcpy(&scale, word, sizeof(scale));
    for (int col = 0; col < block.cols; ++col) {
      const int8_t weight = word[(1 + col / 4) * kStepBytes + kByteOfInput[col % 4]];
      out[block.first_col + col] = scale * static_cast<float>(weight);
    }
  }
}

// The scratch memory holds the first block of all rows, then the second, and so on.
InputStep* InputsOf(void* scratch, const Int8Matrix::Block& block, int64_t row, int64_t rows) {
  return static_cast<InputStep*>(scratch) + block.offset * rows + row * (block.steps() + 1);
}

void QuantizeInputs(const float* in, int row, int rows, const Int8Matrix& matrix, void* scratch) {
  HWY_ALIGN int16_t rounded[Int8Matrix::kMaxBlockCols];
  for (const Int8Matrix::Block& block : matrix.blocks) {
    const float scale = Round(in + block.first_col, block.cols, kLargestInput, rounded);
    // Each step's product is met twice, so the odd lanes are left out.
    IntVec products = hn::Zero(Ints());
    for (int i = 0; i < block.cols; i += 2 * kLanes) {
      const ShortVec x = hn::Load(Shorts(), rounded + i);
      const auto swapped = hn::Reverse2(Ints(), hn::BitCast(Ints(), x));
      products = AddProducts(x, hn::BitCast(Shorts(), swapped), products);
    }
    InputStep* to = InputsOf(scratch, block, row, rows);
    to->header = {scale, hn::ReduceSum(Ints(), hn::OddEven(hn::Zero(Ints()), products))};
    std::memcpy(to + 1, rounded, block.steps() * sizeof(InputStep));
  }
}

// Rows [first, first + count) of `rows`, at most kMostRows of them.
void MultiplyPanels(void* scratch, int first, int count, int rows, const Int8Matrix& matrix,
                    int first_panel, int end_panel, float* out, int64_t leaf_stride) {
  HWY_ALIGN float leaf[kMostRows * kPairCols];
  WideBlock wide;
  for (int col = first_panel * kPairCols; col < end_panel * kPairCols; col += kPairCols) {
    for (const Int8Matrix::Block& block : matrix.blocks) {
      const InputStep* inputs = InputsOf(scratch, block, first, rows);
      const BlockTarget to = {
          .block = block,
          .scales = WordOf(matrix, block, col),
          .plane_bytes = matrix.plane_bytes,
          .leaf = leaf,
          .out = out + block.leaf * leaf_stride + int64_t{first} * matrix.rows + col,
          .out_stride = matrix.rows,
          .cols = std::min(kPairCols, matrix.rows - col),
          .adds = block.leaf > 0 && leaf_stride == 0};
      int row = 0;
      if (count >= kFewestWideRows) {
        Widen(to, wide);
        // The tiles take turns to ask for a plane of the next block.
        const int64_t bytes = int64_t{block.steps() + 1} * kStepBytes;
        for (int tile = 0; row + kWideRows <= count; row += kWideRows, ++tile) {
          const int8_t* next = to.scales + tile % kVectors * matrix.plane_bytes + bytes;
          DotWide<kWideRows>(inputs, wide, to, row, {next, bytes, block.steps()});
        }
        if (row + 2 == count) {
          DotWide<2>(inputs, wide, to, row, {});
          continue;
        }
      }
      for (; row + kNarrowRows <= count; row += kNarrowRows) {
        DotNarrow<kNarrowRows>(inputs, to, row);
      }
      if constexpr (kNarrowRows == 4) {
        if (row + 3 == count) DotNarrow<3>(inputs, to, row);
        if (row + 2 == count) DotNarrow<2>(inputs, to, row);
      }
      if (row + 1 == count) DotNarrow<1>(inputs, to, row);
    }
  }
}

}  // namespace pando::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pando::cpu {

HWY_EXPORT(PanelCols);
HWY_EXPORT(QuantizeWeights);
HWY_EXPORT(Unpack);
HWY_EXPORT(QuantizeInputs);
HWY_EXPORT(MultiplyPanels);

namespace {

// With the half block that may join the last, it makes kMostRows.
constexpr int kBlockRows = 96;

// The blocks of a leaf depend on its width alone, so every rank cuts it alike.
Int8Matrix Outline(const MatrixSource& source) {
  Int8Matrix matrix = {.rows = source.rows, .cols = source.cols};
  const int leaf_cols = source.leaf_cols > 0 ? source.leaf_cols : source.cols;
  for (int begin = 0; begin < source.cols; begin += leaf_cols) {
    const int width = std::min(leaf_cols, source.cols - begin);
    const int blocks = hwy::DivCeil(width, Int8Matrix::kMaxBlockCols);
    const int each = 4 * hwy::DivCeil(width, 4 * blocks);
    for (int col = 0; col < width; col += each) {
      matrix.blocks.push_back({.first_col = begin + col,
                               .cols = std::min(each, width - col),
                               .leaf = begin / leaf_cols,
                               .starts_leaf = col == 0,
                               .ends_leaf = col + each >= width,
                               .offset = matrix.size});
      matrix.size += matrix.blocks.back().steps() + 1;
    }
  }
  return matrix;
}

}  // namespace

absl::StatusOr<Int8Matrix> Quantize(const MatrixSource& source, Arena& arena, ThreadPool& pool) {
  const int panel_cols = HWY_DYNAMIC_DISPATCH(PanelCols)();
  const int panels = hwy::DivCeil(source.rows, panel_cols);
  Int8Matrix matrix = Outline(source);
  // A little apart, so that the planes do not compete for the same sets of the cache.
  matrix.plane_bytes = hwy::RoundUpTo(int64_t{panels} * panel_cols * matrix.size, 4096) + 1024;
  ASSIGN_OR_RETURN(matrix.planes, arena.AllocateArray<int8_t>(4 * matrix.plane_bytes));

  const int64_t row_bytes = int64_t{source.cols} * SizeOf(source.dtype);
  std::vector<absl::Status> statuses(pool.threads());
  pool.Run(panels, [&](int panel, int thread) {
    const int first_row = panel * panel_cols;
    const int count = std::min(panel_cols, source.rows - first_row);
    std::vector<char> stored(count * row_bytes);
    std::vector<float> weights(source.cols);
    statuses[thread].Update(source.read(first_row, count, stored.data()));
    for (int row = 0; row < count; ++row) {
      Convert(source.dtype, &stored[row * row_bytes], DType::kF32, weights.data(), source.cols);
      HWY_DYNAMIC_DISPATCH(QuantizeWeights)(weights.data(), first_row + row, matrix);
    }
  });
  for (const absl::Status& status : statuses) RETURN_IF_ERROR(status);
  return matrix;
}

void UnpackRow(const Int8Matrix& matrix, int row, float* out) {
  HWY_DYNAMIC_DISPATCH(Unpack)(matrix, row, out);
}

void Multiply(const float* in, int rows, const Int8Matrix& matrix, float* out, int64_t leaf_stride,
              void* scratch, ThreadPool& pool) {
  pool.ForRows(rows, matrix.cols, [&](int row) {
    HWY_DYNAMIC_DISPATCH(QuantizeInputs)(in + int64_t{row} * matrix.cols, row, rows, matrix,
                                         scratch);
  });
  const int panels = hwy::DivCeil(matrix.rows, HWY_DYNAMIC_DISPATCH(PanelCols)());
  ForPieces(rows, kBlockRows, panels, int64_t{matrix.rows} * matrix.cols, pool, [&](Piece piece) {
    HWY_DYNAMIC_DISPATCH(MultiplyPanels)(scratch, piece.first_row, piece.rows, rows, matrix,
                                         piece.first_panel, piece.end_panel, out, leaf_stride);
  });
}

}  // namespace pando::cpu
#endif  // HWY_ONCE
