// Widens a tile of keys and values into panels for tile-inl.h, once for each Highway target.

#if defined(PANDO_KERNELS_CPU_KV_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PANDO_KERNELS_CPU_KV_TILE_INL_H_
#undef PANDO_KERNELS_CPU_KV_TILE_INL_H_
#else
#define PANDO_KERNELS_CPU_KV_TILE_INL_H_
#endif

#include "kernels/cpu/attention.h"
#include "kernels/cpu/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pando::cpu::HWY_NAMESPACE {

// Four elements of every fourth key, from `offsets` on.
template <class D>
HWY_INLINE hn::Vec<D> LoadQuads(D d, const hn::TFromD<D>* from, const int64_t* offsets) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return hn::LoadU(d, from + *offsets);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, LoadQuads(half, from, offsets + hn::MaxLanes(half)),
                       LoadQuads(half, from, offsets));
  }
}

template <typename T>
HWY_INLINE Vec LoadQuadsAsFloats(const T* from, const int64_t* offsets) {
  if constexpr (std::is_same_v<T, float>) {
    return LoadQuads(Floats(), from, offsets);
  } else {
    const auto bits =
        LoadQuads(hn::Rebind<uint16_t, Floats>(), reinterpret_cast<const uint16_t*>(from), offsets);
    return hn::PromoteTo(Floats(), hn::BitCast(hn::Rebind<T, Floats>(), bits));
  }
}

// The `count` keys at `offsets` into panels whose columns are keys, by transposing four keys and
// four dimensions in each block of a vector. There are offsets up to a whole vector.
template <typename T>
void PackKeys(const void* head, int dims, const int64_t* key_offsets, int count, float* panels) {
  const Floats d;
  const hn::Repartition<double, Floats> pairs;
  const T* keys = static_cast<const T*>(head);
  for (int64_t key = 0; key < count; key += kLanes) {
    int64_t offsets[kLanes];
    std::copy_n(key_offsets + key, kLanes, offsets);
    float* to = panels + key / kPanelCols * dims * kPanelCols + key % kPanelCols;
    for (const T* from = keys; from != keys + dims; from += 4, to += 4 * kPanelCols) {
      const Vec k0 = LoadQuadsAsFloats(from, offsets);
      const Vec k1 = LoadQuadsAsFloats(from, offsets + 1);
      const Vec k2 = LoadQuadsAsFloats(from, offsets + 2);
      const Vec k3 = LoadQuadsAsFloats(from, offsets + 3);
      const auto low01 = hn::BitCast(pairs, hn::InterleaveLower(d, k0, k1));
      const auto low23 = hn::BitCast(pairs, hn::InterleaveLower(d, k2, k3));
      const auto high01 = hn::BitCast(pairs, hn::InterleaveUpper(d, k0, k1));
      const auto high23 = hn::BitCast(pairs, hn::InterleaveUpper(d, k2, k3));
      hn::Store(hn::BitCast(d, hn::InterleaveLower(pairs, low01, low23)), d, to);
      hn::Store(hn::BitCast(d, hn::InterleaveUpper(pairs, low01, low23)), d, to + kPanelCols);
      hn::Store(hn::BitCast(d, hn::InterleaveLower(pairs, high01, high23)), d, to + 2 * kPanelCols);
      hn::Store(hn::BitCast(d, hn::InterleaveUpper(pairs, high01, high23)), d, to + 3 * kPanelCols);
    }
  }
}

// Dimensions [first, first + kPairCols) into a pair of panels whose columns are dimensions.
template <typename T>
void PackValues(const void* head, int first, const int64_t* offsets, int count, float* panels) {
  const Floats d;
  for (int key = 0; key < count; ++key, panels += kPanelCols) {
    const T* from = static_cast<const T*>(head) + offsets[key] + first;
    HWY_UNROLL(4)
    for (int i = 0; i < kPairCols; i += kLanes) {
      hn::Store(LoadAsFloats(d, from + i), d,
                panels + i / kPanelCols * kTileKeys * kPanelCols + i % kPanelCols);
    }
  }
}

}  // namespace pando::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // PANDO_KERNELS_CPU_KV_TILE_INL_H_
