#ifndef PANDO_KERNELS_CUDA_STEP_INPUTS_H_
#define PANDO_KERNELS_CUDA_STEP_INPUTS_H_

#include <array>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "kernels/backend.h"
#include "kernels/cuda/ops/library_calls.h"
#include "kernels/cuda/shared_runs.h"
#include "kernels/operands.h"
#include "kernels/step.h"

// A ForwardPlan as the kernels read it: one buffer, which goes to the GPU in one copy.
//
// A step is padded to a bucket if every sequence has few rows, as in decoding or verifying drafts,
// and every row is a token whose logits are wanted. All steps of a bucket with a cascade, and all
// without, have equal StepInputs and differ only in the buffer's contents, so one graph serves
// them. A padding row is a sequence of its own, which reads slot 0 and is stored nowhere.

namespace pando::cuda {

// As attention_plan.h describes it.
struct StepAttention {
  // The rows of the shared pass's requests, as rows of the step.
  int shared_row_count = 0;
  const int32_t* shared_rows = nullptr;
  AttentionPass shared, short_tiles, long_tiles;
};

struct StepInputs {
  StepShape shape;
  // For each row.
  const int32_t* tokens = nullptr;
  const int32_t* positions = nullptr;
  const int32_t* slots = nullptr;
  const int32_t* table_begins = nullptr;
  const int32_t* table_ends = nullptr;

  const int32_t* logit_rows = nullptr;  // Null if they are all the rows.
  const int32_t* slot_tables = nullptr;
  std::array<StepAttention, 2> attention;  // Without the window, and with it.
};

// The rows of the graph that runs a step of `rows`.
int BucketFor(const Workload& workload, int rows);

// Whether kernels can follow `plan` without leaving their buffers or a pool of `kv_slots`.
absl::Status CheckPlan(const Workload& workload, int kv_slots, const ForwardPlan& plan);

// Replaces `bytes` with the buffer's contents. The result points into a copy of them at `buffer`.
StepInputs LayOutStep(const Workload& workload, const ForwardPlan& plan, Sharing sharing,
                      const char* buffer, std::vector<char>& bytes);

int64_t MaxStepBytes(const Workload& workload);

}  // namespace pando::cuda

#endif  // PANDO_KERNELS_CUDA_STEP_INPUTS_H_
