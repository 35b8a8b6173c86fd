#ifndef PANDO_MEDIA_CLIP_H_
#define PANDO_MEDIA_CLIP_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "media/file_format.h"
#include "media/pixel_view.h"

namespace pando {

// Checks what can be seen without ffmpeg: the size, the container, and that all of it is there.
absl::StatusOr<FileFormat> CheckClip(std::string_view file);

using FrameShrinker = std::function<std::vector<uint8_t>(const PixelView&)>;

// Of a clip's n frames, frame floor(i * n / count) for each i below `count`, upright. Each goes
// through `shrink` as it arrives, so that only one is held at its full size.
absl::StatusOr<std::vector<std::vector<uint8_t>>> SampleFrames(
    std::string_view file, int count, const FrameShrinker& shrink,
    const std::atomic<bool>& cancelled, absl::Duration time_limit = absl::Minutes(1));

}  // namespace pando

#endif  // PANDO_MEDIA_CLIP_H_
