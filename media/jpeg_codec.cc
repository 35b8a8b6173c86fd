#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <string>
#include <vector>

// clang-format off: libjpeg's headers need <cstdio>, and this order.
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "absl/strings/strip.h"
#include "media/byte_order.h"
#include "media/codec.h"
#include "media/limits.h"
#include "media/orientation.h"

namespace pando {
namespace {

using namespace std::string_view_literals;

constexpr uint8_t kStartOfScan = 0xDA;
constexpr uint8_t kApp1 = 0xE1;

// A stuffed zero, a fill byte, a restart or a start: no length follows these.
bool StandsAlone(uint8_t marker) {
  return marker <= 1 || marker == 0xFF || (marker >= 0xD0 && marker <= 0xD8);
}

bool StartsFrame(uint8_t marker) {
  return (marker & 0xF0) == 0xC0 && marker != 0xC4 && marker != 0xC8 && marker != 0xCC;
}

absl::StatusOr<Extent> ReadFrame(std::string_view segment) {
  if (segment.size() < 6) return DamagedFile("JPEG", "its frame header is too short");
  if (const uint64_t bits = BigEndian(segment.substr(0, 1)); bits != 8) {
    return absl::InvalidArgumentError(
        absl::StrCat("a JPEG file with ", bits, " bits a sample is not supported; save it with 8"));
  }
  return Extent{static_cast<int>(BigEndian(segment.substr(3, 2))),
                static_cast<int>(BigEndian(segment.substr(1, 2)))};
}

// libjpeg reports an error by a long jump, so nothing between Run and it may need a destructor.
class JpegDecoder {
 public:
  explicit JpegDecoder(const DecodeJob& job) : job_(job), inks_(job.stored.width * 4) {
    state_.err = jpeg_std_error(&errors_);
    state_.client_data = this;
    errors_.error_exit = Fail;
    errors_.emit_message = Warn;
    progress_.progress_monitor = StopIfCancelled;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&state_); }

  bool Run() {
    if (setjmp(escape_) != 0) return false;
    return Decode();
  }

  const char* cause() const { return cause_.data(); }

 private:
  static JpegDecoder& Self(j_common_ptr state) {
    return *static_cast<JpegDecoder*>(state->client_data);
  }

  [[noreturn]] static void Fail(j_common_ptr state) {
    state->err->format_message(state, Self(state).cause_.data());
    std::longjmp(Self(state).escape_, 1);
  }

  // After most warnings libjpeg invents pixels. These ones come from cameras, and harm none.
  static void Warn(j_common_ptr state, int level) {
    const int code = state->err->msg_code;
    const bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                          code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !harmless) Fail(state);
  }

  static void StopIfCancelled(j_common_ptr state) {
    if (Self(state).job_.cancelled) std::longjmp(Self(state).escape_, 1);
  }

  [[gnu::noinline]] bool Decode() {
    jpeg_create_decompress(&state_);
    state_.progress = &progress_;
    jpeg_mem_src(&state_, reinterpret_cast<const uint8_t*>(job_.file.data()), job_.file.size());
    jpeg_read_header(&state_, TRUE);
    const Extent size = job_.stored;
    if (state_.image_width != size.width || state_.image_height != size.height) {
      std::snprintf(cause_.data(), cause_.size(), "it states two sizes");
      return false;
    }
    const bool inked = state_.num_components == 4;
    state_.out_color_space = inked ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(&state_);
    for (int64_t y = 0; y < size.height; ++y) {
      uint8_t* row = job_.pixels + y * size.width * kChannels;
      uint8_t* target = inked ? inks_.data() : row;
      jpeg_read_scanlines(&state_, &target, 1);
      if (inked) InksToRgb(row);
    }
    return true;
  }

  // Files store what each ink leaves of the light, as Photoshop began to.
  void InksToRgb(uint8_t* row) const {
    for (size_t at = 0; at < inks_.size(); at += 4) {
      for (int channel = 0; channel < kChannels; ++channel) {
        *row++ = (inks_[at + channel] * inks_[at + 3] + 127) / 255;
      }
    }
  }

  const DecodeJob& job_;
  std::vector<uint8_t> inks_;  // One row of CMYK.
  jpeg_decompress_struct state_ = {};
  jpeg_error_mgr errors_ = {};
  jpeg_progress_mgr progress_ = {};
  std::jmp_buf escape_ = {};
  std::array<char, JMSG_LENGTH_MAX> cause_ = {};
};

}  // namespace

absl::StatusOr<PictureHeader> ReadJpegHeader(std::string_view file) {
  absl::StatusOr<Extent> size = DamagedFile("JPEG", "it has no frame header");
  std::string exif;
  std::string_view xmp;
  int scans = 0;
  for (size_t at = 0;;) {
    at = file.find('\xFF', at);
    if (at >= file.size() - 1) return TruncatedFile("JPEG");
    const auto marker = static_cast<uint8_t>(file[++at]);
    if (marker == JPEG_EOI) break;
    if (StandsAlone(marker)) continue;
    const size_t length = std::max<size_t>(2, BigEndian(file.substr(++at, 2)));
    if (length > file.size() - at) return TruncatedFile("JPEG");
    std::string_view segment = file.substr(at + 2, length - 2);
    at += length;

    if (marker == kStartOfScan && ++scans > kMaxJpegScans) {
      return absl::InvalidArgumentError(absl::StrCat("the JPEG file has more than ", kMaxJpegScans,
                                                     " scans, which is the limit"));
    }
    if (scans > 0) continue;
    if (StartsFrame(marker)) size = ReadFrame(segment);
    if (marker != kApp1) continue;
    if (segment.starts_with("http://ns.adobe.com/xap/1.0/\0"sv)) xmp = segment;
    if (absl::ConsumePrefix(&segment, "Exif\0\0"sv)) exif += segment;
  }
  if (!size.ok()) return size.status();
  return PictureHeader{*size, ReadOrientation(exif, xmp)};
}

absl::Status DecodeJpeg(const DecodeJob& job) {
  JpegDecoder decoder(job);
  if (decoder.Run()) return absl::OkStatus();
  return DamagedFile("JPEG", absl::StripPrefix(decoder.cause(), "Corrupt JPEG data: "));
}

}  // namespace pando
