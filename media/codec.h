#ifndef PANDO_MEDIA_CODEC_H_
#define PANDO_MEDIA_CODEC_H_

#include <atomic>
#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "media/pixel_view.h"

// The picture formats. Each gives the RGB that Pillow converts its first frame to: transparency is
// dropped, and no gamma or colour profile is applied.

namespace pando {

struct PictureHeader {
  Extent stored;  // Before `orientation` is applied.
  int orientation = 1;
};

// These walk over the file's structure, and decompress no pixels.
absl::StatusOr<PictureHeader> ReadJpegHeader(std::string_view file);
absl::StatusOr<PictureHeader> ReadPngHeader(std::string_view file);
absl::StatusOr<PictureHeader> ReadWebpHeader(std::string_view file);

struct DecodeJob {
  std::string_view file;
  Extent stored;    // From the header. A file that turns out to have another is damaged.
  uint8_t* pixels;  // [y][x][channel]
  const std::atomic<bool>& cancelled;
};

// Once the job is cancelled, these may stop with any error.
absl::Status DecodeJpeg(const DecodeJob& job);
absl::Status DecodePng(const DecodeJob& job);
absl::Status DecodeWebp(const DecodeJob& job);

inline absl::Status DamagedFile(std::string_view format, std::string_view cause) {
  return absl::InvalidArgumentError(absl::StrCat("the ", format, " file is corrupt: ", cause));
}

inline absl::Status TruncatedFile(std::string_view format) {
  return absl::InvalidArgumentError(absl::StrCat("the ", format, " file is truncated"));
}

}  // namespace pando

#endif  // PANDO_MEDIA_CODEC_H_
