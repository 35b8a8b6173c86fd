#include "media/file_format.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/format.h"
#include "media/limits.h"

namespace pando {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::string_view pattern;  // "*" is any byte.
  std::string_view name;
  std::optional<FileFormat> format;  // None if it is not supported.

  bool Starts(std::string_view file) const {
    return std::ranges::equal(pattern, file.substr(0, pattern.size()), [](char wanted, char byte) {
      return wanted == '*' || wanted == byte;
    });
  }
};

// The first that matches counts.
constexpr auto kSignatures = std::to_array<Signature>({
    {"\xFF\xD8\xFF", "JPEG", FileFormat::kJpeg},
    {"\x89PNG\r\n\x1A\n", "PNG", FileFormat::kPng},
    {"RIFF****WEBP", "WebP", FileFormat::kWebp},
    {"****ftypavi", "AVIF"},
    {"****ftyphei", "HEIC"},
    {"****ftypmif1", "HEIC"},
    {"****ftyp", "MP4", FileFormat::kMp4},
    {"****moov", "MP4", FileFormat::kMp4},
    {"****mdat", "MP4", FileFormat::kMp4},
    {"****wide", "MP4", FileFormat::kMp4},
    {"\x1A\x45\xDF\xA3", "Matroska or WebM", FileFormat::kMatroska},
    {"RIFF****AVI ", "AVI", FileFormat::kAvi},
    {"GIF8", "GIF", FileFormat::kGif},
    {"BM", "BMP"},
    {"II\x2A\0"sv, "TIFF"},
    {"MM\0\x2A"sv, "TIFF"},
    {"\xFF\x0A", "JPEG XL"},
    {"****JXL ", "JPEG XL"},
    {"****jP  ", "JPEG 2000"},
    {"%PDF", "PDF"},
    {"<", "SVG, XML or HTML"},
    {"OggS", "Ogg"},
    {"FLV", "FLV"},
    {"#EXTM3U", "a playlist"},
    {"ffconcat", "a playlist"},
});

bool IsClip(FileFormat format) { return format >= FileFormat::kMp4; }

}  // namespace

absl::StatusOr<FileFormat> IdentifyFile(std::string_view file, Media::Kind kind) {
  const bool clip = kind == Media::Kind::kVideo;
  const std::string subject = clip ? "the clip" : "the picture";
  if (file.empty()) return absl::InvalidArgumentError(subject + " is empty");
  if (const int64_t limit = clip ? kMaxClipBytes : kMaxPictureBytes; std::ssize(file) > limit) {
    return absl::InvalidArgumentError(absl::StrCat(subject, " has ", WithCommas(std::ssize(file)),
                                                   " bytes, but the limit is ", WithCommas(limit)));
  }
  const auto found =
      std::ranges::find_if(kSignatures, [&](const Signature& each) { return each.Starts(file); });
  const bool known = found != kSignatures.end();
  if (known && found->format && IsClip(*found->format) == clip) return *found->format;
  return absl::InvalidArgumentError(
      absl::StrCat(subject, "'s format is ", known ? found->name : "unknown", "; send ",
                   clip ? "MP4, QuickTime, WebM, Matroska, AVI or GIF" : "JPEG, PNG or WebP"));
}

std::string_view FormatName(FileFormat format) {
  return std::ranges::find(kSignatures, std::optional(format), &Signature::format)->name;
}

}  // namespace pando
