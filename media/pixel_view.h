#ifndef PANDO_MEDIA_PIXEL_VIEW_H_
#define PANDO_MEDIA_PIXEL_VIEW_H_

#include <array>
#include <cstddef>
#include <cstdint>

namespace pando {

inline constexpr int kChannels = 3;
using Rgb = std::array<uint8_t, kChannels>;

struct Extent {
  int width = 0;
  int height = 0;

  int64_t area() const { return int64_t{width} * height; }
  bool operator==(const Extent&) const = default;
};

// RGB pixels that something else owns. The steps are in bytes and may be negative, so that turning
// or mirroring a picture copies nothing.
struct PixelView {
  static PixelView Packed(const uint8_t* pixels, Extent size) {
    return {pixels, size, kChannels, ptrdiff_t{size.width} * kChannels};
  }

  const uint8_t* At(int x, int y) const { return origin + x * x_step + y * y_step; }

  const uint8_t* origin = nullptr;
  Extent size;
  ptrdiff_t x_step = 0;
  ptrdiff_t y_step = 0;
};

}  // namespace pando

#endif  // PANDO_MEDIA_PIXEL_VIEW_H_
