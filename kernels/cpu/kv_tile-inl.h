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

// Where the keys or values of a tile are. The last one stands for those past `count`.
struct TileOffsets {
  TileOffsets(const KvHead& kv, const int32_t* slots, int count) : count(count) {
    for (int i = 0; i < count; ++i) of[i] = kv.OffsetOf(slots[i]);
    std::fill(of + count, of + kTileKeys, count > 0 ? of[count - 1] : 0);
  }

  int count;
  int64_t of[kTileKeys];
};

template <typename T>
HWY_INLINE void PrefetchHead(const T* head, int dims) {
  for (int dim = 0; dim < dims; dim += 64 / sizeof(T)) hwy::Prefetch(head + dim);
}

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

// Into panels whose columns are keys, by transposing four keys and four dimensions in each block of
// a vector. Meanwhile asks for the keys of the `next` tile.
template <typename T>
void PackKeys(const T* keys, int dims, const TileOffsets& tile, const TileOffsets& next,
              float* panels) {
  const Floats d;
  const hn::Repartition<double, Floats> pairs;
  for (int key = 0; key < tile.count; key += kLanes) {
    for (int i = key; i < std::min(key + kLanes, next.count); ++i) {
      PrefetchHead(keys + next.of[i], dims);
    }
    int64_t offsets[kLanes];
    std::copy_n(tile.of + key, kLanes, offsets);
    float* to = panels + int64_t{key} / kPanelCols * dims * kPanelCols + key % kPanelCols;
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

// Into panels whose columns are dimensions. Meanwhile asks for the values of the `next` tile.
template <typename T>
void PackValues(const T* values, int dims, const TileOffsets& tile, const TileOffsets& next,
                float* panels) {
  const Floats d;
  const int count = tile.count;
  const int ahead = next.count;
  for (int key = 0; key < count; ++key) {
    if (key < ahead) PrefetchHead(values + next.of[key], dims);
    const T* from = values + tile.of[key];
    float* to = panels + key * kPanelCols;
    for (int dim = 0; dim < dims; dim += kPanelCols, to += kTileKeys * kPanelCols) {
      hn::Store(LoadAsFloats(d, from + dim), d, to);
      hn::Store(LoadAsFloats(d, from + dim + kLanes), d, to + kLanes);
    }
  }
}

}  // namespace pando::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // PANDO_KERNELS_CPU_KV_TILE_INL_H_
