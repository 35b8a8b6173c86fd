#include "worker/executor/gpu_plan.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/format.h"
#include "base/status_macros.h"
#include "kernels/cuda/sizing.h"

namespace pando {
namespace {

constexpr int kDefaultStepTokens = 8192;
constexpr int kMaxSamples = 512;

int64_t FewestKvTokens(const ModelConfig& config) {
  return std::min(kFewestKvTokens, config.max_positions);
}

absl::StatusOr<GpuPlan> PlanRank(const ModelConfig& config, const Shard& shard,
                                 const RankOptions& options, int64_t usable_bytes) {
  const Workload workload = WorkloadOf(config, shard, options);
  RETURN_IF_ERROR(CheckGpuWorkload(workload, options.kv_dtype));
  GpuPlan plan = {.usable_bytes = usable_bytes,
                  .workspace_bytes = ScratchBytes(workload),
                  .kv_bytes_per_token = workload.KvBytesPerSlot()};
  RankWeights weights;
  const WeightList list = weights.List(config, shard, options);
  // What the allocator rounds up counts as workspace.
  const auto add_weights = [&](int64_t bytes, int64_t allocated) {
    plan.weight_bytes += bytes;
    plan.workspace_bytes += allocated - bytes;
  };
  for (const MatrixEntry& entry : list.matrices) {
    const int count = static_cast<int>(entry.stacks.size());
    add_weights(int64_t{count} * entry.rows * entry.cols * SizeOf(options.kv_dtype),
                PackedBytes(entry.rows, entry.cols, count));
  }
  for (const VectorEntry& entry : list.vectors) {
    const int64_t bytes = int64_t{entry.size} * SizeOf(DType::kF32);
    add_weights(bytes, AllocationBytes(bytes));
  }
  for (const int64_t bytes : Decoder::BufferBytes(config, workload, options.kv_dtype)) {
    if (bytes > 0) plan.workspace_bytes += AllocationBytes(bytes);
  }
  if (config.vision) {
    for (const int64_t bytes :
         Tower::BufferBytes(*config.vision, workload.tower, options.kv_dtype)) {
      plan.workspace_bytes += AllocationBytes(bytes);
    }
  }
  const int64_t left = usable_bytes - plan.weight_bytes - plan.workspace_bytes;
  plan.kv_tokens = std::max<int64_t>(left, 0) / plan.kv_bytes_per_token;
  plan.fits = plan.kv_tokens >= FewestKvTokens(config);
  return plan;
}

}  // namespace

RankOptions GpuRankDefaults(const ModelConfig& config, int ranks, int step_tokens) {
  const int rows = step_tokens > 0 ? step_tokens : kDefaultStepTokens;
  return {.ranks = ranks,
          .kv_dtype = config.dtype == DType::kF16 ? DType::kF16 : DType::kBF16,
          .max_rows = rows,
          .max_samples = std::min(rows, kMaxSamples),
          .plans_in_flight = 2};
}

absl::StatusOr<GpuPlan> PlanForGpu(const ModelConfig& config, const RankOptions& options,
                                   int64_t usable_bytes) {
  GpuPlan tightest;
  for (int rank = 0; rank == 0 || rank < options.ranks; ++rank) {
    ASSIGN_OR_RETURN(const Shard shard, ShardOf(config, rank, options.ranks));
    ASSIGN_OR_RETURN(const GpuPlan plan, PlanRank(config, shard, options, usable_bytes));
    if (rank == 0 || plan.kv_tokens < tightest.kv_tokens) tightest = plan;
  }
  return tightest;
}

std::optional<int> SmallestFittingTp(const ModelConfig& config, int step_tokens,
                                     int64_t total_bytes) {
  for (int ranks = 1; ranks <= kMaxRanks; ++ranks) {
    const absl::StatusOr<GpuPlan> plan = PlanForGpu(
        config, GpuRankDefaults(config, ranks, step_tokens), UsableBytes(total_bytes, ranks));
    if (plan.ok() && plan->fits) return ranks;
  }
  return std::nullopt;
}

std::string ExplainMisfit(const ModelConfig& config, const RankOptions& options,
                          const GpuPlan& plan, std::string_view gpu, int64_t total_bytes) {
  const std::optional<int> tp = SmallestFittingTp(config, options.max_rows, total_bytes);
  std::string remedy = absl::StrCat("no --tp up to ", kMaxRanks, " fits, so use larger GPUs");
  if (tp && *tp <= options.ranks)
    remedy = "it would fit an idle GPU, so stop what else is using it";
  if (tp && *tp > options.ranks) remedy = absl::StrCat("the smallest --tp that fits is ", *tp);
  return absl::StrCat("the model does not fit at --tp ", options.ranks, ": a rank needs ",
                      HumanBytes(plan.weight_bytes), " for weights, ",
                      HumanBytes(plan.workspace_bytes), " to work in and ",
                      HumanBytes(FewestKvTokens(config) * plan.kv_bytes_per_token), " to cache ",
                      WithCommas(FewestKvTokens(config)), " tokens, but the ", gpu, " has ",
                      HumanBytes(plan.usable_bytes), " to give; ", remedy);
}

}  // namespace pando
