#ifndef PANDO_KERNELS_CUDA_SCRATCH_H_
#define PANDO_KERNELS_CUDA_SCRATCH_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "kernels/cuda/ops/library_calls.h"
#include "kernels/operands.h"

namespace pando::cuda {

// cuBLASLt's documentation asks for this much on an H100, and less on earlier GPUs.
inline constexpr int64_t kGemmWorkspaceBytes = int64_t{32} << 20;

// The device memory that the backend keeps for itself. Each part is an allocation of its own,
// so that a sanitizer sees a kernel leave it.
struct Scratch {
  Scratch(const Workload& workload, absl::FunctionRef<void*(int64_t bytes)> allocate);

  void* gemm_workspace;
  char* step;
  float* rope_frequencies;
  void* logit_inputs;

  void* partial_rows;
  float* partial_sums;
  void* shared_qkv;  // The rows of a cascade's shared pass.

  // For a vision tower, as in tile_attention.h.
  int32_t* tile_indices;
  void* padded_qkv;
  void* padded_out;

  // As in RoutingArgs.
  int32_t* chosen;
  float* shares;
  int32_t* places;
  int32_t* sources;
  void* sorted;
  void* gate_up;
  void* activated;
  GroupedProblems* problems;

  int32_t* drawn;  // By the last step with samples.
  int32_t* next_drawn;
  float* scores;
};

}  // namespace pando::cuda

#endif  // PANDO_KERNELS_CUDA_SCRATCH_H_
