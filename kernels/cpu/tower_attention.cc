#include "kernels/cpu/tower_attention.h"

#include <numeric>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "kernels/cpu/attention.h"

namespace pando::cpu {
namespace {

constexpr int kRowsPerTask = 128;

}  // namespace

absl::Status TowerAttention::Prepare(const TowerWorkload& tower, int threads, Arena& arena) {
  if (tower.head_dim % 4 != 0) {
    return absl::UnimplementedError(absl::StrCat("the vision tower's heads are ", tower.head_dim,
                                                 " wide, but must be a multiple of 4"));
  }
  tower_ = tower;
  slots_.resize(tower.rows);
  std::iota(slots_.begin(), slots_.end(), 0);
  scratch_.resize(threads);
  for (float*& scratch : scratch_) {
    ASSIGN_OR_RETURN(
        scratch, arena.AllocateArray<float>(AttentionScratchSize(kRowsPerTask, tower.head_dim)));
  }
  return absl::OkStatus();
}

void TowerAttention::Run(Rows qkv, Rows out, ThreadPool& pool) const {
  const int runs = (qkv.rows + kRowsPerTask - 1) / kRowsPerTask;
  const int64_t width = int64_t{tower_.heads} * tower_.head_dim;
  pool.Run(tower_.heads * runs, [&](int task, int thread) {
    const int first = qkv.rows * (task % runs) / runs;
    const int end = qkv.rows * (task % runs + 1) / runs;
    const AttentionRun run = {first, end - first, slots_.data(), qkv.rows, qkv.rows};
    const int col = task / runs * tower_.head_dim;
    const float* queries = static_cast<const float*>(qkv.data) + col;
    Attend({.runs = {&run, 1},
            .heads = 1,
            .head_dim = tower_.head_dim,
            .queries = queries,
            .query_stride = qkv.cols,
            .out = static_cast<float*>(out.data) + col,
            .out_stride = out.cols,
            .kv = {DType::kF32, queries + width, queries + 2 * width, qkv.cols,
                   int64_t{qkv.cols} * kSlotsPerChunk}},
           scratch_[thread]);
  });
}

}  // namespace pando::cpu
