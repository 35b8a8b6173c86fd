#include "worker/executor/rank_executor.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/status_macros.h"
#include "worker/model/loader.h"

namespace pando {

Workload WorkloadOf(const ModelConfig& config, const Shard& shard, const RankOptions& options) {
  Workload workload = WorkloadOf(config, shard);
  workload.kv_dtype = options.kv_dtype;
  workload.max_rows = options.max_rows;
  workload.max_samples = options.max_samples;
  workload.int8_weights = options.int8_weights;
  workload.shared_prefix_attention = options.shared_prefix_attention;
  return workload;
}

WeightList RankWeights::List(const ModelConfig& config, const Shard& shard,
                             const RankOptions& options) {
  WeightList list = ListWeights(config, shard, decoder, options.int8_weights);
  WeightList more = ListTowerWeights(config, shard, tower);
  std::ranges::move(more.matrices, std::back_inserter(list.matrices));
  std::ranges::move(more.vectors, std::back_inserter(list.vectors));
  std::ranges::move(more.on_host, std::back_inserter(list.on_host));
  return list;
}

absl::StatusOr<std::unique_ptr<RankExecutor>> RankExecutor::Load(
    const ModelConfig& config, const Checkpoint& checkpoint, const RankOptions& options,
    Backend& backend, Collective& collective, const std::function<void(double)>& progress) {
  ASSIGN_OR_RETURN(const Shard shard, ShardOf(config, options.rank, options.ranks));
  const Workload workload = WorkloadOf(config, shard, options);
  RankWeights weights;
  const WeightList list = weights.List(config, shard, options);
  RETURN_IF_ERROR(CheckWeights(list, checkpoint).status());
  RETURN_IF_ERROR(backend.Prepare(workload));
  RETURN_IF_ERROR(LoadWeights(list, checkpoint, backend, progress));
  Decoder decoder(config, shard, std::move(weights.decoder), backend, collective);
  RETURN_IF_ERROR(decoder.Allocate(workload));

  std::unique_ptr<RankExecutor> executor(new RankExecutor(std::move(decoder), backend, collective));
  if (config.vision) {
    executor->tower_.emplace(config, shard, std::move(weights.tower), backend, collective);
    RETURN_IF_ERROR(executor->tower_->Allocate(workload.tower));
  }
  executor->limits_ = {.max_rows = options.max_rows,
                       .max_samples = options.max_samples,
                       .max_context = workload.max_context,
                       .plans_in_flight = options.plans_in_flight};
  executor->sampleable_ = options.tokenizer_size > 0
                              ? std::min(options.tokenizer_size, config.vocabulary)
                              : config.vocabulary;
  executor->kv_bytes_per_slot_ = workload.KvBytesPerSlot();
  executor->host_ = {.heads = config.kv_heads, .first_head = shard.kv_heads.first};
  return executor;
}

std::optional<TowerInfo> RankExecutor::tower_info() const {
  return tower_ ? std::optional(tower_->info()) : std::nullopt;
}

absl::Status RankExecutor::AllocateKv(int slots) {
  limits_.kv_slots = slots;
  return backend_.AllocateKv(slots);
}

absl::Status RankExecutor::AttachHostKv(char* memory, int host_slots, int staging_slots) {
  limits_.host_slots = host_slots;
  limits_.staging_slots = staging_slots;
  host_.data = memory;
  host_.slots = host_slots + staging_slots;
  return backend_.AttachHostKv(host_);
}

absl::StatusOr<Logits> RankExecutor::Forward(const ForwardPlan& plan) {
  const StepShape shape = backend_.BeginStep(plan);
  if (shape.replay_key < 0) {
    decoder_.Forward(shape);
  } else {
    std::unique_ptr<Recording>& recording = recordings_[shape.replay_key];
    if (recording == nullptr) {
      ASSIGN_OR_RETURN(recording, backend_.Record([&] { decoder_.Forward(shape); }));
    }
    recording->Replay();
  }
  Logits logits = decoder_.logits(shape);
  logits.sampleable = sampleable_;
  return logits;
}

absl::Status RankExecutor::Launch(const StepPlan& plan) {
  if (held_samples_.masks_follow) {
    return absl::InternalError("a plan was launched while the last one awaits its masks");
  }
  if (!plan.exports.empty() || !plan.imports.empty()) backend_.CopyKv(plan.exports, plan.imports);
  features_.emplace_back();
  if (!plan.encode.empty()) {
    if (!tower_) return absl::InternalError("a plan has a picture, but the model has no tower");
    ASSIGN_OR_RETURN(features_.back(), tower_->Run(plan.encode));
  }
  // No rank may finish before all have copied. With rows, the model's own exchanges see to that.
  Logits logits;
  if (plan.forward.rows() > 0) {
    ASSIGN_OR_RETURN(logits, Forward(plan.forward));
  } else {
    collective_.AllGather(decoder_.logits({}).data, 1);
  }
  if (plan.sample.masks_follow) {
    held_samples_ = plan.sample;
    held_logits_ = logits;
  } else {
    backend_.Sample(plan.sample, logits);
  }
  return absl::OkStatus();
}

absl::Status RankExecutor::SendMasks(std::span<const uint32_t> masks) {
  if (!std::exchange(held_samples_.masks_follow, false)) {
    return absl::InternalError("masks were sent, but no plan awaits them");
  }
  held_samples_.masks.assign(masks.begin(), masks.end());
  backend_.Sample(held_samples_, held_logits_);
  return absl::OkStatus();
}

absl::StatusOr<StepResult> RankExecutor::Finish() {
  absl::StatusOr<StepResult> result = backend_.FinishStep();
  RETURN_IF_ERROR(collective_.status());
  RETURN_IF_ERROR(result.status());
  result->features = std::move(features_.front());
  features_.pop_front();
  return result;
}

}  // namespace pando
