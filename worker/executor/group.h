#ifndef PANDO_WORKER_EXECUTOR_GROUP_H_
#define PANDO_WORKER_EXECUTOR_GROUP_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "kernels/dtype.h"
#include "worker/executor/executor.h"
#include "worker/model/tower_info.h"

namespace pando {

struct GroupOptions {
  std::string model_folder;
  bool random_weights = false;
  std::string device = "auto";  // auto, cpu or cuda.
  int tp = 1;
  int threads = 0;        // For all ranks together. 0: every usable processor.
  int64_t kv_tokens = 0;  // 0: the device's default.
  std::optional<DType> kv_dtype;
  int64_t host_cache_bytes = 0;
  int step_tokens = 0;  // 0: the device's default.
  // Token ids from here on have no text, and are never sampled. 0: the model's whole vocabulary.
  int tokenizer_size = 0;
  bool int8_weights = false;            // Of the language model. A tower keeps its stored type.
  bool shared_prefix_attention = true;  // As in Workload.
  bool avx512 = true;                   // If the processor has it.
  // A rank that is frozen for so long is killed, and the group fails. That goes for rank 0 too.
  absl::Duration hang_limit = absl::InfiniteDuration();
};

// A model that is loaded on all its ranks.
struct Group {
  std::unique_ptr<Executor> executor;  // Destroying it ends the other ranks.
  int vocabulary_size = 0;             // Token ids below this can be input.
  std::vector<int32_t> end_tokens;     // From config.json and generation_config.json.
  uint64_t fingerprint = 0;            // Of configuration, processor and weights, at any `tp`.
  std::string device;                  // As Backend::Describe.
  std::vector<std::string> fallbacks;  // As Backend::Fallbacks, on any rank.
  int64_t weight_bytes = 0;            // Over all ranks, as are the next.
  int64_t kv_bytes_per_token = 0;

  std::string arithmetic;  // As Backend::Arithmetic.
  DType kv_dtype = DType::kF16;
  // The executor's host and staging slots, laid out as HostKv. A head that several ranks hold
  // takes room once here.
  char* host_kv = nullptr;
  int64_t host_slot_bytes = 0;

  std::optional<TowerInfo> tower;  // Empty for a text model.
  // Changes as a step passes through the layers. For any thread, while the executor lives.
  std::function<uint64_t()> progress;
};

// Makes this process rank 0, and starts the others as children that run this same program.
absl::StatusOr<Group> StartGroup(const GroupOptions& options);

// Call it first in main(). In a child of StartGroup it serves as that rank until rank 0 goes away,
// and returns the exit status. Anywhere else it returns nothing.
std::optional<int> RunIfRank(int argc, char** argv);

}  // namespace pando

#endif  // PANDO_WORKER_EXECUTOR_GROUP_H_
