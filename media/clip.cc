#include "media/clip.h"

#include <bit>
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
#include "media/byte_order.h"
#include "media/codec.h"
#include "media/ffmpeg.h"
#include "media/limits.h"
#include "media/picture.h"

namespace pando {
namespace {

constexpr int kMaxClipFrames = 20'000;
constexpr size_t kMissing = std::string_view::npos;

// ffmpeg would give the frames before the cut, as if they were the whole clip.
bool IsTruncatedMp4(std::string_view file) {
  while (file.size() >= 16) {
    uint64_t size = BigEndian(file.substr(0, 4));
    if (size == 1) size = BigEndian(file.substr(8, 8));
    if (size < 8) return false;  // The box lasts as long as the file.
    const std::string_view type = file.substr(4, 4);
    if (size > file.size()) return type == "mdat" || type == "moov" || type == "moof";
    file.remove_prefix(size);
  }
  return false;
}

// The file is a heading and a segment. Each has an id of four bytes, and then a size whose leading
// zeros tell its length. A recorder that cannot seek writes all ones, for "unknown".
bool IsTruncatedMatroska(std::string_view file) {
  for (int element = 0; element < 2; ++element) {
    if (file.size() < 13) return true;
    const int length = std::countl_zero(static_cast<uint8_t>(file[4])) + 1;
    const uint64_t unknown = (uint64_t{1} << 7 * length) - 1;
    const uint64_t size = BigEndian(file.substr(4, length)) & unknown;
    if (size == unknown) return false;
    if (size > file.size() - 4 - length) return true;
    file.remove_prefix(4 + length + size);
  }
  return false;
}

bool IsTruncatedAvi(std::string_view file) {
  const uint64_t size = LittleEndian(file.substr(4, 4));
  return size != UINT32_MAX && size + 8 > file.size();
}

const char* Demuxer(FileFormat format) {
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
  if ((format == FileFormat::kMp4 && IsTruncatedMp4(file)) ||
      (format == FileFormat::kMatroska && IsTruncatedMatroska(file)) ||
      (format == FileFormat::kAvi && IsTruncatedAvi(file))) {
    return TruncatedFile(FormatName(format));
  }
  return format;
}

absl::StatusOr<std::vector<std::vector<uint8_t>>> SampleFrames(std::string_view file, int count,
                                                               const FrameShrinker& shrink,
                                                               const std::atomic<bool>& cancelled,
                                                               absl::Duration time_limit) {
  ASSIGN_OR_RETURN(const FileFormat format, CheckClip(file));
  ASSIGN_OR_RETURN(Ffmpeg ffmpeg, Ffmpeg::Open(file, Demuxer(format), cancelled, time_limit));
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
