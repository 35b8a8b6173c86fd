#include "tools/bench/vision_inputs.h"

#include <cmath>
#include <cstdio>  // Before jpeglib.h, which needs it.
#include <cstdlib>
#include <fstream>
#include <map>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/files.h"
#include "base/prefix_hash.h"
#include "base/status_macros.h"
#include "jpeglib.h"
#include "net/hub.h"

namespace pando::bench {
namespace {

constexpr int kWidth = 640;
constexpr int kHeight = 480;
constexpr int kChannels = 3;

// SmolLM2 has no use for its token 3 in a chat, so that stands for a picture.
constexpr const char* kSpareToken = "<repo_name>";

constexpr const char* kConfig = R"({
  "model_type": "llava", "dtype": "bfloat16", "image_token_index": 3, "tie_word_embeddings": true,
  "vision_feature_layer": -1, "vision_feature_select_strategy": "full",
  "text_config": {
    "model_type": "llama", "num_hidden_layers": 30, "hidden_size": 576, "num_attention_heads": 9,
    "num_key_value_heads": 3, "intermediate_size": 1536, "vocab_size": 49152,
    "max_position_embeddings": 8192, "rope_theta": 100000, "tie_word_embeddings": true},
  "vision_config": {
    "model_type": "siglip_vision_model", "num_hidden_layers": 12, "hidden_size": 768,
    "num_attention_heads": 12, "intermediate_size": 3072, "image_size": 384, "patch_size": 16}
})";

constexpr const char* kProcessor = R"({
  "processor_class": "LlavaProcessor", "image_token": "<image>", "patch_size": 16,
  "num_additional_image_tokens": 0, "vision_feature_select_strategy": "full",
  "image_processor": {
    "image_processor_type": "SiglipImageProcessor", "size": {"height": 384, "width": 384},
    "do_convert_rgb": true, "do_resize": true, "do_rescale": true, "do_normalize": true,
    "resample": 3, "image_mean": [0.5, 0.5, 0.5], "image_std": [0.5, 0.5, 0.5]}
})";

constexpr const char* kChatTemplate = R"({% for turn in messages %}<|im_start|>{{ turn.role }}
{% for part in turn.content %}{{ part.text if part.type == 'text' else '<image>\n' }}{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %})";

}  // namespace

std::string DrawPicture(int seed) {
  jpeg_compress_struct encoder{};
  jpeg_error_mgr errors{};
  encoder.err = jpeg_std_error(&errors);
  jpeg_create_compress(&encoder);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&encoder, &bytes, &size);
  encoder.image_width = kWidth;
  encoder.image_height = kHeight;
  encoder.input_components = kChannels;
  encoder.in_color_space = JCS_RGB;
  jpeg_set_defaults(&encoder);
  jpeg_start_compress(&encoder, TRUE);

  // In each colour, rings around a point of its own.
  const uint64_t centres = StableHash("picture", seed);
  std::vector<JSAMPLE> pixels(size_t{kWidth} * kChannels);
  for (int y = 0; y < kHeight; ++y) {
    for (int i = 0; i < kWidth * kChannels; ++i) {
      const int x = i / kChannels;
      const auto centre = static_cast<int>(centres >> (20 * (i % kChannels)) & 0xFFFFF);
      const int across = x - centre % kWidth;
      const int down = y - centre / kWidth % kHeight;
      pixels[i] =
          static_cast<JSAMPLE>(5 * static_cast<int>(std::sqrt(across * across + down * down)));
    }
    JSAMPROW row = pixels.data();
    jpeg_write_scanlines(&encoder, &row, 1);
  }
  jpeg_finish_compress(&encoder);
  std::string file(reinterpret_cast<const char*>(bytes), size);
  jpeg_destroy_compress(&encoder);
  std::free(bytes);
  return file;
}

std::string WithComment(std::string jpeg, const std::string& comment) {
  const size_t length = comment.size() + 2;
  const std::string head = {'\xFF', '\xFE', static_cast<char>(length >> 8),
                            static_cast<char>(length)};
  jpeg.insert(2, head + comment);  // After the mark that starts the file.
  return jpeg;
}

absl::Status WriteVisionShape(const std::string& folder) {
  std::map<std::string, std::string> files = {{"config.json", kConfig},
                                              {"processor_config.json", kProcessor},
                                              {"chat_template.jinja", kChatTemplate}};
  ASSIGN_OR_RETURN(const LocalModel text,
                   ResolveModel({std::string(kDefaultModel), "", ModelParts::kText}));
  for (const char* name : {"tokenizer.json", "tokenizer_config.json"}) {
    ASSIGN_OR_RETURN(const std::string content, ReadFile(absl::StrCat(text.folder, "/", name)));
    files[name] = absl::StrReplaceAll(content, {{kSpareToken, "<image>"}});
  }
  for (const auto& [name, content] : files) {
    const std::string path = absl::StrCat(folder, "/", name);
    std::ofstream file(path);
    if (!(file << content << std::flush)) return absl::UnavailableError("cannot write " + path);
  }
  return absl::OkStatus();
}

}  // namespace pando::bench
