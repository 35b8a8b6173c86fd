#ifndef PANDO_NET_HUB_H_
#define PANDO_NET_HUB_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace pando {

inline constexpr std::string_view kDefaultModel = "HuggingFaceTB/SmolLM2-135M-Instruct";
inline constexpr std::string_view kFallbackModel = "openai-community/gpt2";

// How much of a checkpoint the caller will read. Each includes the one before.
enum class ModelParts {
  kConfig,   // config.json.
  kText,     // Any tokenizer, chat template and processor: for random weights.
  kWeights,  // All that serving needs. A missing tokenizer or missing weights are an error.
};

struct ModelRequest {
  // A folder, the path of a config.json, or a hub id. Empty: the default model, or the fallback,
  // with a warning, where the hub refuses the default.
  std::string model;
  std::string revision;  // A branch, tag or commit of a hub model. Empty: main.
  ModelParts parts = ModelParts::kWeights;
  // With a cached copy at hand, the hub gets one second to name a newer one, unless this is set.
  bool wait_for_hub = false;
};

struct LocalModel {
  std::string folder;  // Holds config.json, or the other .json file that was named.
  std::string name;    // What to serve it as: the hub id, or the folder's last component.
  std::string commit;  // Of a hub model. Empty for a folder.
};

// Finds the model on disk, first downloading what the Hugging Face cache lacks, with progress on
// standard error. Safe beside other processes that share the cache. Errors give cause and remedy.
absl::StatusOr<LocalModel> ResolveModel(const ModelRequest& request);

}  // namespace pando

#endif  // PANDO_NET_HUB_H_
