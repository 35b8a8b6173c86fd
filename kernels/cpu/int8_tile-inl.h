// The integer dot products under int8_matrix.cc, compiled once for each Highway target.
//
// A panel has four vectors of outputs, each in a plane of its own, since memory is quickest when it
// is read as four long streams. For each block, a plane holds the outputs' scales, and then a step
// for each four inputs: a 32-bit word an output, whose bytes are the weights of inputs 0, 2, 1
// and 3. Shifts widen such words into the 16-bit pairs (0, 1) and (2, 3).

#if defined(PANDO_KERNELS_CPU_INT8_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PANDO_KERNELS_CPU_INT8_TILE_INL_H_
#undef PANDO_KERNELS_CPU_INT8_TILE_INL_H_
#else
#define PANDO_KERNELS_CPU_INT8_TILE_INL_H_
#endif

#include "kernels/cpu/int8_matrix.h"
#include "kernels/cpu/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pando::cpu::HWY_NAMESPACE {

using Shorts = hn::Repartition<int16_t, Floats>;
using Ints = hn::Repartition<int32_t, Floats>;
using ShortVec = hn::Vec<Shorts>;
using IntVec = hn::Vec<Ints>;

inline constexpr int kVectors = kPairCols / kLanes;
inline constexpr int kStepBytes = 4 * kLanes;

// With VNNI one instruction multiplies and adds, and there are 32 registers.
inline constexpr bool kHasVnni = HWY_TARGET == HWY_AVX3_DL;
inline constexpr int kNarrowRows = kHasVnni ? 4 : 2;
inline constexpr int kWideRows = kHasVnni ? 4 : 3;
// Below this many rows, widening the weights costs more than it saves.
inline constexpr int kFewestWideRows = kHasVnni ? 16 : 6;

// A row's block of inputs is a header, and then its steps.
union InputStep {
  struct {
    float scale;
    int32_t own_products;  // Of each step's first pair with its second.
  } header;
  int32_t pairs[2];
};

// A block's weights at 16 bits.
struct WideBlock {
  HWY_ALIGN int32_t own_products[kPairCols];
  HWY_ALIGN int16_t pairs[Int8Matrix::kMaxBlockCols * kPairCols];
};

// Where a block's results go. Its leaf's earlier blocks are in `leaf`, which is kPairCols wide.
struct BlockTarget {
  const Int8Matrix::Block& block;
  const int8_t* scales;  // In the first plane. The weights follow.
  int64_t plane_bytes;
  float* leaf;
  float* out;
  int64_t out_stride;
  int cols;
  bool adds;  // Whether the leaf is added to `out`.
};

HWY_INLINE ShortVec Repeated(int32_t pair) { return hn::BitCast(Shorts(), hn::Set(Ints(), pair)); }

HWY_INLINE IntVec AddProducts(ShortVec a, ShortVec b, IntVec sum) {
#if HWY_TARGET == HWY_AVX3_DL
  // Given the intrinsic, GCC copies the sums about and spills them.
  asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  return sum;
#else
  return hn::Add(sum, hn::WidenMulPairwiseAdd(Ints(), a, b));
#endif
}

HWY_INLINE void LoadStep(const int8_t* from, ShortVec& first, ShortVec& second) {
  const auto words = hn::BitCast(Shorts(), hn::Load(hn::Repartition<int8_t, Floats>(), from));
  first = hn::ShiftRight<8>(hn::ShiftLeft<8>(words));
  second = hn::ShiftRight<8>(words);
}

HWY_INLINE void FinishRow(const IntVec (&sums)[kVectors], float input_scale, const BlockTarget& to,
                          int64_t row) {
  const Floats d;
  float* leaf = to.leaf + row * kPairCols;
  float* out = to.out + row * to.out_stride;
  Vec results[kVectors];
  HWY_UNROLL(4)
  for (int c = 0; c < kVectors; ++c) {
    const auto* scales = reinterpret_cast<const float*>(to.scales + c * to.plane_bytes);
    const Vec scale = hn::Mul(hn::Load(d, scales), hn::Set(d, input_scale));
    results[c] = hn::Mul(hn::ConvertTo(d, sums[c]), scale);
  }
  if (!to.block.starts_leaf) {
    HWY_UNROLL(4)
    for (int c = 0; c < kVectors; ++c) {
      results[c] = hn::Add(results[c], hn::Load(d, leaf + c * kLanes));
    }
  }
  if (!to.block.ends_leaf || to.cols < kPairCols) {
    HWY_UNROLL(4)
    for (int c = 0; c < kVectors; ++c) hn::Store(results[c], d, leaf + c * kLanes);
    if (!to.block.ends_leaf) return;
    for (int col = 0; col < to.cols; ++col) out[col] = to.adds ? out[col] + leaf[col] : leaf[col];
    return;
  }
  const bool adds = to.adds;
  HWY_UNROLL(4)
  for (int c = 0; c < kVectors; ++c, out += kLanes) {
    hn::StoreU(adds ? hn::Add(hn::LoadU(d, out), results[c]) : results[c], d, out);
  }
}

// For few rows, straight from the panel.
template <int kRows>
HWY_NOINLINE void DotNarrow(const InputStep* inputs, const BlockTarget& to, int row) {
  const int8_t* weights = to.scales + kStepBytes;
  const int64_t plane_bytes = to.plane_bytes;
  const int64_t stride = to.block.steps() + 1;
  inputs += row * stride;
  IntVec sums[kRows][kVectors];
  HWY_UNROLL(16)
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(Ints());
  for (const InputStep* in = inputs + 1; in != inputs + stride; ++in, weights += kStepBytes) {
    HWY_UNROLL(4)
    for (int c = 0; c < kVectors; ++c) {
      ShortVec first;
      ShortVec second;
      LoadStep(weights + c * plane_bytes, first, second);
      hwy::Prefetch(weights + c * plane_bytes + PrefetchBytes(kVectors));
      HWY_UNROLL(4)
      for (int r = 0; r < kRows; ++r) {
        sums[r][c] = AddProducts(Repeated(in[r * stride].pairs[0]), first, sums[r][c]);
        sums[r][c] = AddProducts(Repeated(in[r * stride].pairs[1]), second, sums[r][c]);
      }
    }
  }
  HWY_UNROLL(4)
  for (int r = 0; r < kRows; ++r) FinishRow(sums[r], inputs[r * stride].header.scale, to, row + r);
}

HWY_INLINE void Widen(const BlockTarget& from, WideBlock& wide) {
  const int64_t plane_bytes = from.plane_bytes;
  const int8_t* weights = from.scales;
  IntVec products[kVectors];
  HWY_UNROLL(4)
  for (IntVec& sum : products) sum = hn::Zero(Ints());
  int16_t* to = wide.pairs;
  for (int step = from.block.steps(); step > 0; --step) {
    weights += kStepBytes;
    HWY_UNROLL(4)
    for (int c = 0; c < kVectors; ++c, to += 4 * kLanes) {
      ShortVec first;
      ShortVec second;
      LoadStep(weights + c * plane_bytes, first, second);
      hn::Store(first, Shorts(), to);
      hn::Store(second, Shorts(), to + 2 * kLanes);
      products[c] = AddProducts(first, second, products[c]);
    }
  }
  HWY_UNROLL(4)
  for (int c = 0; c < kVectors; ++c) hn::Store(products[c], Ints(), wide.own_products + c * kLanes);
}

// For many rows, with half the multiplications, by Winograd's identity:
//
//   a x + b y = (a + y)(b + x) - a b - x y
//
// The last two terms belong to the inputs and the weights alone, and were summed beforehand.
template <int kRows>
HWY_NOINLINE void DotWide(const InputStep* inputs, const WideBlock& wide, const BlockTarget& to,
                          int row, Lookahead ahead) {
  const Ints d;
  const int64_t stride = to.block.steps() + 1;
  inputs += row * stride;
  IntVec sums[kRows][kVectors];
  const int16_t* weights[kRows];
  HWY_UNROLL(4)
  for (int r = 0; r < kRows; ++r) {
    // With 16 registers the rows must not share their loads: all are taken, and an addition that
    // reads memory costs nothing more.
    weights[r] = wide.pairs;
    if constexpr (!kHasVnni) hwy::PreventElision(weights[r]);
    const IntVec own = hn::Set(d, -inputs[r * stride].header.own_products);
    HWY_UNROLL(4)
    for (int c = 0; c < kVectors; ++c) {
      sums[r][c] = hn::Sub(own, hn::Load(d, wide.own_products + c * kLanes));
    }
  }
  for (const InputStep* in = inputs + 1; in != inputs + stride; ++in) {
    ahead.Step();
    HWY_UNROLL(4)
    for (int r = 0; r < kRows; ++r) {
      const ShortVec first = Repeated(in[r * stride].pairs[0]);
      const ShortVec second = Repeated(in[r * stride].pairs[1]);
      HWY_UNROLL(4)
      for (int c = 0; c < kVectors; ++c, weights[r] += 4 * kLanes) {
        sums[r][c] = AddProducts(hn::Add(first, hn::Load(Shorts(), weights[r] + 2 * kLanes)),
                                 hn::Add(second, hn::Load(Shorts(), weights[r])), sums[r][c]);
      }
    }
  }
  HWY_UNROLL(4)
  for (int r = 0; r < kRows; ++r) FinishRow(sums[r], inputs[r * stride].header.scale, to, row + r);
}

}  // namespace pando::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // PANDO_KERNELS_CPU_INT8_TILE_INL_H_
