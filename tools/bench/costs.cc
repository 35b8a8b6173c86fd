#include "tools/bench/costs.h"

#include <algorithm>

#include "base/host_limits.h"
#include "base/status_macros.h"
#include "kernels/cpu/int8_matrix.h"
#include "kernels/cpu/limits.h"
#include "worker/executor/gpu_plan.h"
#include "worker/model/checkpoint.h"
#include "worker/model/weights.h"

namespace pando::bench {
namespace {

// At least, since a block of weights shares an f32 scale.
constexpr double kInt8Bytes = 1 + 4.0 / cpu::Int8Matrix::kMaxBlockCols;

// config.json can name another type than the tensors have.
absl::StatusOr<DType> StoredType(const ModelConfig& config, const std::string& folder) {
  if (folder.empty()) return config.dtype;
  ASSIGN_OR_RETURN(const auto checkpoint, OpenSafetensors(folder));
  ASSIGN_OR_RETURN(const Shard shard, ShardOf(config, 0, 1));
  ModelWeights weights;
  return checkpoint->Check(ListWeights(config, shard, weights).matrices.back().stacks[0][0]);
}

int Threads(const GroupOptions& group) {
  return std::max(group.tp, Or(group.threads, UsableCpus()));
}

}  // namespace

absl::StatusOr<Costs> CostsOf(const Options& options, const Facts& facts) {
  ASSIGN_OR_RETURN(const ModelConfig config, options.find_config());
  const GroupOptions& group = options.group;
  const bool gpu = IsGpu(facts);
  const DType kv_type =
      group.kv_dtype.value_or(gpu ? GpuRankDefaults(config, 1, 0).kv_dtype : DType::kF16);
  ASSIGN_OR_RETURN(const DType stored, StoredType(config, options.weights_folder));
  ASSIGN_OR_RETURN(const Shard shard, ShardOf(config, 0, gpu ? group.tp : 1));
  const Workload workload = WorkloadOf(config, shard, {.kv_dtype = kv_type});
  Costs costs = {
      .kv_bytes_per_token = static_cast<double>(workload.KvBytesPerSlot()),
      .attention_flops = 4.0 * workload.layers * workload.query_heads * workload.head_dim,
      .prompt_share = gpu ? 1 : 1 - 1.0 / workload.layers};
  ModelWeights weights;
  for (const MatrixEntry& entry :
       ListWeights(config, shard, weights, group.int8_weights).matrices) {
    const double size = 1.0 * entry.rows * entry.cols;
    const double used = size * (entry.stacks.size() > 1 ? config.experts_per_token : 1);
    const double bytes = entry.int8 ? kInt8Bytes : SizeOf(gpu ? kv_type : stored);
    const bool is_head = entry.target == (config.tied_embeddings ? &weights.tokens : &weights.head);
    const bool is_table = entry.target == &weights.tokens || entry.target == &weights.positions;
    costs.weight_bytes += size * static_cast<double>(entry.stacks.size()) * bytes;
    if (is_table && !is_head) continue;
    costs.read_bytes += used * bytes;
    (is_head ? costs.head_flops : costs.layer_flops) += 2 * used;
  }
  return costs;
}

absl::StatusOr<GpuLimits> MeasureLimits(const Options& options, const Facts& facts) {
  if (IsGpu(facts)) return MeasureGpuLimits();
  cpu::ThreadPool pool(Threads(options.group));
  const double flops = cpu::MeasurePeakFlops(pool);
  ASSIGN_OR_RETURN(const double bandwidth, cpu::MeasureBandwidth(pool));
  return GpuLimits{bandwidth, flops};
}

absl::StatusOr<double> MeasurePeakFlops(const Options& options, const Facts& facts) {
  if (IsGpu(facts)) {
    ASSIGN_OR_RETURN(const GpuLimits limits, MeasureGpuLimits());
    return limits.flops_per_second;
  }
  cpu::ThreadPool pool(Threads(options.group));
  return cpu::MeasurePeakFlops(pool);
}

}  // namespace pando::bench
