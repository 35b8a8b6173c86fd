#ifndef PANDO_NET_CHECKPOINT_FILES_H_
#define PANDO_NET_CHECKPOINT_FILES_H_

#include <array>
#include <cstdint>
#include <filesystem>
#include <string_view>

#include "absl/status/status.h"

// The files of a checkpoint that are read whole, which is all but the weights.

namespace pando {

inline constexpr const char* kConfig = "config.json";
inline constexpr const char* kTokenizer = "tokenizer.json";
inline constexpr const char* kIndex = "model.safetensors.index.json";
inline constexpr std::array kTextFiles = {"generation_config.json",  "tokenizer_config.json",
                                          "special_tokens_map.json", "chat_template.jinja",
                                          "chat_template.json",      kTokenizer};
inline constexpr std::array kProcessorFiles = {"preprocessor_config.json", "processor_config.json",
                                               "video_preprocessor_config.json"};

// InvalidArgument if `name` is one of them, and is too large to be.
absl::Status CheckWholeFileSize(std::string_view name, int64_t bytes);

// InvalidArgument if reading one of them might never end: it is, or links to, a pipe, a device, an
// entry of /proc or a file that is too large.
absl::Status CheckWholeFiles(const std::filesystem::path& folder);

}  // namespace pando

#endif  // PANDO_NET_CHECKPOINT_FILES_H_
