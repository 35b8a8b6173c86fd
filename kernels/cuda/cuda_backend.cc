#include "kernels/cuda/cuda_backend.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/format.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "kernels/cuda/embedded_rows.h"
#include "kernels/cuda/kv_copier.h"
#include "kernels/cuda/memory.h"
#include "kernels/cuda/operations.h"
#include "kernels/cuda/self_check.h"
#include "kernels/cuda/sizing.h"
#include "kernels/cuda/step_sampler.h"
#include "kernels/cuda/tile_attention.h"
#include "kernels/cuda/transfer.h"

namespace pando::cuda {
namespace {

// Raise it with any change to the bits that a kernel gives, so that stored KV is computed again.
constexpr int kKernelVersion = 1;

const Matrices& Unpack(const Weights& weights) { return static_cast<const Matrices&>(weights); }

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(BackendParts parts)
      : parts_(std::move(parts)),
        stream_(*parts_.stream),
        arena_(stream_, Place::kDevice),
        transfer_(stream_),
        embedded_(stream_, parts_.activations) {
    for (int i = 0; i < kStepsInFlight; ++i) step_buffers_.emplace_back(stream_);
  }
  ~CudaBackend() override { stream_.watchdog().Disarm(); }

  std::string Describe() const override {
    return absl::StrFormat("cuda (%s, %s%s)", parts_.gpu_name, NameOf(parts_.activations), notes_);
  }
  std::string Arithmetic() const override {
    return absl::StrFormat("cuda, %s, %s KV%s, kernels %d", parts_.gpu_name,
                           NameOf(parts_.activations), notes_, kKernelVersion);
  }
  DType activation_dtype() const override { return parts_.activations; }
  std::vector<std::string> Fallbacks() const override { return fallbacks_; }

  absl::Status Prepare(const Workload& workload) override {
    RETURN_IF_ERROR(CheckGpuWorkload(workload, parts_.activations));
    workload_ = workload;
    const Scratch& scratch =
        scratch_.emplace(workload_, [&](int64_t bytes) { return arena_.Require(bytes); });
    RETURN_IF_ERROR(Upload(workload_.rope_frequencies.data(),
                           4 * std::ssize(workload_.rope_frequencies), scratch.rope_frequencies));
    const std::vector<int32_t> indices = TileIndices(workload_.tower);
    RETURN_IF_ERROR(Upload(indices.data(), 4 * std::ssize(indices), scratch.tile_indices));
    sampler_ = std::make_unique<StepSampler>(stream_, workload_, scratch);
    operations_ =
        std::make_unique<Operations>(Operations{stream_, *parts_.libraries, parts_.activations,
                                                workload_, scratch, FastPathsFor(workload_)});
    if (!operations_->fast.attention) NotePlain("attention", "heads of 64 or 128");
    if (workload_.tower.heads > 0 && !operations_->fast.tower) {
      NotePlain("tower", "heads of at most 128");
    }
    if (workload_.experts > 0 && !operations_->fast.experts) {
      NotePlain("experts", "widths that are multiples of 8");
    }
    ASSIGN_OR_RETURN(fallbacks_, CheckFastPaths(*operations_, transfer_));
    for (const std::string& name : fallbacks_) absl::StrAppend(&notes_, ", plain ", name);
    return absl::OkStatus();
  }

  absl::StatusOr<void*> Allocate(int64_t bytes) override {
    ASSIGN_OR_RETURN(void* memory, arena_.Allocate(bytes));
    RETURN_IF_ERROR(stream_.Drain());
    return memory;
  }
  absl::Status Upload(const void* host, int64_t bytes, void* to) override {
    return transfer_.Upload(host, bytes, to);
  }
  absl::Status Download(const void* from, int64_t bytes, void* host) override {
    StopWatching();  // The wait has a deadline of its own.
    return transfer_.Download(from, bytes, host);
  }

  absl::StatusOr<const Weights*> Pack(std::span<const MatrixSource> sources) override {
    if (sources.empty() || sources[0].rows < 1 || sources[0].cols < 1) {
      return absl::InvalidArgumentError("a weight matrix is empty");
    }
    const int rows = sources[0].rows;
    const int cols = sources[0].cols;
    ASSIGN_OR_RETURN(void* data, arena_.Allocate(2 * std::ssize(sources) * rows * cols));
    RETURN_IF_ERROR(transfer_.Load(sources, parts_.activations, data));
    return &weights_.emplace_back(data, rows, cols);
  }

  absl::StatusOr<int64_t> KvBudget() override {
    const int64_t free = stream_.FreeBytes();
    RETURN_IF_ERROR(stream_.status());
    return std::max<int64_t>(
        0, std::min(parts_.usable_bytes - arena_.bytes(), free - kLateReserveBytes));
  }

  absl::Status AllocateKv(int slots) override {
    const absl::StatusOr<void*> pool = Allocate(slots * workload_.KvBytesPerSlot());
    RETURN_IF_ERROR(WithContext(pool.status(), "a KV pool of " + WithCommas(slots) + " tokens"));
    kv_pool_ = static_cast<char*>(*pool);
    kv_slots_ = slots;
    return absl::OkStatus();
  }

  absl::Status AttachHostKv(const HostKv& host) override {
    ASSIGN_OR_RETURN(copier_, KvCopier::Create(stream_, workload_, kv_pool_, kv_slots_, host));
    return absl::OkStatus();
  }

  void CopyKv(std::span<const KvCopy> exports, std::span<const KvCopy> imports) override {
    Watch();
    stream_.Fail(copier_ != nullptr ? copier_->Queue(exports, imports)
                                    : absl::InternalError("a step copies KV with no host memory"));
  }

  StepShape BeginStep(const ForwardPlan& plan) override {
    Watch();
    stream_.Fail(StageInputs(plan));
    if (stream_.failed()) step_ = {};
    return step_.shape;
  }

  void EmbedTokens(const Weights& table, int first_token, Partials out) override {
    operations_->Gather(Unpack(table), first_token, step_.tokens, out.rows);
    if (first_token == 0) embedded_.CopyInto(out.rows);
  }
  void EmbedPositions(const Weights& table, Rows out) override {
    operations_->Gather(Unpack(table), 0, step_.positions, out);
  }

  void AddAndNorm(Rows delta, const float* delta_bias, Rows residual, const NormWeights& norm,
                  Rows out) override {
    Watch();
    operations_->AddAndNorm(delta, delta_bias, residual, norm, out);
  }

  void Matmul(Rows in, const Weights& weights, const float* bias, Rows out) override {
    Watch();
    operations_->Multiply(in, Unpack(weights), parts_.activations, out.data);
    // cuBLASLt would add only a 16-bit bias.
    if (bias != nullptr) AddBias(stream_, {parts_.activations, out.rows, out.cols, bias, out.data});
  }
  void MatmulPartials(Rows in, const Weights& weights, Partials out) override {
    Matmul(in, weights, nullptr, Summed(out));
  }

  void RotateAndStore(int layer, const NormWeights& query_norm, const NormWeights& key_norm,
                      Rows qkv) override {
    if (query_norm.centered || key_norm.centered) {
      return stream_.Fail(absl::UnimplementedError("on a GPU, a head's norm must be an RMS norm"));
    }
    const bool rotates = !workload_.rope_frequencies.empty();
    cuda::RotateAndStore(
        stream_, {.operands = operations_->AttentionOn(qkv.data, Cache(layer), false, nullptr),
                  .rows = step_.shape.rows,
                  .positions = step_.positions,
                  .slots = step_.slots,
                  .frequencies = rotates ? scratch_->rope_frequencies : nullptr,
                  .scale = workload_.rope_scale,
                  .query_norm = {query_norm.scale, query_norm.epsilon},
                  .key_norm = {key_norm.scale, key_norm.epsilon}});
  }
  void Attend(int layer, bool windowed, Rows qkv, Rows out) override {
    operations_->Attend(step_,
                        operations_->AttentionOn(qkv.data, Cache(layer), windowed, out.data));
  }
  void AttendAll(Rows qkv, Rows out) override {
    Watch();
    operations_->AttendAll(qkv, out);
  }

  void Activate(Activation activation, Rows in, Rows out) override {
    Watch();
    operations_->Activate(activation, in, out);
  }
  void RunExperts(Rows in, const ExpertWeights& experts, Partials out) override {
    operations_->RunExperts(in, Unpack(*experts.gate), Unpack(*experts.gate_up),
                            Unpack(*experts.down), Summed(out));
  }

  void ComputeLogits(Rows in, const Weights& head, float* out) override {
    Rows wanted = {in.data, step_.shape.logit_rows, in.cols};
    if (step_.logit_rows != nullptr) {
      wanted.data = scratch_->logit_inputs;
      operations_->Gather({in.data, in.rows, in.cols}, 0, step_.logit_rows, wanted);
    }
    operations_->Multiply(wanted, Unpack(head), DType::kF32, out);
  }

  void Sample(const SamplePlan& plan, const Logits& logits) override {
    stream_.Fail(sampler_->Queue(plan, logits));
    StopWatching();
  }
  absl::StatusOr<StepResult> FinishStep() override { return sampler_->Finish(parts_.check_peers); }

  absl::StatusOr<std::unique_ptr<Recording>> Record(const std::function<void()>& issue) override {
    return stream_.Record(issue);
  }

 private:
  void NotePlain(std::string_view operation, std::string_view need) {
    Log(Severity::kWarning, "no fast GPU kernel suits this model, so a slow plain one is used",
        {{"operation", operation}, {"needs", need}});
    absl::StrAppend(&notes_, ", plain ", operation);
  }

  // A launch can block, so the watchdog runs from whichever operation starts a step.
  void Watch() {
    if (!std::exchange(watched_, true)) stream_.watchdog().Arm();
  }
  void StopWatching() {
    watched_ = false;
    stream_.watchdog().Disarm();
  }

  absl::Status StageInputs(const ForwardPlan& plan) {
    RETURN_IF_ERROR(CheckPlan(workload_, kv_slots_, plan));
    RETURN_IF_ERROR(embedded_.Stage(plan));
    const Sharing sharing = operations_->fast.cascade ? Sharing::kWhereItPays : Sharing::kNever;
    step_ = LayOutStep(workload_, plan, sharing, scratch_->step, step_bytes_);
    Staging& buffer = step_buffers_[steps_++ % kStepsInFlight];
    ASSIGN_OR_RETURN(char* pinned, buffer.Acquire(std::ssize(step_bytes_)));
    std::memcpy(pinned, step_bytes_.data(), step_bytes_.size());
    stream_.Copy(pinned, std::ssize(step_bytes_), scratch_->step);
    buffer.Release();
    return absl::OkStatus();
  }

  Rows Summed(Partials partials) {
    if (partials.leaf_stride != 0) {
      stream_.Fail(absl::UnimplementedError("a GPU does not keep the leaves of a sum apart"));
    }
    return partials.rows;
  }

  // The pool is [layer][slot][keys | values].
  void* Cache(int layer) const {
    return kv_pool_ + workload_.KvBytesPerSlot() / workload_.layers * kv_slots_ * layer;
  }

  const BackendParts parts_;
  Stream& stream_;
  Arena arena_;
  Transfer transfer_;
  EmbeddedRows embedded_;
  std::deque<Matrices> weights_;
  char* kv_pool_ = nullptr;
  int kv_slots_ = 0;
  std::unique_ptr<KvCopier> copier_;

  // Set by Prepare.
  Workload workload_;
  std::optional<Scratch> scratch_;
  std::unique_ptr<Operations> operations_;
  std::unique_ptr<StepSampler> sampler_;
  std::vector<std::string> fallbacks_;
  std::string notes_;

  StepInputs step_;
  std::vector<char> step_bytes_;
  std::deque<Staging> step_buffers_;
  int64_t steps_ = 0;
  bool watched_ = false;
};

}  // namespace

std::unique_ptr<Backend> MakeBackend(BackendParts parts) {
  return std::make_unique<CudaBackend>(std::move(parts));
}

}  // namespace pando::cuda
