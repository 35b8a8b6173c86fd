#include "kernels/cpu/cpu_backend.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/host_limits.h"
#include "base/status_macros.h"
#include "hwy/targets.h"
#include "kernels/cpu/arena.h"
#include "kernels/cpu/attention.h"
#include "kernels/cpu/experts.h"
#include "kernels/cpu/kv_cache.h"
#include "kernels/cpu/matmul.h"
#include "kernels/cpu/rowwise.h"
#include "kernels/cpu/sampler.h"
#include "kernels/cpu/tower_attention.h"

namespace pando::cpu {
namespace {

// Raise it with any change to the bits that a kernel gives, so that stored KV is computed again.
constexpr int kKernelVersion = 1;

struct PackedWeights final : Weights {
  std::vector<PackedMatrix> matrices;
};

const std::vector<PackedMatrix>& MatricesOf(const Weights& weights) {
  return static_cast<const PackedWeights&>(weights).matrices;
}

float* RowOf(Rows rows, int64_t row) { return static_cast<float*>(rows.data) + row * rows.cols; }

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(std::shared_ptr<ThreadPool> pool) : pool_(std::move(pool)) {}

  std::string Describe() const override {
    return absl::StrCat("cpu (", VectorInstructions(), ", ", pool_->threads(),
                        pool_->threads() == 1 ? " thread)" : " threads)");
  }
  std::string Arithmetic() const override {
    return absl::StrCat("cpu, ", VectorInstructions(), ", ", NameOf(workload_.kv_dtype),
                        " KV, kernels ", kKernelVersion,
                        workload_.int8_weights ? ", int8 weights" : "");
  }
  DType activation_dtype() const override { return DType::kF32; }

  absl::Status Prepare(const Workload& workload) override {
    if (workload.head_dim % 4 != 0) {
      return absl::UnimplementedError(
          absl::StrCat("head_dim is ", workload.head_dim, ", but must be a multiple of 4"));
    }
    workload_ = workload;
    for (int i = 0; i < pool_->threads(); ++i) samplers_.emplace_back(workload.vocabulary);
    ASSIGN_OR_RETURN(logit_inputs_,
                     dense_.AllocateArray<float>(int64_t{workload.max_samples} * workload.hidden));
    if (workload.tower.rows > 0) {
      RETURN_IF_ERROR(tower_.Prepare(workload.tower, pool_->threads(), dense_));
    }
    return workload.experts > 0 ? experts_.Prepare(workload, sparse_) : absl::OkStatus();
  }

  absl::StatusOr<void*> Allocate(int64_t bytes) override {
    return dense_.Allocate(bytes + kKvOverread);
  }

  absl::Status Upload(const void* host, int64_t bytes, void* to) override {
    std::memcpy(to, host, bytes);
    return absl::OkStatus();
  }

  absl::Status Download(const void* from, int64_t bytes, void* host) override {
    return Upload(from, bytes, host);
  }

  absl::StatusOr<const Weights*> Pack(std::span<const MatrixSource> sources) override {
    PackedWeights& weights = weights_.emplace_back();
    for (const MatrixSource& source : sources) {
      PackedMatrix& matrix = weights.matrices.emplace_back();
      ASSIGN_OR_RETURN(matrix, PackMatrix(source, dense_, *pool_));
      if (!matrix.int8) continue;
      matrix.scratch = &rounded_inputs_;
      const size_t bytes =
          matrix.int8->input_bytes() * std::max(workload_.max_rows, workload_.max_samples);
      rounded_inputs_.resize(std::max(rounded_inputs_.size(), bytes));
    }
    return &weights;
  }

  // Main memory is shared with the rest of the machine, so the pool takes only a part.
  absl::StatusOr<int64_t> KvBudget() override { return UsableMemory() / 8; }

  absl::Status AllocateKv(int slots) override {
    return kv_.Allocate(workload_, slots, pool_->threads(), dense_);
  }

  absl::Status AttachHostKv(const HostKv& host) override {
    host_ = host;
    return absl::OkStatus();
  }

  void CopyKv(std::span<const KvCopy> exports, std::span<const KvCopy> imports) override {
    kv_.Copy(exports, /*to_host=*/true, host_, *pool_);
    kv_.Copy(imports, /*to_host=*/false, host_, *pool_);
  }

  StepShape BeginStep(const ForwardPlan& plan) override {
    plan_ = plan;
    for (int32_t& token : plan_.tokens) {
      if (token < 0) token = drawn_[PendingSampleIndex(token)];
    }
    kv_.BeginStep(plan_, *pool_);
    return {.rows = plan.rows(), .logit_rows = static_cast<int>(plan.logit_rows.size())};
  }

  void EmbedTokens(const Weights& table, int first_token, Partials out) override {
    Embed(MatricesOf(table)[0], plan_.tokens, first_token, out.rows);
    const int cols = out.rows.cols;
    pool_->ForRows(static_cast<int>(plan_.embedded_rows.size()), cols, [&](int i) {
      float* row = RowOf(out.rows, plan_.embedded_rows[i]);
      if (first_token == 0) {
        std::copy_n(&plan_.embeddings[int64_t{i} * cols], cols, row);
      } else {
        std::fill_n(row, cols, 0.0F);
      }
    });
  }

  void EmbedPositions(const Weights& table, Rows out) override {
    Embed(MatricesOf(table)[0], plan_.positions, 0, out);
  }

  void AddAndNorm(Rows delta, const float* delta_bias, Rows residual, const NormWeights& norm,
                  Rows out) override {
    pool_->ForRows(out.rows, out.cols, [&](int row) {
      float* sum = RowOf(residual, row);
      if (delta.data != nullptr) AddScaled(RowOf(delta, row), 1, out.cols, sum);
      if (delta_bias != nullptr) AddScaled(delta_bias, 1, out.cols, sum);
      Normalize(sum, norm, out.cols, RowOf(out, row));
    });
  }

  void Matmul(Rows in, const Weights& weights, const float* bias, Rows out) override {
    MatmulPartials(in, weights, {.rows = out});
    if (bias == nullptr) return;
    pool_->ForRows(out.rows, out.cols,
                   [&](int row) { AddScaled(bias, 1, out.cols, RowOf(out, row)); });
  }

  void MatmulPartials(Rows in, const Weights& weights, Partials out) override {
    Multiply(RowOf(in, 0), in.rows, MatricesOf(weights)[0], RowOf(out.rows, 0), out.leaf_stride,
             *pool_);
  }

  void RotateAndStore(int layer, const NormWeights& query_norm, const NormWeights& key_norm,
                      Rows qkv) override {
    kv_.RotateAndStore(layer, query_norm, key_norm, qkv, *pool_);
  }

  void Attend(int layer, bool windowed, Rows qkv, Rows out) override {
    kv_.Attend(layer, windowed, qkv, out, *pool_);
  }

  void AttendAll(Rows qkv, Rows out) override { tower_.Run(qkv, out, *pool_); }

  void Activate(Activation activation, Rows in, Rows out) override {
    pool_->ForRows(out.rows, in.cols, [&](int row) {
      ActivateRow(activation, RowOf(in, row), out.cols, RowOf(out, row));
    });
  }

  void RunExperts(Rows in, const ExpertWeights& experts, Partials out) override {
    experts_.Run(in, MatricesOf(*experts.gate)[0], MatricesOf(*experts.gate_up),
                 MatricesOf(*experts.down), out, *pool_);
  }

  int KeepLogitRows(Rows heads, Rows residual) override {
    int kept = 0;
    for (int32_t& row : plan_.logit_rows) {
      for (const Rows rows : {heads, residual}) {
        std::memmove(RowOf(rows, kept), RowOf(rows, row), rows.cols * sizeof(float));
      }
      row = kept++;
    }
    return kept;
  }

  void ComputeLogits(Rows in, const Weights& head, float* out) override {
    const int rows = static_cast<int>(plan_.logit_rows.size());
    for (int64_t i = 0; i < rows; ++i) {
      std::copy_n(RowOf(in, plan_.logit_rows[i]), in.cols, logit_inputs_ + i * in.cols);
    }
    Multiply(logit_inputs_, rows, MatricesOf(head)[0], out, 0, *pool_);
  }

  void Sample(const SamplePlan& plan, const Logits& logits) override {
    std::vector<SampleResult>& results = finished_.emplace_back().samples;
    results.resize(plan.samples.size());
    pool_->Run(static_cast<int>(results.size()), [&](int i, int thread) {
      results[i] = samplers_[thread].Sample(plan.samples[i], plan, logits, drawn_);
    });
    if (results.empty()) return;
    drawn_.clear();
    // A failed draw may already be the input of a plan, whose result will be thrown away.
    for (const SampleResult& result : results) drawn_.push_back(std::max(result.token, 0));
  }

  absl::StatusOr<StepResult> FinishStep() override {
    StepResult result = std::move(finished_.front());
    finished_.pop_front();
    return result;
  }

 private:
  void Embed(const PackedMatrix& table, const std::vector<int32_t>& indices, int first, Rows out) {
    pool_->ForRows(out.rows, out.cols, [&](int row) {
      const int index = indices[row] - first;
      if (index >= 0 && index < table.rows) {
        UnpackRow(table, index, RowOf(out, row));
      } else {
        std::fill_n(RowOf(out, row), out.cols, 0.0F);
      }
    });
  }

  std::shared_ptr<ThreadPool> pool_;
  Arena dense_{Arena::Pages::kHuge};
  Arena sparse_{Arena::Pages::kSmall};
  Workload workload_;
  std::deque<PackedWeights> weights_;
  KvCache kv_;
  HostKv host_;
  ExpertRunner experts_;
  TowerAttention tower_;
  std::vector<char> rounded_inputs_;
  std::vector<Sampler> samplers_;  // By thread.
  float* logit_inputs_ = nullptr;

  ForwardPlan plan_;
  std::vector<int32_t> drawn_;  // By the last step that had samples.
  std::deque<StepResult> finished_;
};

}  // namespace

std::unique_ptr<Backend> MakeBackend(std::shared_ptr<ThreadPool> pool) {
  return std::make_unique<CpuBackend>(std::move(pool));
}

// A lower bit is a later target.
void DisableAvx512() { hwy::DisableTargets(HWY_AVX2 - 1); }

}  // namespace pando::cpu
