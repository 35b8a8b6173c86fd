#ifndef PANDO_MEDIA_PICTURE_H_
#define PANDO_MEDIA_PICTURE_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "media/pixel_view.h"

namespace pando {

struct Picture {
  std::unique_ptr<uint8_t[]> storage;
  PixelView upright;
};

// The size that the picture has when it is upright. Checks every limit, and decodes nothing.
absl::StatusOr<Extent> MeasurePicture(std::string_view file);

// What transformers' load_image gives.
absl::StatusOr<Picture> DecodePicture(std::string_view file, const std::atomic<bool>& cancelled);

// `subject` is what an error calls it.
absl::Status CheckExtent(std::string_view subject, Extent size, int64_t max_pixels);

}  // namespace pando

#endif  // PANDO_MEDIA_PICTURE_H_
