#include "media/orientation.h"

#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "media/byte_order.h"

namespace pando {
namespace {

using namespace std::string_view_literals;

// EXIF is a TIFF file, whose first directory has entries of a tag, a type, a count and a value.
std::optional<uint64_t> FromExif(std::string_view tiff) {
  constexpr uint64_t kOrientationTag = 0x112;
  constexpr uint64_t kShort = 3;
  constexpr uint64_t kLong = 4;
  constexpr uint64_t kSignedShort = 8;
  constexpr uint64_t kSignedLong = 9;
  constexpr size_t kEntryBytes = 12;

  while (tiff.starts_with("Exif\0\0"sv)) tiff.remove_prefix(6);
  if (!tiff.starts_with("II") && !tiff.starts_with("MM")) return std::nullopt;
  const auto number = [&](size_t at, size_t bytes) -> uint64_t {
    if (at + bytes > tiff.size()) return 0;
    return (tiff[0] == 'I' ? LittleEndian : BigEndian)(tiff.substr(at, bytes));
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    if (entry + kEntryBytes > tiff.size()) break;
    if (number(entry, 2) != kOrientationTag) continue;
    const uint64_t type = number(entry + 2, 2);
    if (type == kShort || type == kSignedShort) return number(entry + 8, 2);
    return type == kLong || type == kSignedLong ? number(entry + 8, 4) : 1;
  }
  return std::nullopt;
}

// The property is an attribute or an element.
uint64_t FromXmp(std::string_view xmp) {
  constexpr std::string_view kProperty = "tiff:Orientation";
  for (size_t at = 0; (at = xmp.find(kProperty)) != std::string_view::npos;) {
    xmp.remove_prefix(at + kProperty.size());
    if (!absl::ConsumePrefix(&xmp, "=\"") && !absl::ConsumePrefix(&xmp, ">")) continue;
    if (!xmp.empty() && absl::ascii_isdigit(xmp[0])) return xmp[0] - '0';
  }
  return 1;
}

}  // namespace

int ReadOrientation(std::string_view exif, std::string_view xmp) {
  const std::optional<uint64_t> tagged = FromExif(exif);
  const uint64_t orientation = tagged ? *tagged : FromXmp(xmp);
  return orientation >= 1 && orientation <= 8 ? static_cast<int>(orientation) : 1;
}

Extent Upright(Extent stored, int orientation) {
  return orientation >= 5 ? Extent{stored.height, stored.width} : stored;
}

PixelView Upright(PixelView stored, int orientation) {
  PixelView view = stored;
  view.size = Upright(stored.size, orientation);
  if (orientation >= 5) std::swap(view.x_step, view.y_step);
  const int mirroring = (orientation - 1) % 4;  // None, along x, both, along y.
  if (mirroring == 1 || mirroring == 2) {
    view.origin = view.At(view.size.width - 1, 0);
    view.x_step = -view.x_step;
  }
  if (mirroring >= 2) {
    view.origin = view.At(0, view.size.height - 1);
    view.y_step = -view.y_step;
  }
  return view;
}

}  // namespace pando
