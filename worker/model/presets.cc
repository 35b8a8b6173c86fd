#include "worker/model/presets.h"

#include <array>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"

namespace pando {
namespace {

struct Preset {
  const char* name;
  const char* type;
  int layers, hidden, heads, kv_heads, mlp, vocabulary, positions, rope_theta;
  const char* dtype;
  bool tied = false;
  const char* llava_type = nullptr;  // Of the model around it, if that takes pictures.
  int image_token = 0;
};

constexpr std::array<Preset, 8> kPresets = {{
    {"llama-2-7b", "llama", 32, 4096, 32, 32, 11008, 32000, 4096, 10000, "float16"},
    {"llama-3-8b", "llama", 32, 4096, 32, 8, 14336, 128256, 8192, 500000, "bfloat16"},
    {"llama-3.2-1b", "llama", 16, 2048, 32, 8, 8192, 128256, 131072, 500000, "bfloat16", true},
    {"llama-2-70b", "llama", 80, 8192, 64, 8, 28672, 32000, 4096, 10000, "float16"},
    {"llama-3-70b", "llama", 80, 8192, 64, 8, 28672, 128256, 8192, 500000, "bfloat16"},
    {"mixtral-8x7b", "mixtral", 32, 4096, 32, 8, 14336, 32000, 32768, 1000000, "bfloat16"},
    {"llava-1.5-7b", "llama", 32, 4096, 32, 32, 11008, 32064, 4096, 10000, "float16", false,
     "llava", 32000},
    {"llava-next-34b", "llama", 60, 7168, 56, 8, 20480, 64064, 4096, 5000000, "bfloat16", false,
     "llava_next", 64000},
}};

}  // namespace

std::vector<std::string> PresetNames() {
  std::vector<std::string> names;
  names.reserve(kPresets.size());
  for (const Preset& preset : kPresets) names.emplace_back(preset.name);
  return names;
}

std::optional<std::string> PresetConfig(std::string_view name) {
  for (const Preset& p : kPresets) {
    if (!absl::EqualsIgnoreCase(name, p.name)) continue;
    // Mixtral's 8 experts, 2 to a token, are its family's defaults.
    std::string text = absl::StrFormat(
        R"({"model_type": "%s", "num_hidden_layers": %d, "hidden_size": %d,
            "num_attention_heads": %d, "num_key_value_heads": %d, "intermediate_size": %d,
            "vocab_size": %d, "max_position_embeddings": %d, "rope_theta": %d,
            "rms_norm_eps": 1e-5, "dtype": "%s"%s})",
        p.type, p.layers, p.hidden, p.heads, p.kv_heads, p.mlp, p.vocabulary, p.positions,
        p.rope_theta, p.dtype, p.tied ? R"(, "tie_word_embeddings": true)" : "");
    if (p.llava_type == nullptr) return text;
    // CLIP ViT-L/14, at 336 pixels.
    return absl::StrFormat(
        R"({"model_type": "%s", "image_token_index": %d, "text_config": %s,
            "vision_config": {"model_type": "clip_vision_model", "num_hidden_layers": 24,
                              "hidden_size": 1024, "num_attention_heads": 16,
                              "intermediate_size": 4096, "image_size": 336, "patch_size": 14}})",
        p.llava_type, p.image_token, text);
  }
  return std::nullopt;
}

}  // namespace pando
