#include "worker/model/llava_config.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "worker/model/config_fields.h"

namespace pando {
namespace {

// With these, a tile's rows and a patch's numbers fit in an int.
constexpr int kLargestImage = 4096;
constexpr int kLargestWidth = 1 << 16;

struct TextDefaults {
  std::string_view family;
  int mlp, kv_heads, vocabulary, positions, end_token;  // 0: there is none.
};

constexpr std::array<TextDefaults, 5> kTextDefaults = {{
    {"llama", 11008, 0, 32000, 2048, 2},
    {"mistral", 14336, 8, 32000, 131072, 2},
    {"mixtral", 14336, 8, 32000, 131072, 2},
    {"qwen2", 22016, 32, 151936, 32768, 0},
    {"qwen3", 22016, 32, 151936, 32768, 0},
}};

Activation ReadActivation(const ConfigFields& fields, const char* key, const char* fallback) {
  const std::string name = fields.Text(key, fallback);
  if (name == "quick_gelu") return Activation::kQuickGelu;
  if (name == "gelu_pytorch_tanh" || name == "gelu_new") return Activation::kGeluTanh;
  if (name != "gelu") fields.Unsupported(key, "gelu, gelu_new, gelu_pytorch_tanh and quick_gelu");
  return Activation::kGeluErf;
}

// `layers` is left at all that the tower has.
void ReadTower(const ConfigFields& fields, VisionConfig& config) {
  const std::string kind = fields.Text("model_type", "clip_vision_model");
  config.clip = kind == "clip_vision_model";
  if (!config.clip && kind != "siglip_vision_model") {
    fields.Unsupported("model_type", "clip_vision_model and siglip_vision_model");
  }
  config.layers = fields.Size("num_hidden_layers", 12, kLargestCount);
  config.hidden = fields.Size("hidden_size", 768, kLargestWidth);
  config.heads = fields.Size("num_attention_heads", 12, kLargestCount);
  if (config.hidden % (4 * config.heads) != 0) {
    fields.Unsupported("num_attention_heads", "heads whose size is a multiple of 4");
  }
  config.mlp = fields.Size("intermediate_size", 3072);
  config.image_size = fields.Size("image_size", 224, kLargestImage);
  config.patch_size = fields.Size("patch_size", config.clip ? 32 : 16, kLargestImage);
  if (config.side() < 2) fields.Wrong("patch_size", "at most half of image_size");
  if (fields.Size("num_channels", VisionConfig::kChannels) != VisionConfig::kChannels) {
    fields.Unsupported("num_channels", "3");
  }
  config.norm_epsilon =
      static_cast<float>(fields.Number("layer_norm_eps", config.clip ? 1e-5 : 1e-6));
  config.activation =
      ReadActivation(fields, "hidden_act", config.clip ? "quick_gelu" : "gelu_pytorch_tanh");
}

// The indices are Python's, into the embedding followed by each layer's output.
void ReadFeatureLayers(const ConfigFields& fields, VisionConfig& config) {
  constexpr const char* kKey = "vision_feature_layer";
  const Json indices = fields.Find(kKey) != nullptr ? *fields.Find(kKey) : Json(-2);
  const int states = config.layers + 1;
  const auto is_index = [&](const Json& index) {
    return index.is_number_integer() && index.get<double>() >= -states &&
           index.get<double>() < states;
  };
  // A number iterates as a list of itself.
  if (indices.is_object() || indices.empty() || indices.size() > states ||
      !std::all_of(indices.begin(), indices.end(), is_index)) {
    return fields.Wrong(
        kKey, absl::StrCat("a number from ", -states, " to ", states - 1, ", or a list of them"));
  }
  for (const Json& index : indices)
    config.feature_layers.push_back((index.get<int>() + states) % states);
  config.layers = std::ranges::max(config.feature_layers);
  if (config.layers == 0) fields.Unsupported(kKey, "features that have been through a layer");
}

void ReadSelection(const ConfigFields& fields, VisionConfig& config) {
  constexpr const char* kKey = "vision_feature_select_strategy";
  const std::string strategy = fields.Text(kKey, "default");
  config.drops_first_row = strategy == "default";
  if (!config.drops_first_row && strategy != "full") fields.Unsupported(kKey, "default and full");
  // Tiles are joined, and frames pooled, as squares of patches.
  if (config.tiled && config.drops_first_row != config.clip) {
    fields.Wrong(
        kKey, config.clip ? "default, for tiles through CLIP" : "full, for tiles through SigLIP");
  }
}

void ReadPooling(const ConfigFields& fields, VisionConfig& config) {
  const std::string mode = fields.Text("spatial_pool_mode", "average");
  if (mode != "average" && mode != "max")
    fields.Unsupported("spatial_pool_mode", "average and max");
  config.pooling = mode == "max" ? VisionConfig::Pooling::kMax : VisionConfig::Pooling::kAverage;
  config.pooling_stride = fields.Size("spatial_pool_stride", 2, config.side());
}

// `kind` is "image" or "video".
int32_t ReadPlaceholder(const ConfigFields& fields, const std::string& kind, int32_t fallback,
                        int vocabulary) {
  std::string key = kind + "_token_id";
  if (fields.Find(key.c_str()) == nullptr) key = kind + "_token_index";
  const Json id = fields.Find(key.c_str()) != nullptr ? *fields.Find(key.c_str()) : Json(fallback);
  if (id.is_number_integer() && id >= 0 && id < vocabulary) return id.get<int32_t>();
  fields.Wrong(key.c_str(), absl::StrCat("an id below vocab_size, which is ", vocabulary));
  return 0;
}

}  // namespace

bool IsLlava(const Json& config) {
  absl::Status ignored;
  return std::ranges::count(kLlavaFamilies, ConfigFields(config, ignored).Text("model_type")) > 0;
}

absl::StatusOr<Json> LlavaTextConfig(const Json& config) {
  absl::Status status;
  const ConfigFields fields(config, status);
  if (fields.Find("mm_vision_tower") != nullptr && fields.Find("text_config") == nullptr) {
    fields.Unsupported("mm_vision_tower",
                       "LLaVA in transformers' format, as llava-hf publishes it");
  }
  fields.Object("text_config");
  RETURN_IF_ERROR(status);

  Json text = fields.Find("text_config") != nullptr ? config["text_config"] : Json::object();
  text.emplace("model_type", "llama");
  const ConfigFields text_fields(text, status, "text_config.");
  const auto* defaults =
      std::ranges::find(kTextDefaults, text_fields.Text("model_type"), &TextDefaults::family);
  if (defaults == kTextDefaults.end()) {
    text_fields.Unsupported("model_type", "llama, mistral, mixtral, qwen2 and qwen3");
    return status;
  }
  const auto unless_stated = [&](const char* key, int value) {
    if (value > 0) text.emplace(key, value);
  };
  unless_stated("num_hidden_layers", 32);
  unless_stated("hidden_size", 4096);
  unless_stated("num_attention_heads", 32);
  unless_stated("num_key_value_heads", defaults->kv_heads);
  unless_stated("intermediate_size", defaults->mlp);
  unless_stated("vocab_size", defaults->vocabulary);
  unless_stated("max_position_embeddings", defaults->positions);
  unless_stated("eos_token_id", defaults->end_token);

  if (fields.Flag("tie_word_embeddings")) text["tie_word_embeddings"] = true;
  const std::string dtype = fields.Text("dtype", fields.Text("torch_dtype"));
  if (!dtype.empty()) text["dtype"] = dtype;
  RETURN_IF_ERROR(status);
  return text;
}

absl::StatusOr<VisionConfig> ParseVisionConfig(const Json& config, int vocabulary) {
  absl::Status status;
  const ConfigFields fields(config, status);
  if (const Json* classes = fields.Find("architectures");
      classes != nullptr &&
      DumpJson(*classes).find("ForConditionalGeneration") == std::string::npos) {
    fields.Unsupported("architectures", "models for conditional generation");
  }
  fields.Object("vision_config");
  RETURN_IF_ERROR(status);

  const Json clip_large = {{"num_hidden_layers", 24},   {"hidden_size", 1024},
                           {"num_attention_heads", 16}, {"intermediate_size", 4096},
                           {"image_size", 336},         {"patch_size", 14}};
  const Json* tower = fields.Find("vision_config");
  const std::string family = fields.Text("model_type");
  const bool video = family == "llava_next_video";
  VisionConfig vision = {.tiled = family != "llava"};
  ReadTower(ConfigFields(tower != nullptr ? *tower : clip_large, status, "vision_config."), vision);
  ReadFeatureLayers(fields, vision);
  ReadSelection(fields, vision);
  vision.projector_activation = ReadActivation(fields, "projector_hidden_act", "gelu");
  vision.projector_bias = fields.Flag("multimodal_projector_bias", true);
  vision.image_token = ReadPlaceholder(fields, "image", video ? 32001 : 32000, vocabulary);
  if (video) {
    ReadPooling(fields, vision);
    vision.video_token = ReadPlaceholder(fields, "video", 32000, vocabulary);
  }
  RETURN_IF_ERROR(status);
  return vision;
}

}  // namespace pando
