#include <png.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "media/byte_order.h"
#include "media/codec.h"
#include "media/orientation.h"

namespace pando {
namespace {

using namespace std::string_view_literals;

constexpr size_t kSignatureBytes = 8;
constexpr size_t kChunkOverhead = 12;  // A length and a type before the data, and a CRC after.

// What follows the first `count` separators.
std::string_view After(std::string_view text, char separator, int count = 1) {
  for (; count > 0; --count) {
    const size_t at = text.find(separator);
    text = at == std::string_view::npos ? "" : text.substr(at + 1);
  }
  return text;
}

struct Chunk {
  // The value of a tEXt, zTXt or iTXt chunk. Empty if it does not inflate to 1 MiB or less.
  std::string Text() const {
    std::string_view value = After(data, '\0');
    if (type == "tEXt" || value.size() < 2) return std::string(value);
    const bool deflated = type == "zTXt" || value[0] != 0;
    value = type == "zTXt" ? value.substr(1) : After(value.substr(2), '\0', 2);
    if (!deflated) return std::string(value);
    std::string text(1 << 20, '\0');
    uLongf length = text.size();
    const int result = uncompress(reinterpret_cast<Bytef*>(text.data()), &length,
                                  reinterpret_cast<const Bytef*>(value.data()), value.size());
    text.resize(result == Z_OK ? length : 0);
    return text;
  }

  std::string_view type;
  std::string_view data;
};

// ImageMagick writes EXIF as text: three lines of heading, and then hexadecimal.
std::string FromRawProfile(std::string_view profile) {
  std::string digits(After(profile, '\n', 3));
  std::erase_if(digits, [](char digit) { return absl::ascii_isspace(digit); });
  std::string bytes;
  return absl::HexStringToBytes(digits, &bytes) ? bytes : "";
}

// libpng reports an error by a long jump, so nothing between Run and it may need a destructor.
class PngDecoder {
 public:
  explicit PngDecoder(const DecodeJob& job)
      : job_(job),
        unread_(job.file),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, Fail, IgnoreWarning)),
        info_(png_create_info_struct(png_)) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  absl::Status Run() {
    if (info_ == nullptr) return absl::ResourceExhaustedError("libpng could not start");
    if (setjmp(png_jmpbuf(png_)) != 0) {
      return truncated_ ? TruncatedFile("PNG") : DamagedFile("PNG", cause_.data());
    }
    Decode();
    return absl::OkStatus();
  }

 private:
  [[noreturn]] static void Fail(png_structp png, const char* message) {
    auto& cause = static_cast<PngDecoder*>(png_get_error_ptr(png))->cause_;
    std::snprintf(cause.data(), cause.size(), "%s", message);
    png_longjmp(png, 1);
  }

  static void IgnoreWarning(png_structp, const char*) {}

  static void Read(png_structp png, png_bytep out, size_t count) {
    PngDecoder& self = *static_cast<PngDecoder*>(png_get_io_ptr(png));
    if (self.job_.cancelled) png_error(png, "cancelled");
    self.truncated_ = count > self.unread_.size();
    if (self.truncated_) png_error(png, "truncated");
    if (count > self.allowance_) png_error(png, "it has far more data than pixels");
    std::memcpy(out, self.unread_.data(), count);
    self.unread_.remove_prefix(count);
    self.allowance_ -= count;
  }

  [[gnu::noinline]] void Decode() {
    png_set_read_fn(png_, this, Read);
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png_, info_);
    const Extent size = job_.stored;
    const size_t stride = static_cast<size_t>(size.width) * kChannels;
    const bool deep_grey = png_get_color_type(png_, info_) == PNG_COLOR_TYPE_GRAY &&
                           png_get_bit_depth(png_, info_) == 16;
    if (!deep_grey) {
      png_set_expand(png_);
      png_set_strip_16(png_);
      png_set_strip_alpha(png_);
      png_set_gray_to_rgb(png_);
    }
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    if (png_get_rowbytes(png_, info_) != (deep_grey ? stride / kChannels * 2 : stride)) {
      png_error(png_, "it states two sizes");
    }
    for (int pass = 0; pass < passes; ++pass) {
      for (int y = 0; y < size.height; ++y) {
        // With the last row libpng inflates whatever is left, which could take minutes.
        allowance_ = 16 * stride + (256 << 10);
        png_read_row(png_, job_.pixels + y * stride, nullptr);
      }
    }
    for (int y = 0; deep_grey && y < size.height; ++y) ClipDeepGrey(job_.pixels + y * stride);
  }

  // Pillow does not scale 16-bit grey, but clips it at 255. The row grows in place.
  void ClipDeepGrey(uint8_t* row) const {
    for (int x = job_.stored.width - 1; x >= 0; --x) {
      const uint8_t grey = row[2 * x] != 0 ? 255 : row[2 * x + 1];
      std::fill_n(row + kChannels * x, kChannels, grey);
    }
  }

  const DecodeJob& job_;
  std::string_view unread_;
  size_t allowance_ = SIZE_MAX;  // How much the current row may read.
  bool truncated_ = false;
  std::array<char, 200> cause_ = {};
  png_structp png_;
  png_infop info_;
};

}  // namespace

absl::StatusOr<PictureHeader> ReadPngHeader(std::string_view file) {
  std::string_view rest = file.substr(kSignatureBytes);
  if (rest.size() < kChunkOverhead + 13) return TruncatedFile("PNG");
  if (rest.substr(4, 4) != "IHDR") return DamagedFile("PNG", "it does not start with IHDR");
  const auto side = [&](size_t at) {
    return static_cast<int>(std::min<uint64_t>(BigEndian(rest.substr(at, 4)), INT32_MAX));
  };
  const Extent size = {side(8), side(12)};

  std::string_view exif;
  Chunk profile;
  Chunk xmp;
  bool has_pixels = false;
  while (rest.size() >= 8) {
    const size_t length = BigEndian(rest.substr(0, 4));
    const Chunk chunk = {rest.substr(4, 4), rest.substr(8, length)};
    if (chunk.type == "IEND" || (has_pixels && chunk.type == "fcTL")) break;
    if (kChunkOverhead + length > rest.size()) {
      if (chunk.type == "IDAT") return TruncatedFile("PNG");
      break;
    }
    rest.remove_prefix(kChunkOverhead + length);
    if (chunk.type == "IDAT") has_pixels = true;
    if (chunk.type == "eXIf") exif = chunk.data;
    if (chunk.type != "tEXt" && chunk.type != "zTXt" && chunk.type != "iTXt") continue;
    if (chunk.type == "tEXt" && chunk.data.starts_with("exif\0"sv)) exif = After(chunk.data, '\0');
    if (chunk.data.starts_with("Raw profile type exif\0"sv)) profile = chunk;
    if (chunk.data.starts_with("XML:com.adobe.xmp\0"sv)) xmp = chunk;
  }
  if (!has_pixels) return TruncatedFile("PNG");
  const std::string spelled = exif.empty() ? FromRawProfile(profile.Text()) : "";
  return PictureHeader{size, ReadOrientation(exif.empty() ? spelled : exif, xmp.Text())};
}

absl::Status DecodePng(const DecodeJob& job) { return PngDecoder(job).Run(); }

}  // namespace pando
