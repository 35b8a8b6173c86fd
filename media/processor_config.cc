#include "media/processor_config.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/format.h"
#include "base/json.h"
#include "base/status_macros.h"

namespace pando {
namespace {

using Files = std::map<std::string, std::string>;
using PerChannel = std::array<double, kChannels>;

constexpr int kLargestSide = 4096;
constexpr int kMostTiles = 64;
constexpr int kMostPatchesPerSide = 256;
constexpr PerChannel kClipMean = {0.48145466, 0.4578275, 0.40821073};
constexpr PerChannel kClipDeviation = {0.26862954, 0.26130258, 0.27577711};
constexpr PerChannel kHalves = {0.5, 0.5, 0.5};

// One object of a file. A setting that is missing or null has its default. So has a bad one, which
// also sets `status`, unless an earlier one has.
class Settings {
 public:
  Settings(std::string place, Json object, absl::Status& status)
      : place_(std::move(place)), object_(std::move(object)), status_(status) {}

  const Json* Find(const char* name) const {
    const auto found = object_.find(name);
    return found == object_.end() || found->is_null() ? nullptr : &*found;
  }

  bool Require(bool holds, const char* name, std::string_view rule) const {
    if (holds) return true;
    const Json* value = Find(name);
    status_.Update(absl::InvalidArgumentError(absl::StrCat(
        place_, name, " is ", value ? DumpJson(*value) : "not set", ", but it must be ", rule)));
    return false;
  }

  Settings Child(const char* name) const {
    const Json* value = Find(name);
    const bool given = value != nullptr && Require(value->is_object(), name, "an object");
    return {absl::StrCat(place_, name, "."), given ? *value : Json::object(), status_};
  }

  bool Flag(const char* name, bool fallback) const {
    const Json* value = Find(name);
    return value && Require(value->is_boolean(), name, "true or false") ? value->get<bool>()
                                                                        : fallback;
  }

  std::string Text(const char* name, const std::string& fallback) const {
    const Json* value = Find(name);
    return value && Require(value->is_string(), name, "a string") ? value->get<std::string>()
                                                                  : fallback;
  }

  int Integer(const char* name, int fallback, int least = 1, int most = kLargestSide) const {
    const Json* value = Find(name);
    return value && Require(Within(*value, least, most), name,
                            absl::StrCat("an integer from ", least, " to ", most))
               ? value->get<int>()
               : fallback;
  }

  PerChannel Numbers(const char* name, PerChannel numbers) const {
    const Json* value = Find(name);
    for (int i = 0; value != nullptr && i < kChannels; ++i) {
      const Json& number = value->is_array() && value->size() == kChannels ? (*value)[i] : *value;
      if (Require(number.is_number(), name, "one number or three")) numbers[i] = number;
    }
    return numbers;
  }

  // A number, [height, width], or an object.
  Extent Size(const char* name, int fallback) const {
    const Json* value = Find(name);
    if (value != nullptr && value->is_array()) return Pair(*value, name);
    if (value == nullptr || !value->is_object()) {
      const int side = Integer(name, fallback);
      return {side, side};
    }
    const Settings sides = Child(name);
    Require(sides.Find("height") && sides.Find("width"), name, "a height and a width");
    return {sides.Integer("width", 1), sides.Integer("height", 1)};
  }

  Extent Pair(const Json& pair, const char* name) const {
    const bool valid = pair.is_array() && pair.size() == 2 && Within(pair[0], 1, INT16_MAX) &&
                       Within(pair[1], 1, INT16_MAX);
    if (!Require(valid, name, "made of a height and a width")) return {1, 1};
    return {pair[1].get<int>(), pair[0].get<int>()};
  }

 private:
  static bool Within(const Json& value, int least, int most) {
    return value.is_number_integer() && value.get<double>() >= least && value.get<double>() <= most;
  }

  std::string place_;
  Json object_;
  absl::Status& status_;
};

absl::StatusOr<Settings> Open(const Files& files, const std::string& name, absl::Status& status) {
  const auto found = files.find(name);
  if (found == files.end()) {
    return absl::NotFoundError(absl::StrCat("the checkpoint takes pictures, but has no ", name));
  }
  absl::StatusOr<Json> object = ParseJson(found->second);
  if (!object.ok()) return WithContext(object.status(), name);
  if (!object->is_object()) return absl::InvalidArgumentError(name + " must hold a JSON object");
  return Settings(name + ": ", *std::move(object), status);
}

// transformers 5 nests each processor in processor_config.json. Earlier ones wrote a file for it.
absl::StatusOr<Settings> OpenProcessor(const Files& files, const char* part,
                                       const std::string& own_file, absl::Status& status) {
  if (files.contains("processor_config.json")) {
    ASSIGN_OR_RETURN(const Settings whole, Open(files, "processor_config.json", status));
    if (whole.Find(part) != nullptr) return whole.Child(part);
  }
  return Open(files, files.contains(own_file) ? own_file : "preprocessor_config.json", status);
}

// The sizes that the tower sets.
Preprocessing ReadTower(const Settings& model) {
  const bool given = model.Find("vision_config") != nullptr;
  const Settings tower = model.Child("vision_config");
  const std::string type = tower.Text("model_type", "clip_vision_model");
  const bool clip = type == "clip_vision_model";
  tower.Require(clip || type == "siglip_vision_model", "model_type",
                "clip_vision_model or siglip_vision_model");
  const std::string strategy = model.Text("vision_feature_select_strategy", "default");
  model.Require(strategy == "default" || strategy == "full", "vision_feature_select_strategy",
                "default or full");

  Preprocessing result;
  result.tile_size = tower.Integer("image_size", given ? 224 : 336);
  const int patch = tower.Integer("patch_size", !given ? 14 : (clip ? 32 : 16));
  const int side = result.patches_per_side = result.tile_size / patch;
  // CLIP has a class row before the patches, and "default" drops the first row.
  result.rows_per_tile = side * side + (clip ? 1 : 0) - (strategy == "default" ? 1 : 0);
  tower.Require(side > 0 && result.rows_per_tile > 0, "patch_size", "smaller than image_size");
  tower.Require(side <= kMostPatchesPerSide, "patch_size",
                absl::StrCat("at least 1/", kMostPatchesPerSide, " of image_size"));
  return result;
}

// The class that transformers would use, without the parts of its name that vary by version.
std::string ReadClass(const Settings& processor, bool tiled) {
  const char* name =
      processor.Find("image_processor_type") ? "image_processor_type" : "feature_extractor_type";
  std::string type = absl::StrReplaceAll(
      processor.Text(name, tiled ? "LlavaNext" : "Llava"),
      {{"ImageProcessor", ""}, {"FeatureExtractor", ""}, {"Fast", ""}, {"Pil", ""}});
  if (tiled) {
    processor.Require(type == "LlavaNext" || type == "LlavaNextVideo", name,
                      "LlavaNextImageProcessor");
  } else {
    processor.Require(type == "CLIP" || type == "Llava" || type == "Siglip", name,
                      "CLIPImageProcessor, LlavaImageProcessor or SiglipImageProcessor");
  }
  return type;
}

void ReadColours(const Settings& processor, const std::string& type, Preprocessing& result) {
  const bool siglip = type == "Siglip";
  const PerChannel mean = processor.Numbers("image_mean", siglip ? kHalves : kClipMean);
  const PerChannel deviation = processor.Numbers("image_std", siglip ? kHalves : kClipDeviation);
  const PerChannel factor = processor.Numbers("rescale_factor", {1 / 255., 1 / 255., 1 / 255.});
  const bool rescale = processor.Flag("do_rescale", true);
  const bool normalise = processor.Flag("do_normalize", true);
  Rgb background = {};
  for (int channel = 0; channel < kChannels; ++channel) {
    background[channel] = static_cast<uint8_t>(std::clamp(mean[channel], 0.0, 1.0) * 255);
    for (int byte = 0; byte < 256; ++byte) {
      const double value = rescale ? byte * factor[channel] : byte;
      result.levels[channel][byte] =
          normalise ? (value - mean[channel]) / deviation[channel] : value;
    }
    processor.Require(std::isfinite(result.levels[channel][255]), "image_std", "other than 0");
  }
  if (type == "Llava" && processor.Flag("do_pad", false)) result.square_background = background;
}

void ReadScaling(const Settings& processor, const std::string& type, Preprocessing& result) {
  const bool siglip = type == "Siglip";
  processor.Require(processor.Flag("do_resize", true), "do_resize", "true");
  processor.Require(!processor.Flag("use_square_size", false), "use_square_size", "false");
  processor.Require(processor.Find("pad_size") == nullptr, "pad_size", "null");
  const int filter = processor.Integer("resample", 3, 0);
  processor.Require(filter == 2 || filter == 3, "resample", "2 (bilinear) or 3 (bicubic)");
  result.filter = filter == 2 ? ResampleFilter::kBilinear : ResampleFilter::kBicubic;

  const Json* size = processor.Find("size");
  if (size != nullptr && size->is_object() && processor.Child("size").Find("shortest_edge")) {
    const Settings edges = processor.Child("size");
    edges.Require(edges.Find("longest_edge") == nullptr, "longest_edge", "null");
    result.shortest_edge = edges.Integer("shortest_edge", 224);
  } else if (!siglip && !processor.Flag("default_to_square", false) &&
             (size == nullptr || size->is_number())) {
    result.shortest_edge = processor.Integer("size", 224);
  } else {
    result.stretched = processor.Size("size", 224);
  }

  const int edge = result.shortest_edge;
  const Extent least = edge > 0 ? Extent{edge, edge} : result.stretched;
  const Extent tile = {result.tile_size, result.tile_size};
  const std::string rule = absl::StrCat(tile.width, " x ", tile.height, ", as the tower takes");
  const bool tiled = !result.grids.empty();
  if (tiled || processor.Flag("do_center_crop", !siglip)) {
    processor.Require(processor.Size("crop_size", 224) == tile, "crop_size", rule);
    processor.Require(std::min(least.width, least.height) >= tile.width, "size",
                      "at least " + rule);
    processor.Require(!tiled || least == tile, "size", rule);
  } else {
    processor.Require(least == tile && (edge == 0 || result.square_background), "size", rule);
  }
}

std::vector<Extent> ReadGrids(const Settings& settings, int tile) {
  constexpr const char* kName = "image_grid_pinpoints";
  std::vector<Extent> grids = {{672, 336}, {336, 672}, {672, 672}, {336, 1008}, {1008, 336}};
  const Json* list = settings.Find(kName);
  if (list != nullptr && settings.Require(list->is_array() && !list->empty(), kName, "a list")) {
    grids.clear();
    for (const Json& pair : *list) grids.push_back(settings.Pair(pair, kName));
  }
  for (const Extent& grid : grids) {
    settings.Require(
        grid.width % tile == 0 && grid.height % tile == 0 &&
            grid.area() / tile / tile <= kMostTiles,
        kName, absl::StrCat("grids of up to ", kMostTiles, " whole tiles of ", tile, " pixels"));
  }
  return grids;
}

// Older files say _index, and newer ones may say _id.
int32_t ReadToken(const Settings& model, const std::string& kind, int fallback) {
  const int index = model.Integer((kind + "_token_index").c_str(), fallback, 0, INT32_MAX);
  return model.Integer((kind + "_token_id").c_str(), index, 0, INT32_MAX);
}

void ReadVideo(const Settings& model, const Settings& processor, ProcessorConfig& config) {
  config.video_token = ReadToken(model, "video", 32000);
  model.Require(config.video_token != config.image_token, "video_token_index",
                "other than image_token_index");
  config.video = ReadTower(model);
  const int pooled = config.video.patches_per_side / model.Integer("spatial_pool_stride", 2);
  model.Require(pooled > 0, "spatial_pool_stride", "at most the patches of a side");
  config.video.rows_per_tile = pooled * pooled;
  ReadColours(processor, "LlavaNextVideo", config.video);
  ReadScaling(processor, "LlavaNextVideo", config.video);
  if (processor.Flag("do_sample_frames", false)) {
    processor.Require(processor.Find("fps") == nullptr, "fps", "null");
    config.default_frames = processor.Integer("num_frames", kDefaultFrames, 1, kMaxFrames);
  }
}

}  // namespace

std::string Preprocessing::Fingerprint() const {
  const Rgb fill = square_background.value_or(Rgb{});
  std::string text = absl::StrFormat(
      "tile %d rows %d patches %d filter %d square %d %d %d %d edge %d size %d %d", tile_size,
      rows_per_tile, patches_per_side, static_cast<int>(filter), square_background.has_value(),
      fill[0], fill[1], fill[2], shortest_edge, stretched.width, stretched.height);
  for (const Extent& grid : grids) absl::StrAppend(&text, " grid ", grid.width, " ", grid.height);
  text += " levels ";
  return text.append(reinterpret_cast<const char*>(levels.data()), sizeof(levels));
}

absl::StatusOr<std::optional<ProcessorConfig>> ParseProcessorConfig(const Files& files) {
  if (!files.contains("config.json")) return std::nullopt;
  absl::Status status;
  ASSIGN_OR_RETURN(const Settings model, Open(files, "config.json", status));
  const std::string family = model.Text("model_type", "");
  const bool video = family == "llava_next_video";
  const bool tiled = video || family == "llava_next";
  if (!tiled && family != "llava") return std::nullopt;

  ASSIGN_OR_RETURN(const Settings processor,
                   OpenProcessor(files, "image_processor", "preprocessor_config.json", status));
  ProcessorConfig config = {.image_token = ReadToken(model, "image", video ? 32001 : 32000),
                            .image = ReadTower(model)};
  Preprocessing& image = config.image;
  const std::string type = ReadClass(processor, tiled);
  if (tiled) {
    model.Require(image.rows_per_tile == image.patches_per_side * image.patches_per_side,
                  "vision_feature_select_strategy", "default for CLIP and full for SigLIP");
    image.grids = ReadGrids(model, image.tile_size);
    processor.Require(ReadGrids(processor, image.tile_size) == image.grids, "image_grid_pinpoints",
                      "the same as in config.json");
  }
  ReadColours(processor, type, image);
  ReadScaling(processor, type, image);
  if (video) {
    ASSIGN_OR_RETURN(
        const Settings frames,
        OpenProcessor(files, "video_processor", "video_preprocessor_config.json", status));
    ReadVideo(model, frames, config);
  }
  RETURN_IF_ERROR(status);
  return config;
}

}  // namespace pando
