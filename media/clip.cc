#include "media/clip.h"

#include <map>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/format.h"
#include "base/status_macros.h"
#include "media/codec.h"
#include "media/container.h"
#include "media/ffmpeg.h"
#include "media/limits.h"
#include "media/picture.h"

namespace pando {
namespace {

constexpr int kMaxClipFrames = 20'000;
constexpr size_t kMissing = std::string_view::npos;

const char* DemuxerName(FileFormat format) {
  if (format == FileFormat::kMp4) return "mov";
  if (format == FileFormat::kMatroska) return "matroska";
  return format == FileFormat::kAvi ? "avi" : "gif";
}

absl::StatusOr<Extent> ReadFrameSize(std::string_view text, char separator) {
  const std::pair<std::string_view, std::string_view> sides = absl::StrSplit(text, separator);
  Extent size;
  if (!absl::SimpleAtoi(sides.first, &size.width) ||
      !absl::SimpleAtoi(sides.second, &size.height)) {
    return absl::InternalError("ffmpeg wrote no frame size where one belongs");
  }
  RETURN_IF_ERROR(CheckExtent("a frame of the clip", size, kMaxFramePixels));
  return size;
}

// Whether the packet on a line of ffmpeg's listing only helps to decode others, as those before the
// start of a trimmed clip do.
bool IsDiscarded(std::string_view line) {
  constexpr std::string_view kFlags = "F=0x";
  constexpr int kDiscard = 4;
  const size_t at = line.find(kFlags);
  if (at == kMissing) return false;
  line.remove_prefix(at + kFlags.size());
  int flags = 0;
  return absl::SimpleHexAtoi(line.substr(0, line.find(',')), &flags) && (flags & kDiscard) != 0;
}

// With the codec "copy", counts packets and decodes nothing.
absl::StatusOr<int> CountFrames(Ffmpeg& ffmpeg, const char* codec) {
  int frames = 0;
  const auto read_line = [&](std::string_view output) -> absl::StatusOr<size_t> {
    const size_t end = output.find('\n');
    if (end == kMissing) return 0;
    std::string_view line = output.substr(0, end);
    if (absl::ConsumePrefix(&line, "#dimensions 0: ")) {
      // If ffmpeg found none, decoding will say why.
      if (line != "0x0") RETURN_IF_ERROR(ReadFrameSize(line, 'x').status());
    } else if (!line.starts_with('#') && !IsDiscarded(line) && ++frames > kMaxClipFrames) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the clip has more than ", WithCommas(kMaxClipFrames), " frames, which is the limit"));
    }
    return end + 1;
  };
  RETURN_IF_ERROR(ffmpeg.Run({"-c:v", codec, "-f", "framecrc"}, read_line));
  if (frames == 0) return absl::InvalidArgumentError("the clip has no frames");
  return frames;
}

// By number. Those that the clip turns out not to have are missing.
absl::StatusOr<std::map<int, std::vector<uint8_t>>> ExtractFrames(Ffmpeg& ffmpeg,
                                                                  const std::set<int>& numbers,
                                                                  const FrameShrinker& shrink) {
  std::map<int, std::vector<uint8_t>> frames;
  auto next = numbers.begin();
  // A frame is "P6\nWIDTH HEIGHT\n255\n" and its pixels.
  const auto read_frame = [&](std::string_view output) -> absl::StatusOr<size_t> {
    constexpr std::string_view kHeadingEnd = "\n255\n";
    const size_t end = output.substr(0, 32).find(kHeadingEnd);
    if (end == kMissing || next == numbers.end()) return 0;
    ASSIGN_OR_RETURN(const Extent size,
                     ReadFrameSize(absl::StripPrefix(output.substr(0, end), "P6\n"), ' '));
    const size_t start = end + kHeadingEnd.size();
    const size_t bytes = start + size.area() * kChannels;
    if (output.size() < bytes) return 0;
    const auto* pixels = reinterpret_cast<const uint8_t*>(output.data() + start);
    frames[*next++] = shrink(PixelView::Packed(pixels, size));
    return bytes;
  };
  std::string filters = "select=0";
  for (const int number : numbers) absl::StrAppend(&filters, "+eq(n\\,", number, ")");
  // If frames change their size, "scale" brings them to the first one's.
  filters += ",scale,format=rgb24";
  RETURN_IF_ERROR(ffmpeg.Run({"-vf", filters, "-frames:v", absl::StrCat(numbers.size()), "-c:v",
                              "ppm", "-f", "image2pipe"},
                             read_frame));
  return frames;
}

}  // namespace

absl::StatusOr<FileFormat> CheckClip(std::string_view file) {
  ASSIGN_OR_RETURN(const FileFormat format, IdentifyFile(file, Media::Kind::kVideo));
  if (IsTruncatedClip(file, format)) return TruncatedFile(FormatName(format));
  return format;
}

absl::StatusOr<std::vector<std::vector<uint8_t>>> SampleFrames(std::string_view file, int count,
                                                               const FrameShrinker& shrink,
                                                               const std::atomic<bool>& cancelled,
                                                               absl::Duration time_limit) {
  ASSIGN_OR_RETURN(const FileFormat format, CheckClip(file));
  ASSIGN_OR_RETURN(Ffmpeg ffmpeg, Ffmpeg::Open(file, DemuxerName(format), cancelled, time_limit));
  // Nearly always a packet is a frame. If the frames run out early, they are counted by decoding.
  for (const char* codec : {"copy", "wrapped_avframe"}) {
    ASSIGN_OR_RETURN(const int total, CountFrames(ffmpeg, codec));
    std::vector<int> numbers(count);
    for (int i = 0; i < count; ++i) numbers[i] = i * total / count;
    ASSIGN_OR_RETURN(auto frames, ExtractFrames(ffmpeg, {numbers.begin(), numbers.end()}, shrink));
    if (!frames.contains(numbers.back())) continue;
    std::vector<std::vector<uint8_t>> sampled(count);
    for (int i = 0; i < count; ++i) sampled[i] = frames[numbers[i]];
    return sampled;
  }
  return DamagedFile(FormatName(format), "some of its frames cannot be decoded");
}

}  // namespace pando
