#ifndef PANDO_MEDIA_LIMITS_H_
#define PANDO_MEDIA_LIMITS_H_

#include <cstdint>

// The bounds on one picture or clip, which docs/media.md states.

namespace pando {

inline constexpr int64_t kMaxPictureBytes = int64_t{20} << 20;
inline constexpr int64_t kMaxClipBytes = int64_t{32} << 20;
inline constexpr int64_t kMaxPicturePixels = 52'000'000;
inline constexpr int64_t kMaxFramePixels = 4096 * 2304;
inline constexpr int kMaxAspectRatio = 200;
inline constexpr int kMaxJpegScans = 100;
inline constexpr int kDefaultFrames = 8;
inline constexpr int kMaxFrames = 64;

}  // namespace pando

#endif  // PANDO_MEDIA_LIMITS_H_
