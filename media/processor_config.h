#ifndef PANDO_MEDIA_PROCESSOR_CONFIG_H_
#define PANDO_MEDIA_PROCESSOR_CONFIG_H_

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "media/limits.h"
#include "media/pixel_view.h"
#include "media/resample.h"

namespace pando {

// How a picture or a frame becomes the tower's input.
struct Preprocessing {
  // Everything here, for digests.
  std::string Fingerprint() const;

  int tile_size = 0;
  int rows_per_tile = 0;
  ResampleFilter filter = ResampleFilter::kBicubic;
  std::array<std::array<float, 256>, kChannels> levels = {};

  // One tile: the picture may be padded to a square, is scaled, and its middle is kept.
  std::optional<Rgb> square_background;
  int shortest_edge = 0;  // If 0, it is stretched to `stretched`.
  Extent stretched;

  // If there are any, the picture is cut into the grid of tiles that suits it best. In pixels.
  std::vector<Extent> grids;
  int patches_per_side = 0;
};

struct ProcessorConfig {
  int32_t image_token = 0;
  Preprocessing image;
  std::optional<int32_t> video_token;
  Preprocessing video;  // Only with `video_token`.
  int default_frames = kDefaultFrames;
};

// From a checkpoint's files by name, with transformers' defaults for what they leave out. Nothing
// for a text model. An error names the file and the setting.
absl::StatusOr<std::optional<ProcessorConfig>> ParseProcessorConfig(
    const std::map<std::string, std::string>& files);

}  // namespace pando

#endif  // PANDO_MEDIA_PROCESSOR_CONFIG_H_
