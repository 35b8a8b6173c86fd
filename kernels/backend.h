#ifndef PANDO_KERNELS_BACKEND_H_
#define PANDO_KERNELS_BACKEND_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/dtype.h"
#include "kernels/operands.h"
#include "kernels/step.h"

namespace pando {

// Operations that were recorded once, and can be queued again at little cost to the host.
class Recording {
 public:
  virtual ~Recording() = default;
  virtual void Replay() = 0;
};

// How many rows the operations of a step take: the plan's, perhaps with padding after them.
struct StepShape {
  int rows = 0;
  int logit_rows = 0;
  // If not negative, steps with this key issue the same operations between BeginStep and Sample,
  // so a recording of one serves all.
  int64_t replay_key = -1;
};

// Host memory that all ranks share. A slot is one token's [layer][keys, values][head][dimension],
// over the KV heads of the whole model, so it is the same at any number of ranks.
struct HostKv {
  char* data = nullptr;
  int slots = 0;
  int heads = 0;
  int first_head = 0;  // Of this rank's Workload::kv_heads.
};

// One rank's device. Not thread-safe. It owns all the memory that it hands out.
//
// Set-up calls finish before they return. Operations are queued in order, allocate nothing, and
// may return before they run; an error in one is reported by FinishStep or Download, and is final.
class Backend {
 public:
  virtual ~Backend() = default;

  // Such as "cpu (AVX2, 2 threads)".
  virtual std::string Describe() const = 0;
  // After Prepare. It differs between backends that may round the same work differently.
  virtual std::string Arithmetic() const = 0;
  virtual DType activation_dtype() const = 0;

  // ---- Set-up. Prepare comes first, and AllocateKv and AttachHostKv last.

  virtual absl::Status Prepare(const Workload& workload) = 0;
  // The operations whose fast kernel failed Prepare's check, and which now use a plain one.
  virtual std::vector<std::string> Fallbacks() const { return {}; }
  // Zeroed memory.
  virtual absl::StatusOr<void*> Allocate(int64_t bytes) = 0;
  virtual absl::Status Upload(const void* host, int64_t bytes, void* to) = 0;
  // Waits for all queued operations first.
  virtual absl::Status Download(const void* from, int64_t bytes, void* host) = 0;
  // Several sources, of one shape and type, are the matrices of a layer's experts.
  virtual absl::StatusOr<const Weights*> Pack(std::span<const MatrixSource> sources) = 0;
  // How many bytes the KV pool may take, once all else is allocated.
  virtual absl::StatusOr<int64_t> KvBudget() = 0;
  virtual absl::Status AllocateKv(int slots) = 0;
  // The memory must outlive the backend.
  virtual absl::Status AttachHostKv(const HostKv& host) = 0;

  // ---- A step is BeginStep, operations, Sample, and later FinishStep. A second step can be queued
  // before the first is finished. Each call copies what it needs of its plan.

  // Copies this rank's heads to the host, and then from it. A step may start with it, and may then
  // go straight to Sample.
  virtual void CopyKv(std::span<const KvCopy> exports, std::span<const KvCopy> imports) = 0;

  // A vision tower runs before BeginStep, with Upload, Download, AddAndNorm, Matmul,
  // MatmulPartials, AttendAll and Activate. Upload is ordered after the queued operations.
  virtual StepShape BeginStep(const ForwardPlan& plan) = 0;

  // Each row's token's row of `table`, whose rows are the tokens from `first_token` on, or
  // zeros for a token outside it. An embedded row gets its embedding if `first_token` is 0, and
  // otherwise zeros. One leaf.
  virtual void EmbedTokens(const Weights& table, int first_token, Partials out) = 0;
  virtual void EmbedPositions(const Weights& table, Rows out) = 0;

  // residual += delta + delta_bias, then out = norm(residual). Delta's data and its bias may be
  // null. `out` may be `delta`.
  virtual void AddAndNorm(Rows delta, const float* delta_bias, Rows residual,
                          const NormWeights& norm, Rows out) = 0;

  // out = in · weightsᵀ + bias. The bias may be null.
  virtual void Matmul(Rows in, const Weights& weights, const float* bias, Rows out) = 0;
  virtual void MatmulPartials(Rows in, const Weights& weights, Partials out) = 0;

  // A row of `qkv` is [queries | keys | values]. Norms each query and key head if there is such a
  // norm, rotates them, leaves the queries in place, and stores keys and values in the row's slot.
  virtual void RotateAndStore(int layer, const NormWeights& query_norm, const NormWeights& key_norm,
                              Rows qkv) = 0;
  // Causal attention of the queries over the cache, scaled by 1 / sqrt(head_dim). If `windowed`, a
  // row sees only the last Workload::window entries up to and including its own.
  virtual void Attend(int layer, bool windowed, Rows qkv, Rows out) = 0;

  // Each row attends to all rows of `qkv`, with Workload::tower's heads and no cache.
  virtual void AttendAll(Rows qkv, Rows out) = 0;

  virtual void Activate(Activation activation, Rows in, Rows out) = 0;
  // Routes each row, and sums its experts' gated-SiLU MLPs, weighted.
  virtual void RunExperts(Rows in, const ExpertWeights& experts, Partials out) = 0;

  // After the last layer's attention, only the plan's logit rows matter. May move them to the top
  // of both matrices, where ComputeLogits will then look. Returns how many rows to go on with.
  virtual int KeepLogitRows(Rows heads, Rows residual) { return heads.rows; }

  // The plan's logit rows of `in` · headᵀ, as f32 [StepShape::logit_rows][head's rows].
  virtual void ComputeLogits(Rows in, const Weights& head, float* out) = 0;

  // Ends the step, and is called even with no samples. Equal logits give equal results on every
  // rank, since each needs the drawn tokens for its next step.
  virtual void Sample(const SamplePlan& plan, const Logits& logits) = 0;
  // Waits for the oldest unfinished step.
  virtual absl::StatusOr<StepResult> FinishStep() = 0;

  // Records the operations that `issue` queues, without running them. Called only for a step with
  // a replay key.
  virtual absl::StatusOr<std::unique_ptr<Recording>> Record(const std::function<void()>& issue) {
    return absl::UnimplementedError("this backend does not record steps");
  }
};

}  // namespace pando

#endif  // PANDO_KERNELS_BACKEND_H_
