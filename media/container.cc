#include "media/container.h"

#include <bit>
#include <cstdint>

#include "media/byte_order.h"

namespace pando {
namespace {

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

// An element has an id and a size, whose leading zeros tell their lengths. A recorder that cannot
// seek writes a size of all ones, for "unknown", and then the element's children are checked.
bool IsTruncatedMatroska(std::string_view file) {
  const auto length_at = [&](size_t at) -> size_t {
    return at < file.size() ? std::countl_zero(static_cast<uint8_t>(file[at])) + 1 : 1;
  };
  while (!file.empty()) {
    const bool segment = file.starts_with("\x18\x53\x80\x67");
    const size_t id_length = length_at(0);
    const size_t size_length = length_at(id_length);
    if (id_length > 4 || size_length > 8) return false;  // Padding, or damage for ffmpeg to judge.
    if (id_length + size_length > file.size()) return true;
    const uint64_t unknown = (uint64_t{1} << 7 * size_length) - 1;
    const uint64_t size = BigEndian(file.substr(id_length, size_length)) & unknown;
    file.remove_prefix(id_length + size_length);
    if (size == unknown) continue;
    if (size > file.size()) return true;
    if (segment) return false;
    file.remove_prefix(size);
  }
  return false;
}

bool IsTruncatedAvi(std::string_view file) {
  const uint64_t size = LittleEndian(file.substr(4, 4));
  return size != UINT32_MAX && size + 8 > file.size();
}

// After the heading come extensions ("!") and frames (","). Each ends with pieces that start with
// their lengths, the last of which is 0.
bool IsTruncatedGif(std::string_view file) {
  const auto byte = [&](size_t at) {
    return at < file.size() ? static_cast<uint8_t>(file[at]) : 0;
  };
  const auto palette_bytes = [](int flags) { return (flags & 0x80) != 0 ? 6 << (flags & 7) : 0; };
  size_t at = 13 + palette_bytes(byte(10));
  while (byte(at) == '!' || byte(at) == ',') {
    at += byte(at) == '!' ? 2 : 11 + palette_bytes(byte(at + 9));
    while (byte(at) != 0) at += 1 + byte(at);
    ++at;
  }
  return at > file.size();
}

}  // namespace

bool IsTruncatedClip(std::string_view file, FileFormat format) {
  if (format == FileFormat::kMp4) return IsTruncatedMp4(file);
  if (format == FileFormat::kMatroska) return IsTruncatedMatroska(file);
  return format == FileFormat::kAvi ? IsTruncatedAvi(file) : IsTruncatedGif(file);
}

}  // namespace pando
