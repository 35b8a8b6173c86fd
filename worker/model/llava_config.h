#ifndef PANDO_WORKER_MODEL_LLAVA_CONFIG_H_
#define PANDO_WORKER_MODEL_LLAVA_CONFIG_H_

#include <array>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/json.h"
#include "worker/model/vision_config.h"

// Reads the config.json of a model that takes pictures. What a file leaves out is as in
// transformers' configuration classes, since published files state only what differs from those.

namespace pando {

inline constexpr std::array<std::string_view, 3> kLlavaFamilies = {"llava", "llava_next",
                                                                   "llava_next_video"};

bool IsLlava(const Json& config);

// The language model's configuration, as if it stood in a file of its own.
absl::StatusOr<Json> LlavaTextConfig(const Json& config);

absl::StatusOr<VisionConfig> ParseVisionConfig(const Json& config, int vocabulary);

}  // namespace pando

#endif  // PANDO_WORKER_MODEL_LLAVA_CONFIG_H_
