#include "worker/model/config.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/json.h"
#include "base/prefix_hash.h"
#include "base/status_macros.h"
#include "worker/model/config_fields.h"
#include "worker/model/llava_config.h"
#include "worker/model/presets.h"
#include "worker/model/rope.h"

namespace pando {
namespace {

constexpr std::array<std::string_view, 6> kFamilies = {"gpt2",    "llama", "mistral",
                                                       "mixtral", "qwen2", "qwen3"};
constexpr int kMostExperts = 1 << 17;  // Over all layers. Each is listed before any is read.

void ReadGpt2(const ConfigFields& fields, ModelConfig& config) {
  config.gpt2 = config.qkv_bias = config.output_bias = config.mlp_bias = true;
  config.layers = fields.Size("n_layer", {}, kLargestCount);
  config.hidden = fields.Size("n_embd");
  config.query_heads = config.kv_heads = fields.Size("n_head", {}, kLargestCount);
  if (config.hidden % config.query_heads != 0) fields.Wrong("n_embd", "a multiple of n_head");
  config.head_dim = config.hidden / config.query_heads;
  config.mlp = fields.Size("n_inner", 4 * config.hidden);
  config.max_positions = fields.Size("n_positions", 1024);
  config.norm_epsilon = static_cast<float>(fields.Number("layer_norm_epsilon", 1e-5));
  config.windowed.resize(config.layers);

  const std::string activation = fields.Text("activation_function", "gelu_new");
  if (activation != "gelu_new" && activation != "gelu_pytorch_tanh") {
    fields.Unsupported("activation_function", "gelu_new");
  }
  if (!fields.Flag("scale_attn_weights", true)) fields.Unsupported("scale_attn_weights", "true");
  for (const char* key : {"scale_attn_by_inverse_layer_idx", "add_cross_attention"}) {
    if (fields.Flag(key)) fields.Unsupported(key, "false");
  }
}

void ReadYarn(const ConfigFields& rope, double theta, int original_positions, ModelConfig& config) {
  const double factor = rope.Number("factor", 1.0 * config.max_positions / original_positions);
  ScaleAsYarn({.theta = theta,
               .factor = factor,
               .beta_fast = rope.Number("beta_fast", 32),
               .beta_slow = rope.Number("beta_slow", 1),
               .original_positions = static_cast<double>(original_positions),
               .truncate = rope.Flag("truncate", true)},
              config.rope_frequencies);
  double magnitude = YarnMagnitude(factor);
  if (rope.Find("mscale") != nullptr && rope.Find("mscale_all_dim") != nullptr) {
    magnitude = YarnMagnitude(factor, rope.Number("mscale")) /
                YarnMagnitude(factor, rope.Number("mscale_all_dim"));
  }
  config.rope_scale = static_cast<float>(rope.Number("attention_factor", magnitude));
  // Qwen's checkpoints leave max_position_embeddings as it was before the stretch.
  const double stretched = std::min<double>(factor * original_positions, kLargestSize);
  config.max_positions = std::max(config.max_positions, static_cast<int>(stretched));
}

void ReadRope(const ConfigFields& fields, double default_theta, ModelConfig& config) {
  const ConfigFields rope =
      fields.Object(fields.Find("rope_scaling") != nullptr ? "rope_scaling" : "rope_parameters");
  const double theta = rope.Number(
      "rope_theta", fields.Object("rope_parameters")
                        .Number("rope_theta", fields.Number("rope_theta", default_theta)));
  config.rope_frequencies = RopeFrequencies(theta, config.head_dim);
  for (const ConfigFields* level : {&fields, &rope}) {
    if (level->Number("partial_rotary_factor", 1) != 1) {
      level->Unsupported("partial_rotary_factor", "1");
    }
  }
  for (const char* key : {"full_attention", "sliding_attention"}) {
    if (rope.Find(key) != nullptr) rope.Unsupported(key, "one RoPE setting for all layers");
  }

  const char* kind_key = rope.Find("rope_type") != nullptr ? "rope_type" : "type";
  const std::string kind = rope.Text(kind_key, "default");
  const int original = rope.Size("original_max_position_embeddings", config.max_positions);
  if (kind == "linear") {
    ScaleLinearly(rope.Number("factor"), config.rope_frequencies);
  } else if (kind == "llama3") {
    ScaleAsLlama3({.factor = rope.Number("factor"),
                   .low_frequency_factor = rope.Number("low_freq_factor"),
                   .high_frequency_factor = rope.Number("high_freq_factor"),
                   .original_positions = static_cast<double>(original)},
                  config.rope_frequencies);
  } else if (kind == "yarn") {
    ReadYarn(rope, theta, original, config);
  } else if (kind != "default" && kind != "dynamic") {
    // Dynamic scaling changes nothing up to max_position_embeddings, where the context ends.
    rope.Unsupported(kind_key, "the RoPE kinds default, dynamic, linear, llama3 and yarn");
  }
}

void ReadWindow(const ConfigFields& fields, std::string_view family, ModelConfig& config) {
  const bool qwen = family.starts_with("qwen");
  config.windowed.resize(config.layers);
  if (family == "llama" || (qwen && !fields.Flag("use_sliding_window"))) return;
  const bool by_default = family != "mixtral" && !fields.Mentions("sliding_window");
  config.window = fields.Size("sliding_window", by_default ? 4096 : 0);
  if (config.window == 0) return;

  const Json* kinds = family != "mixtral" ? fields.Find("layer_types") : nullptr;
  if (kinds != nullptr && (!kinds->is_array() || kinds->size() != config.layers)) {
    return fields.Wrong("layer_types", "a list with an entry for each layer");
  }
  const Json* full_layers = fields.Find("max_window_layers");
  const bool from_first = !qwen || (full_layers != nullptr && *full_layers == 0);
  const int first = from_first ? 0 : fields.Size("max_window_layers", 28);
  for (int i = 0; i < config.layers; ++i) {
    config.windowed[i] = kinds != nullptr ? (*kinds)[i] == "sliding_attention" : i >= first;
  }
}

// Fallbacks are those of transformers' configuration classes.
void ReadLlamaFamily(const ConfigFields& fields, std::string_view family, ModelConfig& config) {
  const bool mixtral = family == "mixtral";
  config.layers = fields.Size("num_hidden_layers", {}, kLargestCount);
  config.hidden = fields.Size("hidden_size");
  config.query_heads = fields.Size("num_attention_heads", {}, kLargestCount);
  config.kv_heads = fields.Size("num_key_value_heads", config.query_heads);
  if (config.query_heads % config.kv_heads != 0) {
    fields.Wrong("num_attention_heads", "a multiple of num_key_value_heads");
  }
  config.head_dim = fields.Size(
      "head_dim", family == "qwen3" ? 128 : config.hidden / config.query_heads, kLargestCount);
  config.mlp = fields.Size("intermediate_size");
  config.max_positions = fields.Size("max_position_embeddings", family == "llama" ? 2048 : 32768);
  config.norm_epsilon = static_cast<float>(fields.Number("rms_norm_eps", mixtral ? 1e-5 : 1e-6));
  config.output_bias = (family == "llama" || family == "qwen3") && fields.Flag("attention_bias");
  config.qkv_bias = config.output_bias || family == "qwen2";
  config.mlp_bias = family == "llama" && fields.Flag("mlp_bias");
  config.head_norms = family == "qwen3";
  if (mixtral) {
    config.experts =
        fields.Size("num_local_experts", 8, std::min(kLargestCount, kMostExperts / config.layers));
    config.experts_per_token =
        fields.Size("num_experts_per_tok", std::min(2, config.experts), config.experts);
  }
  if (fields.Text("hidden_act", "silu") != "silu") fields.Unsupported("hidden_act", "silu");
  ReadRope(fields, mixtral ? 1e6 : 1e4, config);
  ReadWindow(fields, family, config);
}

void ReadEndTokens(const ConfigFields& fields, ModelConfig& config) {
  const Json* ids = fields.Find("eos_token_id");
  if (ids == nullptr) return;
  for (const Json& id : *ids) {  // A number iterates as a list of itself.
    if (!id.is_number_integer()) return fields.Wrong("eos_token_id", "an id or a list of ids");
    // An id outside the vocabulary, such as -1, can never be generated.
    if (id < 0 || id >= config.vocabulary) continue;
    if (std::ranges::count(config.end_tokens, id.get<int32_t>()) == 0) {
      config.end_tokens.push_back(id.get<int32_t>());
    }
  }
}

void RefuseOtherWeights(const ConfigFields& fields) {
  if (fields.Find("quantization_config") != nullptr) {
    fields.Unsupported("quantization_config", "checkpoints in f32, f16 or bf16");
  }
  const Json* file = fields.Find("transformers_weights");
  if (file != nullptr && *file != "model.safetensors" && *file != "model.safetensors.index.json") {
    fields.Unsupported("transformers_weights", "model.safetensors and its index");
  }
}

// `path` is where `json` stands in config.json.
absl::StatusOr<ModelConfig> ParseLanguageModel(const Json& json, std::string_view path) {
  absl::Status status;
  const ConfigFields fields(json, status, path);
  const std::string family = fields.Text("model_type");
  if (std::ranges::count(kFamilies, family) == 0) {
    fields.Unsupported("model_type", absl::StrCat(absl::StrJoin(kFamilies, ", "), ", ",
                                                  absl::StrJoin(kLlavaFamilies, ", ")));
  }
  RefuseOtherWeights(fields);
  if (const Json* classes = fields.Find("architectures"); classes != nullptr) {
    const std::string names = DumpJson(*classes);
    if (names.find("For") != std::string::npos && names.find("ForCausalLM") == std::string::npos) {
      fields.Unsupported("architectures", "causal language models");
    }
  }
  RETURN_IF_ERROR(status);

  ModelConfig config;
  config.vocabulary = fields.Size("vocab_size");
  config.tied_embeddings = fields.Flag("tie_word_embeddings", family == "gpt2");
  family == "gpt2" ? ReadGpt2(fields, config) : ReadLlamaFamily(fields, family, config);
  if (config.head_dim == 0 || config.head_dim % 4 != 0) {
    status.Update(absl::UnimplementedError(absl::StrCat(
        "a head has ", config.head_dim, " dimensions, but Pando supports only multiples of 4")));
  }
  const std::string dtype = fields.Text("dtype", fields.Text("torch_dtype", "float32"));
  config.dtype =
      dtype == "float16" ? DType::kF16 : (dtype == "bfloat16" ? DType::kBF16 : DType::kF32);
  ReadEndTokens(fields, config);
  RETURN_IF_ERROR(status);
  return config;
}

absl::StatusOr<ModelConfig> ParseLlava(const Json& json) {
  absl::Status status;
  const ConfigFields fields(json, status);
  RefuseOtherWeights(fields);
  RETURN_IF_ERROR(status);
  ASSIGN_OR_RETURN(const Json text, LlavaTextConfig(json));
  ASSIGN_OR_RETURN(ModelConfig config, ParseLanguageModel(text, "text_config."));
  ASSIGN_OR_RETURN(config.vision, ParseVisionConfig(json, config.vocabulary));
  ReadEndTokens(fields, config);
  RETURN_IF_ERROR(status);
  return config;
}

absl::StatusOr<ModelConfig> ParseConfig(const Json& json) {
  ASSIGN_OR_RETURN(ModelConfig config,
                   IsLlava(json) ? ParseLlava(json) : ParseLanguageModel(json, ""));
  config.hash = StableHash(DumpJson(json));
  return config;
}

}  // namespace

absl::StatusOr<ModelConfig> LoadModelConfig(const std::string& model) {
  if (const std::optional<std::string> preset = PresetConfig(model); preset && !FileExists(model)) {
    ASSIGN_OR_RETURN(const Json json, ParseJson(*preset));
    return ParseConfig(json);
  }
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(model, ignored);
  const std::string path = is_folder ? model + "/config.json" : model;
  ASSIGN_OR_RETURN(const Json json, ReadJsonObject(path));
  absl::StatusOr<ModelConfig> config = ParseConfig(json);
  if (!config.ok()) return WithContext(config.status(), path);

  const std::string generation_path = model + "/generation_config.json";
  if (FileExists(generation_path)) {
    ASSIGN_OR_RETURN(const Json generation, ReadJsonObject(generation_path));
    absl::Status status;
    ReadEndTokens(ConfigFields(generation, status), *config);
    RETURN_IF_ERROR(WithContext(status, generation_path));
  }
  return config;
}

}  // namespace pando
