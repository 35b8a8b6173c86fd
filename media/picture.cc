#include "media/picture.h"

#include <algorithm>

#include "base/format.h"
#include "base/status_macros.h"
#include "media/codec.h"
#include "media/file_format.h"
#include "media/limits.h"
#include "media/orientation.h"

namespace pando {
namespace {

struct Codec {
  absl::StatusOr<PictureHeader> (*read_header)(std::string_view);
  absl::Status (*decode)(const DecodeJob&);
};

absl::StatusOr<Codec> FindCodec(std::string_view file) {
  ASSIGN_OR_RETURN(const FileFormat format, IdentifyFile(file, Media::Kind::kImage));
  if (format == FileFormat::kJpeg) return Codec{ReadJpegHeader, DecodeJpeg};
  if (format == FileFormat::kPng) return Codec{ReadPngHeader, DecodePng};
  return Codec{ReadWebpHeader, DecodeWebp};
}

absl::StatusOr<PictureHeader> CheckedHeader(const Codec& codec, std::string_view file) {
  ASSIGN_OR_RETURN(const PictureHeader header, codec.read_header(file));
  RETURN_IF_ERROR(CheckExtent("the picture", header.stored, kMaxPicturePixels));
  return header;
}

}  // namespace

absl::StatusOr<Extent> MeasurePicture(std::string_view file) {
  ASSIGN_OR_RETURN(const Codec codec, FindCodec(file));
  ASSIGN_OR_RETURN(const PictureHeader header, CheckedHeader(codec, file));
  return Upright(header.stored, header.orientation);
}

absl::StatusOr<Picture> DecodePicture(std::string_view file, const std::atomic<bool>& cancelled) {
  ASSIGN_OR_RETURN(const Codec codec, FindCodec(file));
  ASSIGN_OR_RETURN(const PictureHeader header, CheckedHeader(codec, file));
  // Left untouched, so that a file which only claims to be large takes no memory.
  auto pixels = std::make_unique_for_overwrite<uint8_t[]>(header.stored.area() * kChannels);
  const absl::Status status = codec.decode({file, header.stored, pixels.get(), cancelled});
  if (cancelled) return absl::CancelledError("decoding was cancelled");
  RETURN_IF_ERROR(status);
  const PixelView stored = PixelView::Packed(pixels.get(), header.stored);
  return Picture{std::move(pixels), Upright(stored, header.orientation)};
}

absl::Status CheckExtent(std::string_view subject, Extent size, int64_t max_pixels) {
  const auto refuse = [&](const auto&... reason) {
    return absl::InvalidArgumentError(absl::StrCat(subject, " has ", WithCommas(size.width), " x ",
                                                   WithCommas(size.height), " pixels", reason...));
  };
  const int64_t shorter = std::min(size.width, size.height);
  if (shorter <= 0) return refuse();
  if (size.area() > max_pixels) {
    return refuse(", but the limit is ", WithCommas(max_pixels), " in all; scale it down");
  }
  if (std::max(size.width, size.height) > shorter * kMaxAspectRatio) {
    return refuse(", but one side may be at most ", kMaxAspectRatio, " times the other");
  }
  return absl::OkStatus();
}

}  // namespace pando
