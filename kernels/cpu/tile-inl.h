// The multiply-add loop under both matmul and attention, compiled once for each Highway target.
//
// The right-hand matrix is a list of panels. A panel holds kPanelCols columns, depth-major. Each
// output is one chain of multiply-adds in depth order, whichever tile shape computes it, and that
// is why batching and threads never change a bit.

#if defined(PANDO_KERNELS_CPU_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PANDO_KERNELS_CPU_TILE_INL_H_
#undef PANDO_KERNELS_CPU_TILE_INL_H_
#else
#define PANDO_KERNELS_CPU_TILE_INL_H_
#endif

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "hwy/cache_control.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace pando::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vec = hn::Vec<Floats>;

inline constexpr int kLanes = hn::MaxLanes(Floats());
inline constexpr int kPanelCols = 2 * kLanes;
// Panels come in pairs, so that a tile of few rows still has enough sums under way.
inline constexpr int kPairCols = 2 * kPanelCols;
inline constexpr int kTileRows = 6;

template <class D, typename T>
HWY_INLINE hn::Vec<D> LoadAsFloats(D d, const T* from) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(d, from);
  } else {
    return hn::PromoteTo(d, hn::LoadU(hn::Rebind<T, D>(), from));
  }
}

// The vector at `i` of a row of `count`, with `fill` past its end.
HWY_INLINE Vec Get(const float* row, int i, int count, float fill = 0) {
  const Floats d;
  if (HWY_LIKELY(i + kLanes <= count)) return hn::LoadU(d, row + i);
  return hn::LoadNOr(hn::Set(d, fill), d, row + i, count - i);
}

// Where a panel keeps column `col` of one depth. In bf16, a 32-bit word holds a column of each
// vector, so that a shift and a mask widen both.
template <typename T>
constexpr int PanelIndex(int col) {
  return std::is_same_v<T, hwy::bfloat16_t> ? col % kLanes * 2 + col / kLanes : col;
}

template <typename T>
HWY_INLINE void LoadPanel(const T* from, Vec& low, Vec& high) {
  const Floats d;
  if constexpr (std::is_same_v<T, hwy::bfloat16_t>) {
    const hn::RebindToUnsigned<Floats> du;
    const auto words = hn::BitCast(du, hn::Load(hn::Repartition<T, Floats>(), from));
    low = hn::BitCast(d, hn::ShiftLeft<16>(words));
    high = hn::BitCast(d, hn::And(words, hn::Set(du, 0xFFFF0000U)));
  } else {
    low = LoadAsFloats(d, from);
    high = LoadAsFloats(d, from + kLanes);
  }
}

// out = left · a pair of panels.
template <typename T>
struct Product {
  const float* left;
  int64_t left_stride;
  const T* panels;
  int64_t panel_stride;
  int depth;
  int leaf_depth;  // Each leaf is summed from zero.
  float* out;
  int64_t out_stride;
  int64_t leaf_stride = 0;  // As in Partials.
};

// How far ahead to ask for each of so many streams. A core tracks only about twenty missed lines.
constexpr int PrefetchBytes(int streams) { return std::min(1024, 1536 / streams); }

// Memory that will be needed next. Asking for a little at each step hides the wait behind sums.
class Lookahead {
 public:
  Lookahead() = default;
  Lookahead(const void* next, int64_t bytes, int64_t steps)
      : next_(static_cast<const char*>(next)),
        step_(std::min<int64_t>(64, hwy::DivCeil(bytes, steps))) {}

  HWY_INLINE void Step() {
    hwy::Prefetch(next_);
    next_ += step_;
  }

 private:
  const char* next_ = "";
  int64_t step_ = 0;
};

// The tile's panels are `panel`, `panel + gap`, and so on. Streamed ones come from memory as they
// are used, and then `ahead` is idle.
template <int kRows, int kPanels, bool kStreamed, typename T>
HWY_NOINLINE Lookahead MultiplyTile(const Product<T>& p, int row, int panel, Lookahead ahead,
                                    int gap = 1) {
  constexpr int kAhead = PrefetchBytes(kPanels) / sizeof(T);
  const Floats d;
  const int64_t left_stride = p.left_stride;
  const int64_t panel_stride = gap * p.panel_stride;
  const float* left = p.left + row * left_stride;
  const T* right = p.panels + panel * p.panel_stride;
  float* out = p.out + row * p.out_stride + panel * kPanelCols;

  for (int begin = 0; begin < p.depth; begin += p.leaf_depth, out += p.leaf_stride) {
    Vec sums[kRows][2 * kPanels];
    HWY_UNROLL(12)
    for (int i = 0; i < kRows * 2 * kPanels; ++i) sums[i % kRows][i / kRows] = hn::Zero(d);

    const float* const end = left + std::min(p.leaf_depth, p.depth - begin);
    HWY_UNROLL(2)
    for (; left != end; ++left, right += kPanelCols) {
      if constexpr (!kStreamed) ahead.Step();
      HWY_UNROLL(4)
      for (int c = 0; c < kPanels; ++c) {
        const T* from = right + c * panel_stride;
        if constexpr (kStreamed) hwy::Prefetch(from + kAhead);
        if constexpr (kRows * kPanels == 6 && kPanels > 1) {
          // The registers have room for the rows and one vector of the panel.
          HWY_UNROLL(6)
          for (int i = 0; i < 2 * kRows; ++i) {
            Vec& sum = sums[i % kRows][2 * c + i / kRows];
            sum = hn::MulAdd(hn::Set(d, left[i % kRows * left_stride]),
                             LoadAsFloats(d, from + i / kRows * kLanes), sum);
          }
          continue;
        }
        Vec low;
        Vec high;
        LoadPanel(from, low, high);
        HWY_UNROLL(6)
        for (int r = 0; r < kRows; ++r) {
          const Vec x = hn::Set(d, left[r * left_stride]);
          sums[r][2 * c] = hn::MulAdd(x, low, sums[r][2 * c]);
          sums[r][2 * c + 1] = hn::MulAdd(x, high, sums[r][2 * c + 1]);
        }
      }
    }

    const bool adds = begin > 0 && p.leaf_stride == 0;
    const int64_t out_stride = p.out_stride;
    HWY_UNROLL(12)
    for (int i = 0; i < kRows * 2 * kPanels; ++i) {
      const int vector = i / kRows;
      float* to =
          out + i % kRows * out_stride + vector / 2 * gap * kPanelCols + vector % 2 * kLanes;
      const Vec sum = sums[i % kRows][vector];
      hn::StoreU(adds ? hn::Add(hn::LoadU(d, to), sum) : sum, d, to);
    }
  }
  return ahead;
}

// Writes kPairCols columns of `rows` rows. Unless streamed, it meanwhile asks for `next_bytes`.
template <bool kStreamed, typename T>
HWY_INLINE void MultiplyPair(const Product<T>& p, int rows, const void* next = nullptr,
                             int64_t next_bytes = 0) {
  constexpr bool kWideThrees = !std::is_same_v<T, hwy::bfloat16_t>;
  const int whole = rows - rows % kTileRows;
  const int rest = rows - whole;
  Lookahead ahead(next, next_bytes, int64_t{p.depth} * hwy::DivCeil(2 * rows, kTileRows));
  for (int panel = 0; panel < 2; ++panel) {
    for (int row = 0; row < whole; row += kTileRows) {
      ahead = MultiplyTile<kTileRows, 1, kStreamed>(p, row, panel, ahead);
    }
    if (rest == 5) ahead = MultiplyTile<5, 1, kStreamed>(p, whole, panel, ahead);
    if (rest == 4) ahead = MultiplyTile<4, 1, kStreamed>(p, whole, panel, ahead);
    if constexpr (!kWideThrees) {
      if (rest == 3) ahead = MultiplyTile<3, 1, kStreamed>(p, whole, panel, ahead);
    }
  }
  if constexpr (kWideThrees) {
    if (rest == 3) MultiplyTile<3, 2, kStreamed>(p, whole, 0, ahead);
  }
  if (rest == 2) MultiplyTile<2, 2, kStreamed>(p, whole, 0, ahead);
  if (rest == 1) MultiplyTile<1, 2, kStreamed>(p, whole, 0, ahead);
}

}  // namespace pando::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // PANDO_KERNELS_CPU_TILE_INL_H_
