#ifndef PANDO_WORKER_EXECUTOR_RANK_EXECUTOR_H_
#define PANDO_WORKER_EXECUTOR_RANK_EXECUTOR_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/backend.h"
#include "kernels/collective.h"
#include "worker/executor/executor.h"
#include "worker/model/checkpoint.h"
#include "worker/model/config.h"
#include "worker/model/decoder.h"
#include "worker/model/tower.h"

namespace pando {

struct RankOptions {
  int rank = 0;
  int ranks = 1;
  DType kv_dtype = DType::kF16;
  int max_rows = 0;
  int max_samples = 0;
  int plans_in_flight = 1;
  int tokenizer_size = 0;  // As in GroupOptions, like the next two.
  bool int8_weights = false;
  bool shared_prefix_attention = true;
};

// What a rank asks of its backend.
Workload WorkloadOf(const ModelConfig& config, const Shard& shard, const RankOptions& options);

// All that a rank holds, of the language model and of any tower.
struct RankWeights {
  // Its entries point into this.
  WeightList List(const ModelConfig& config, const Shard& shard, const RankOptions& options);

  ModelWeights decoder;
  TowerWeights tower;
};

// Runs plans on one rank's shard. Steps that the backend can record are recorded once and replayed.
class RankExecutor final : public Executor {
 public:
  // Loads the weights, telling `progress` the fraction done. The backend and the collective must
  // outlive the executor.
  static absl::StatusOr<std::unique_ptr<RankExecutor>> Load(
      const ModelConfig& config, const Checkpoint& checkpoint, const RankOptions& options,
      Backend& backend, Collective& collective,
      const std::function<void(double)>& progress = [](double) {});

  // Call it once, before the first plan, with the same number on every rank.
  absl::Status AllocateKv(int slots);
  // After it, for plans that copy KV. `memory` is laid out as HostKv, and outlives the backend.
  absl::Status AttachHostKv(char* memory, int host_slots, int staging_slots);
  int64_t kv_bytes_per_slot() const { return kv_bytes_per_slot_; }
  std::optional<TowerInfo> tower_info() const;
  uint64_t tower_sums() const { return tower_ ? tower_->sums() : 0; }

  const StepLimits& limits() const override { return limits_; }
  absl::Status Launch(const StepPlan& plan) override;
  absl::Status SendMasks(std::span<const uint32_t> masks) override;
  absl::StatusOr<StepResult> Finish() override;

 private:
  RankExecutor(Decoder decoder, Backend& backend, Collective& collective)
      : decoder_(std::move(decoder)), backend_(backend), collective_(collective) {}

  absl::StatusOr<Logits> Forward(const ForwardPlan& plan);

  Decoder decoder_;
  std::optional<Tower> tower_;
  Backend& backend_;
  Collective& collective_;
  StepLimits limits_;
  int sampleable_ = 0;
  int64_t kv_bytes_per_slot_ = 0;
  std::map<int64_t, std::unique_ptr<Recording>> recordings_;
  HostKv host_;
  std::deque<std::vector<float>> features_;  // For each unfinished plan.
  // Of the plan that awaits its masks.
  SamplePlan held_samples_;
  Logits held_logits_;
};

}  // namespace pando

#endif  // PANDO_WORKER_EXECUTOR_RANK_EXECUTOR_H_
