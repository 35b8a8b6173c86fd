#ifndef PANDO_KERNELS_CUDA_ATTENTION_PLAN_H_
#define PANDO_KERNELS_CUDA_ATTENTION_PLAN_H_

#include <cstdint>
#include <vector>

#include "kernels/cuda/ops/library_calls.h"
#include "kernels/cuda/shared_runs.h"
#include "kernels/operands.h"

// Cuts a step's attention into items for FlashInfer's paged kernel. A mixed batch takes two
// passes, so that a decoding sequence does not fill a tile that was made for a prompt. Where a pass
// would leave the GPU idle, keys are cut into chunks too.
//
// Shared runs make it a cascade: a pass before those two attends to each run for all its rows at
// once, the short tiles' pass leaves the runs out, and its merge joins both.

namespace pando::cuda {

// A sequence with at most so many rows takes short tiles: a token, and a draft of 16.
inline constexpr int kFewRows = 17;

// AttentionRequests in host memory.
struct RequestList {
  std::vector<int32_t> row_starts = {0};
  std::vector<int32_t> key_starts = {0};
  std::vector<int32_t> key_counts;

  int size() const { return static_cast<int>(key_counts.size()); }
  int RowsOf(int request) const { return row_starts[request + 1] - row_starts[request]; }
  void Add(int rows, int32_t key_start, int32_t keys);
};

// An AttentionPass in host memory.
struct PassPlan {
  RequestList requests;
  int tile = 0;
  std::vector<uint8_t> valid;
  std::vector<int32_t> owners;
  std::vector<int32_t> query_tiles;
  std::vector<int32_t> key_chunks;
  int32_t chunk_size = 0;
  bool split = false;
  std::vector<int32_t> out_starts;
  std::vector<SplitRow> split_rows;
};

// A StepAttention in host memory.
struct AttentionPlan {
  std::vector<int32_t> shared_rows;
  PassPlan shared, short_tiles, long_tiles;
};

struct PlanOptions {
  int window = 0;
  // Every sequence has few rows, and the plan's sizes may depend only on how many rows there are
  // and on `cascade`.
  bool replayable = false;
  bool cascade = false;  // Whether there is a pass for shared runs. True if there are any.
};

AttentionPlan PlanAttention(const Workload& workload, const RequestList& sequences,
                            const std::vector<SharedRun>& runs, const PlanOptions& options);

int64_t TilesFor(const Workload& workload, int rows, int tile);

// The most that any step within the workload's limits has.
int64_t MaxAttentionItems(const Workload& workload);  // In a pass.
int64_t MaxSharedRows(const Workload& workload);
int64_t MaxPartialHeads(const Workload& workload);  // Partial rows times query heads.

}  // namespace pando::cuda

#endif  // PANDO_KERNELS_CUDA_ATTENTION_PLAN_H_
