#ifndef PANDO_MEDIA_RESAMPLE_H_
#define PANDO_MEDIA_RESAMPLE_H_

#include <cstdint>
#include <vector>

#include "media/pixel_view.h"

namespace pando {

// By Pillow's numbers, which checkpoints use.
enum class ResampleFilter : uint8_t { kBilinear = 2, kBicubic = 3 };

// Centres a picture on a canvas, scales the canvas, and keeps the middle of the result.
struct Resampling {
  Extent canvas;  // No smaller than the picture.
  Rgb background = {};
  Extent scaled;
  Extent kept;  // No larger than `scaled`.
  ResampleFilter filter = ResampleFilter::kBicubic;
};

// [y][x][channel], with the bytes of torchvision's antialiased resize. Neither the canvas nor the
// part that is cut off is ever made.
std::vector<uint8_t> Resample(const PixelView& picture, const Resampling& resampling);

}  // namespace pando

#endif  // PANDO_MEDIA_RESAMPLE_H_
