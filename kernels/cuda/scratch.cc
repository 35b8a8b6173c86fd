#include "kernels/cuda/scratch.h"

#include <algorithm>

#include "kernels/cuda/attention_plan.h"
#include "kernels/cuda/ops/ops.h"
#include "kernels/cuda/step_inputs.h"
#include "kernels/cuda/tile_attention.h"

namespace pando::cuda {

Scratch::Scratch(const Workload& workload, absl::FunctionRef<void*(int64_t bytes)> allocate) {
  const auto take = [&]<typename T>(T*& part, int64_t bytes) {
    part = static_cast<T*>(allocate(bytes));
  };
  const int64_t samples = workload.max_samples;
  take(gemm_workspace, kGemmWorkspaceBytes);
  take(step, MaxStepBytes(workload));
  take(rope_frequencies, 4 * std::ssize(workload.rope_frequencies));
  take(logit_inputs, 2 * samples * workload.hidden);

  take(partial_rows, 2 * MaxPartialHeads(workload) * workload.head_dim);
  take(partial_sums, 4 * MaxPartialHeads(workload));
  const int64_t qkv_heads = workload.query_heads + 2 * workload.kv_heads;
  take(shared_qkv, 2 * MaxSharedRows(workload) * qkv_heads * workload.head_dim);

  const TowerWorkload& tower = workload.tower;
  const int padded_dim = PaddedHeadDim(tower) == tower.head_dim ? 0 : PaddedHeadDim(tower);
  const int64_t padded_bytes = int64_t{2} * tower.rows * tower.heads * padded_dim;
  take(tile_indices, 4 * std::ssize(TileIndices(tower)));
  take(padded_qkv, 3 * padded_bytes);
  take(padded_out, padded_bytes);

  const int64_t choices = int64_t{workload.max_rows} * workload.experts_per_token;
  take(chosen, 4 * choices);
  take(shares, 4 * choices);
  take(places, 4 * choices);
  take(sources, 4 * choices);
  take(sorted, 2 * choices * workload.hidden);
  take(gate_up, 4 * choices * workload.mlp);
  take(activated, 2 * choices * workload.mlp);
  take(problems, 2 * sizeof(GroupedProblems));

  take(drawn, 4 * samples);
  take(next_drawn, 4 * samples);
  take(scores, 4 * std::min<int64_t>(samples, kSamplerBlocks) * workload.vocabulary);
}

}  // namespace pando::cuda
