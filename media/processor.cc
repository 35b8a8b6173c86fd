#include "media/processor.h"

#include <openssl/evp.h>

#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/status_macros.h"
#include "media/clip.h"
#include "media/picture.h"
#include "media/processor_config.h"
#include "media/tiling.h"

namespace pando {
namespace {

// Raise it when the same file and settings give other tiles, so that stored KV no longer matches.
constexpr int kPreprocessingVersion = 1;

// How many frames to take, or 0 of a picture.
absl::StatusOr<int> CheckRequest(const ProcessorConfig& config, const Media& media) {
  if (media.bytes == nullptr) return absl::InvalidArgumentError("a picture or clip has no data");
  if (media.kind == Media::Kind::kImage) {
    if (media.frames != 0) return absl::InvalidArgumentError("frames is for clips, not pictures");
    return 0;
  }
  if (!config.video_token) return absl::InvalidArgumentError("the model takes pictures, not video");
  if (media.frames < 0 || media.frames > kMaxFrames) {
    return absl::InvalidArgumentError(
        absl::StrCat("frames is ", media.frames, ", but it must be from 1 to ", kMaxFrames));
  }
  return media.frames == 0 ? config.default_frames : media.frames;
}

absl::StatusOr<MediaDigest> Digest(const Preprocessing& preprocessing, int frames,
                                   std::string_view file) {
  const std::string settings = preprocessing.Fingerprint();
  const std::string heading = absl::StrCat("version ", kPreprocessingVersion, " frames ", frames,
                                           " settings ", settings.size(), " ", settings);
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> state(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  MediaDigest digest = {};
  if (state == nullptr || EVP_DigestInit(state.get(), EVP_sha256()) != 1 ||
      EVP_DigestUpdate(state.get(), heading.data(), heading.size()) != 1 ||
      EVP_DigestUpdate(state.get(), file.data(), file.size()) != 1 ||
      EVP_DigestFinal(state.get(), digest.data(), nullptr) != 1) {
    return absl::InternalError("OpenSSL could not compute SHA-256");
  }
  return digest;
}

}  // namespace

std::vector<float> DecodedMedia::Pixels(int tile) const {
  const std::vector<uint8_t>& bytes = tiles[tile];
  std::vector<float> pixels;
  pixels.reserve(bytes.size());
  for (int channel = 0; channel < kChannels; ++channel) {
    for (size_t at = channel; at < bytes.size(); at += kChannels) {
      pixels.push_back(levels[channel][bytes[at]]);
    }
  }
  return pixels;
}

absl::StatusOr<ProcessorFiles> Processor::ReadFiles(const std::string& directory) {
  ProcessorFiles files;
  for (const std::string_view name : kFileNames) {
    const std::string path = absl::StrCat(directory, "/", name);
    if (!FileExists(path)) continue;
    ASSIGN_OR_RETURN(files[std::string(name)], ReadFile(path));
  }
  return files;
}

absl::StatusOr<std::shared_ptr<const Processor>> Processor::Parse(const ProcessorFiles& files) {
  ASSIGN_OR_RETURN(std::optional<ProcessorConfig> config, ParseProcessorConfig(files));
  if (!config) return nullptr;
  return std::make_shared<const Processor>(*std::move(config));
}

Processor::Processor(ProcessorConfig config)
    : config_(std::make_unique<const ProcessorConfig>(std::move(config))) {}

Processor::~Processor() = default;

int32_t Processor::image_token() const { return config_->image_token; }

std::optional<int32_t> Processor::video_token() const { return config_->video_token; }

int Processor::tile_size() const { return config_->image.tile_size; }

absl::StatusOr<MediaDescription> Processor::Describe(const Media& media) const {
  ASSIGN_OR_RETURN(const int frames, CheckRequest(*config_, media));
  const Preprocessing& preprocessing = frames > 0 ? config_->video : config_->image;
  MediaDescription description;
  if (frames > 0) {
    RETURN_IF_ERROR(CheckClip(*media.bytes).status());
    description = {.tokens = frames * preprocessing.rows_per_tile, .tiles = frames};
  } else {
    ASSIGN_OR_RETURN(const Extent size, MeasurePicture(*media.bytes));
    description = {.tokens = static_cast<int>(ArrangeRows(preprocessing, size).size()),
                   .tiles = CountTiles(preprocessing, size)};
  }
  ASSIGN_OR_RETURN(description.digest, Digest(preprocessing, frames, *media.bytes));
  return description;
}

absl::StatusOr<DecodedMedia> Processor::Decode(const Media& media,
                                               const std::atomic<bool>& cancelled) const {
  ASSIGN_OR_RETURN(const int frames, CheckRequest(*config_, media));
  const Preprocessing& preprocessing = frames > 0 ? config_->video : config_->image;
  DecodedMedia decoded = {.video = frames > 0,
                          .levels = preprocessing.levels,
                          .rows_per_tile = preprocessing.rows_per_tile};
  if (decoded.video) {
    const auto shrink = [&](const PixelView& frame) {
      return std::move(CutTiles(preprocessing, frame).front());
    };
    ASSIGN_OR_RETURN(decoded.tiles, SampleFrames(*media.bytes, frames, shrink, cancelled));
    decoded.rows.resize(frames * preprocessing.rows_per_tile);
    std::iota(decoded.rows.begin(), decoded.rows.end(), 0);
  } else {
    ASSIGN_OR_RETURN(const Picture picture, DecodePicture(*media.bytes, cancelled));
    decoded.tiles = CutTiles(preprocessing, picture.upright);
    decoded.rows = ArrangeRows(preprocessing, picture.upright.size);
  }
  return decoded;
}

}  // namespace pando
