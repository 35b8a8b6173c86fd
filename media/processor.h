#ifndef PANDO_MEDIA_PROCESSOR_H_
#define PANDO_MEDIA_PROCESSOR_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/cache_keys.h"
#include "media/limits.h"
#include "media/media.h"

namespace pando {

struct ProcessorConfig;

// A checkpoint's files, by name.
using ProcessorFiles = std::map<std::string, std::string>;

struct MediaDescription {
  int tokens = 0;
  int tiles = 0;  // How many tiles or frames go through the tower.
  MediaDigest digest = {};
};

// The tower's input for one picture or clip. It keeps one byte for each sample.
struct DecodedMedia {
  // In `rows`: the model's `image_newline` vector.
  static constexpr int32_t kNewlineRow = -1;

  // [channel][y][x], normalised.
  std::vector<float> Pixels(int tile) const;

  bool video = false;
  std::vector<std::vector<uint8_t>> tiles;            // Or frames. Each is [y][x][channel].
  std::array<std::array<float, 256>, 3> levels = {};  // What each byte of a channel stands for.
  int rows_per_tile = 0;                              // That the tower gives, after any pooling.
  // For each token: tile * rows_per_tile + the row of that tile's output, or kNewlineRow.
  std::vector<int32_t> rows;
};

// Turns pictures and clips into the tower's input as a checkpoint's processor does. Immutable and
// thread-safe. InvalidArgument blames the file or the request, and names the cause.
class Processor {
 public:
  // The files that are read. All but the first may be missing.
  static constexpr std::array<std::string_view, 4> kFileNames = {
      "config.json", "preprocessor_config.json", "processor_config.json",
      "video_preprocessor_config.json"};

  // Those of kFileNames that `directory` has.
  static absl::StatusOr<ProcessorFiles> ReadFiles(const std::string& directory);

  // Null for a text model, or for no files.
  static absl::StatusOr<std::shared_ptr<const Processor>> Parse(const ProcessorFiles& files);

  explicit Processor(ProcessorConfig config);
  ~Processor();

  // The placeholders' ids. A model that takes no clips has none for them.
  int32_t image_token() const;
  std::optional<int32_t> video_token() const;

  // The side of a tile or frame, in pixels.
  int tile_size() const;

  // Checks the header and the limits, and hashes the file. It decodes nothing and needs no ffmpeg.
  // `media.bytes` must be set. The digest covers the bytes, the kind, the number of frames and the
  // preprocessing. A clip that has too few frames repeats some, so its count of tokens holds.
  absl::StatusOr<MediaDescription> Describe(const Media& media) const;

  // Checks all that Describe does. It may take seconds, and ends with Cancelled soon after
  // `cancelled` is set. A clip needs the ffmpeg program: FailedPrecondition without it.
  absl::StatusOr<DecodedMedia> Decode(const Media& media, const std::atomic<bool>& cancelled) const;

 private:
  std::unique_ptr<const ProcessorConfig> config_;
};

}  // namespace pando

#endif  // PANDO_MEDIA_PROCESSOR_H_
