#include "kernels/cuda/self_check.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <initializer_list>
#include <random>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "kernels/cuda/attention_plan.h"
#include "kernels/cuda/memory.h"
#include "kernels/cuda/tile_attention.h"

namespace pando::cuda {
namespace {

// No multiples of a tile, so that the kernels' edges run too.
constexpr int kHidden = 72;
constexpr int kMlp = 40;
constexpr int kSlots = 307;  // A prime.

// Keeps a refusal from failing the stream, so that the check can go on.
class Probation final : public Libraries {
 public:
  explicit Probation(Libraries& libraries) : libraries_(libraries) {}
  absl::Status Gemm(const GemmCall& call, void* workspace) override {
    return Keep(libraries_.Gemm(call, workspace));
  }
  absl::Status Attend(const PagedAttentionCall& call) override {
    return Keep(libraries_.Attend(call));
  }
  absl::Status GroupedGemm(const GroupedGemmCall& call) override {
    return Keep(libraries_.GroupedGemm(call));
  }

  absl::Status fault;

 private:
  absl::Status Keep(const absl::Status& status) {
    fault.Update(status);
    return absl::OkStatus();
  }

  Libraries& libraries_;
};

Workload Shrink(Workload workload) {
  workload.hidden = kHidden;
  workload.mlp = kMlp;
  workload.window = workload.window > 0 ? 135 : 0;
  workload.vocabulary = 0;
  workload.tower.rows = kUnmaskedTile + 3;
  workload.tower.heads = std::min(workload.tower.heads, 2);
  workload.max_rows = std::max(80, 32 * workload.experts);
  workload.max_samples = 16;
  workload.max_context = kSlots;
  return workload;
}

// Each check leaves what was wrong in the probation, and any other error in the stream.
class Trial {
 public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): every start checks the same inputs.
  Trial(const Operations& real, Transfer& transfer)
      : stream_(real.stream),
        transfer_(transfer),
        arena_(stream_, Place::kDevice),
        probation_(real.libraries),
        workload_(Shrink(real.workload)),
        scratch_(workload_, [&](int64_t bytes) { return arena_.Require(bytes); }),
        operations_{stream_, probation_, real.dtype, workload_, scratch_, {}} {}

  absl::Status Run(bool FastPaths::* path, void (Trial::*check)()) {
    path_ = path;
    if (!stream_.failed()) (this->*check)();
    return std::exchange(probation_.fault, absl::OkStatus());
  }

  void CheckMatmul() {
    const Matrices weights = RandomWeights(136, kHidden, 1);
    for (const int rows : {1, 19}) {
      const Rows in = Random(rows, kHidden);
      for (const DType dtype : {operations_.dtype, DType::kF32}) {
        Compare(rows, weights.rows, dtype,
                [&](Rows out) { operations_.Multiply(in, weights, dtype, out.data); });
      }
    }
  }

  void CheckRowwise() {
    const Rows in = Random(3, 2 * kHidden);
    const Rows delta = Random(3, kHidden);
    const Rows scale = Random(1, kHidden, 1, DType::kF32);
    Compare(3, kHidden, operations_.dtype, [&](Rows out) {
      operations_.Activate(Activation::kGatedSilu, in, out);
      operations_.AddAndNorm(delta, nullptr, out,
                             {.scale = static_cast<float*>(scale.data), .epsilon = 1e-5F}, out);
    });

    constexpr int32_t kIndices[] = {2, 7, 0};
    auto* indices = static_cast<int32_t*>(arena_.Require(sizeof(kIndices)));
    stream_.Fail(transfer_.Upload(kIndices, sizeof(kIndices), indices));
    Compare(3, kHidden, operations_.dtype,
            [&](Rows out) { operations_.Gather({delta.data, 3, kHidden}, 0, indices, out); });
    if (workload_.experts > 0) CheckExpertsOn({3});
  }

  void CheckAttention() {
    const Rows cache = RandomCache();
    // Rows and keys of each sequence: a padded graph's step, keys in chunks, and keys whole.
    CheckAttentionStep(cache, {{1, 1}, {1, 300}, {3, 130}, {1, 40}});
    CheckAttentionStep(cache, {{1, 150}, {kFewRows + 1, 160}});
    CheckAttentionStep(cache, {{kFewRows, 20}, {kFewRows + 2, kFewRows + 2}});
  }

  // The pass over a shared run, with its keys in two chunks, and the merge.
  void CheckCascade() {
    constexpr Sequence kSharer = {.rows = 1, .keys = 280, .shared = 275};
    CheckAttentionStep(RandomCache(), {kSharer, {1, 9}, kSharer, {2, 290, 275}, kSharer});
  }

  void CheckTower() {
    const TowerWorkload& tower = workload_.tower;
    const std::vector<int32_t> indices = TileIndices(tower);
    stream_.Fail(transfer_.Upload(indices.data(), 4 * std::ssize(indices), scratch_.tile_indices));
    const int cols = tower.heads * tower.head_dim;
    const Rows qkv = Random(tower.rows, 3 * cols, 2.5F);
    Compare(tower.rows, cols, operations_.dtype,
            [&](Rows out) { operations_.AttendAll(qkv, out); });
  }

  // One row leaves some experts with none. The other count takes the kernel for many.
  void CheckExperts() {
    CheckExpertsOn({1, 25 * workload_.experts / workload_.experts_per_token + 1});
  }

 private:
  struct Sequence {
    int rows, keys;
    int shared = 0;  // So many of its first slots are the same for all.
  };

  Rows RandomCache() { return Random(kSlots, 2 * workload_.kv_heads * workload_.head_dim); }

  void CheckExpertsOn(std::initializer_list<int> row_counts) {
    const int experts = workload_.experts;
    const Matrices gate = RandomWeights(experts, kHidden, 1);
    const Matrices gate_up = RandomWeights(2 * kMlp, kHidden, experts);
    const Matrices down = RandomWeights(kHidden, kMlp, experts);
    for (const int rows : row_counts) {
      const Rows in = Random(rows, kHidden);
      Compare(rows, kHidden, operations_.dtype,
              [&](Rows out) { operations_.RunExperts(in, gate, gate_up, down, out); });
    }
  }

  void CheckAttentionStep(Rows cache, const std::vector<Sequence>& sequences) {
    ForwardPlan plan;
    for (const auto& [rows, keys, shared] : sequences) {
      plan.tokens.resize(plan.rows() + rows);
      for (int row = plan.row_starts.back(); row < plan.rows(); ++row) {
        plan.logit_rows.push_back(row);
      }
      plan.row_starts.push_back(plan.rows());
      for (int i = 0; i < keys; ++i) {
        plan.slot_tables.push_back(((i < shared ? 0 : plan.rows()) + 101 * i) % kSlots);
      }
      plan.table_starts.push_back(static_cast<int32_t>(plan.slot_tables.size()));
    }
    plan.positions.resize(plan.rows());
    std::vector<char> bytes;
    const StepInputs step =
        LayOutStep(workload_, plan, Sharing::kWherePossible, scratch_.step, bytes);
    stream_.Fail(transfer_.Upload(bytes.data(), std::ssize(bytes), scratch_.step));
    const int width = workload_.query_heads * workload_.head_dim;
    // Large queries make a few keys count, so that a wrong one shows.
    const Rows qkv = Random(step.shape.rows, width + cache.cols, 6);
    // The cascade's sequences are longer than the window, so under it they would share nothing.
    const bool has_window = workload_.window > 0 && path_ != &FastPaths::cascade;
    for (int windowed = 0; windowed <= (has_window ? 1 : 0); ++windowed) {
      Compare(step.shape.rows, width, operations_.dtype, [&](Rows out) {
        operations_.Attend(step,
                           operations_.AttentionOn(qkv.data, cache.data, windowed == 1, out.data));
      });
    }
  }

  Rows Random(int rows, int cols, float bound, DType dtype) {
    std::vector<float> values(static_cast<size_t>(rows) * cols);
    for (float& value : values) value = std::uniform_real_distribution(-bound, bound)(random_);
    std::vector<char> bytes(values.size() * SizeOf(dtype));
    Convert(DType::kF32, values.data(), dtype, bytes.data(), std::ssize(values));
    void* data = arena_.Require(std::ssize(bytes));
    stream_.Fail(transfer_.Upload(bytes.data(), std::ssize(bytes), data));
    return {data, rows, cols};
  }
  Rows Random(int rows, int cols, float bound = 1) {
    return Random(rows, cols, bound, operations_.dtype);
  }
  Matrices RandomWeights(int rows, int cols, int count) {
    return {Random(count * rows, cols, 0.3F).data, rows, cols};
  }

  std::vector<float> Result(bool fast, Rows shape, DType dtype,
                            const std::function<void(Rows)>& run) {
    // The output starts as noise, so that what a kernel leaves unwritten differs.
    const Rows out = Random(shape.rows, shape.cols, 1, dtype);
    operations_.fast = {};
    operations_.fast.*path_ = fast;
    operations_.fast.attention |= operations_.fast.cascade;
    run(out);
    std::vector<float> values(static_cast<size_t>(out.rows) * out.cols);
    std::vector<char> bytes(values.size() * SizeOf(dtype));
    stream_.Fail(transfer_.Download(out.data, std::ssize(bytes), bytes.data()));
    Convert(dtype, bytes.data(), DType::kF32, values.data(), std::ssize(values));
    return values;
  }

  void Compare(int rows, int cols, DType dtype, const std::function<void(Rows)>& run) {
    const std::vector<float> plain = Result(false, {nullptr, rows, cols}, dtype, run);
    const std::vector<float> fast = Result(true, {nullptr, rows, cols}, dtype, run);
    // A few roundings of the row's largest value.
    const float tolerance = operations_.dtype == DType::kBF16 ? 0.03F : 0.005F;
    for (size_t first = 0; first < plain.size(); first += cols) {
      float largest = 0;
      for (int col = 0; col < cols; ++col)
        largest = std::max(largest, std::abs(plain[first + col]));
      for (size_t at = first; at < first + cols; ++at) {
        if (std::abs(fast[at] - plain[at]) <= tolerance * largest) continue;
        probation_.fault.Update(absl::InternalError(
            absl::StrFormat("it gave %g for %g, in row %d of %d and column %d of %d", fast[at],
                            plain[at], at / cols, rows, at % cols, cols)));
        return;
      }
    }
  }

  Stream& stream_;
  Transfer& transfer_;
  Arena arena_;
  Probation probation_;
  const Workload workload_;
  const Scratch scratch_;
  Operations operations_;
  bool FastPaths::* path_ = nullptr;
  std::mt19937 random_;
};

struct Check {
  const char* name;
  bool FastPaths::* path;
  void (Trial::*run)();
};

constexpr Check kChecks[] = {
    {"matmul", &FastPaths::matmul, &Trial::CheckMatmul},
    {"attention", &FastPaths::attention, &Trial::CheckAttention},
    {"cascade", &FastPaths::cascade, &Trial::CheckCascade},
    {"tower", &FastPaths::tower, &Trial::CheckTower},
    {"experts", &FastPaths::experts, &Trial::CheckExperts},
    {"rowwise", &FastPaths::rowwise, &Trial::CheckRowwise},
};

}  // namespace

absl::StatusOr<std::vector<std::string>> CheckFastPaths(Operations& operations,
                                                        Transfer& transfer) {
  Trial trial(operations, transfer);
  std::vector<std::string> fallbacks;
  for (const Check& check : kChecks) {
    if (!(operations.fast.*check.path)) continue;
    const absl::Status fault = trial.Run(check.path, check.run);
    RETURN_IF_ERROR(operations.stream.status());
    if (fault.ok()) continue;
    Log(Severity::kWarning, "a fast GPU kernel failed its check, so a slower one takes its place",
        {{"operation", check.name}, {"cause", fault.message()}});
    operations.fast.*check.path = false;
    operations.fast.cascade &= operations.fast.attention;
    fallbacks.emplace_back(check.name);
  }
  return fallbacks;
}

}  // namespace pando::cuda
