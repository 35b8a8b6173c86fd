#include <webp/decode.h>
#include <webp/demux.h>

#include <cstring>
#include <memory>

#include "absl/cleanup/cleanup.h"
#include "base/status_macros.h"
#include "media/byte_order.h"
#include "media/codec.h"
#include "media/orientation.h"

namespace pando {
namespace {

using Demuxer = std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)>;

// It also checks that each frame lies within the canvas.
absl::StatusOr<Demuxer> Demux(std::string_view file) {
  if (LittleEndian(file.substr(4, 4)) + 8 > file.size()) return TruncatedFile("WebP");
  const WebPData data = {reinterpret_cast<const uint8_t*>(file.data()), file.size()};
  Demuxer demuxer(WebPDemux(&data), WebPDemuxDelete);
  if (demuxer == nullptr) return DamagedFile("WebP", "its chunks are not valid");
  return demuxer;
}

std::string_view Metadata(const Demuxer& demuxer, const char* type) {
  WebPChunkIterator found;
  if (WebPDemuxGetChunk(demuxer.get(), type, 1, &found) == 0) return "";
  const std::string_view bytes(reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size);
  WebPDemuxReleaseChunkIterator(&found);
  return bytes;
}

}  // namespace

absl::StatusOr<PictureHeader> ReadWebpHeader(std::string_view file) {
  ASSIGN_OR_RETURN(const Demuxer demuxer, Demux(file));
  return PictureHeader{{static_cast<int>(WebPDemuxGetI(demuxer.get(), WEBP_FF_CANVAS_WIDTH)),
                        static_cast<int>(WebPDemuxGetI(demuxer.get(), WEBP_FF_CANVAS_HEIGHT))},
                       ReadOrientation(Metadata(demuxer, "EXIF"), Metadata(demuxer, "XMP "))};
}

absl::Status DecodeWebp(const DecodeJob& job) {
  ASSIGN_OR_RETURN(const Demuxer demuxer, Demux(job.file));
  WebPIterator frame;
  if (WebPDemuxGetFrame(demuxer.get(), 1, &frame) == 0) {
    return DamagedFile("WebP", "it has no frame");
  }
  const absl::Cleanup release = [&] { WebPDemuxReleaseIterator(&frame); };
  const size_t bytes = job.stored.area() * kChannels;
  const size_t stride = static_cast<size_t>(job.stored.width) * kChannels;
  // An animation's first frame may leave some of the canvas black.
  if (Extent{frame.width, frame.height} != job.stored) std::memset(job.pixels, 0, bytes);
  const size_t corner = frame.y_offset * stride + frame.x_offset * kChannels;
  if (WebPDecodeRGBInto(frame.fragment.bytes, frame.fragment.size, job.pixels + corner,
                        bytes - corner, stride) == nullptr) {
    return DamagedFile("WebP", "its pixels cannot be decoded");
  }
  return absl::OkStatus();
}

}  // namespace pando
