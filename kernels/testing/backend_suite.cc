#include "kernels/testing/backend_suite.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/log/check.h"

namespace pando {

Workload SuiteWorkload(int head_dim, DType kv_dtype) {
  Workload workload = {
      .layers = 2,
      .hidden = 136,
      .query_heads = 6,
      .kv_heads = 2,
      .head_dim = head_dim,
      .window = 37,
      .mlp = 80,
      .mlp_leaves = 3,
      .experts = 4,
      .experts_per_token = 2,
      .vocabulary = 1216,
      .rope_scale = 1.125F,
      .kv_dtype = kv_dtype,
      .tower = {.rows = 150, .heads = 3, .head_dim = std::min(head_dim, 72), .widest = 648},
      .max_rows = 128,
      .max_samples = 64,
      .max_context = 256};
  for (int i = 0; i < head_dim; i += 2) {
    workload.rope_frequencies.push_back(static_cast<float>(std::pow(1e4, -1.0 * i / head_dim)));
  }
  return workload;
}

void BackendSuite::SetUp() {
  absl::StatusOr<std::shared_ptr<Backend>> backend = GetParam().make();
  if (absl::IsFailedPrecondition(backend.status())) GTEST_SKIP() << backend.status().message();
  ASSERT_EQ(backend.status(), absl::OkStatus());
  backend_ = *backend;
  ASSERT_EQ(backend_->Prepare(workload()), absl::OkStatus());
  EXPECT_EQ(backend_->Fallbacks(), std::vector<std::string>());
}

void BackendSuite::Reopen(const Workload& workload) {
  backend_ = nullptr;
  backend_ = GetParam().make().value();
  CHECK_OK(backend_->Prepare(workload));
  EXPECT_EQ(backend_->Fallbacks(), std::vector<std::string>());
}

HostMatrix BackendSuite::Random(int rows, int cols, float scale) {
  HostMatrix matrix(rows, cols);
  for (float& x : matrix.values) x = (static_cast<float>(random_() % 257) - 128) / 128 * scale;
  return matrix;
}

const Weights* BackendSuite::Pack(const std::vector<HostMatrix>& matrices, int leaf_cols) {
  const DType dtype = GetParam().weights;
  std::vector<MatrixSource> sources;
  sources.reserve(matrices.size());
  for (const HostMatrix& m : matrices) {
    sources.push_back(
        {m.rows, m.cols, dtype, leaf_cols, false, [&](int first, int count, void* out) {
           Convert(DType::kF32, m[first], dtype, out, int64_t{count} * m.cols);
           return absl::OkStatus();
         }});
  }
  return backend_->Pack(sources).value();
}

float* BackendSuite::PutFloats(const std::vector<float>& values) {
  const int64_t bytes = std::ssize(values) * SizeOf(DType::kF32);
  void* memory = backend_->Allocate(bytes).value();
  CHECK_OK(backend_->Upload(values.data(), bytes, memory));
  return static_cast<float*>(memory);
}

Rows BackendSuite::Put(const HostMatrix& matrix) {
  const int64_t room = std::max(workload().max_rows, matrix.rows);
  const int64_t bytes = room * matrix.cols * SizeOf(backend_->activation_dtype());
  const Rows rows = {backend_->Allocate(bytes).value(), matrix.rows, matrix.cols};
  if (matrix.rows > 0) Overwrite(rows, matrix);
  return rows;
}

void BackendSuite::Overwrite(Rows rows, const HostMatrix& matrix) {
  const DType dtype = backend_->activation_dtype();
  std::vector<char> bytes(matrix.values.size() * SizeOf(dtype));
  Convert(DType::kF32, matrix.values.data(), dtype, bytes.data(), std::ssize(matrix.values));
  CHECK_OK(backend_->Upload(bytes.data(), std::ssize(bytes), rows.data));
}

void BackendSuite::Start() { CHECK_OK(backend_->AllocateKv(kSlots)); }

ForwardPlan BackendSuite::PlanOf(const std::vector<int32_t>& tokens) {
  const int rows = static_cast<int>(tokens.size());
  std::vector<int32_t> counting(rows);
  std::iota(counting.begin(), counting.end(), 0);
  return {tokens, counting, {0, rows}, {0, rows}, counting};
}

StepResult BackendSuite::End(const SamplePlan& plan, const Logits& logits) {
  backend_->Sample(plan, logits);
  return backend_->FinishStep().value();
}

HostMatrix BackendSuite::Get(Rows rows, DType dtype) {
  HostMatrix matrix(rows.rows, rows.cols);
  std::vector<char> bytes(matrix.values.size() * SizeOf(dtype));
  CHECK_OK(backend_->Download(rows.data, std::ssize(bytes), bytes.data()));
  Convert(dtype, bytes.data(), DType::kF32, matrix.values.data(), std::ssize(matrix.values));
  return matrix;
}

void BackendSuite::ExpectClose(const HostMatrix& got, const HostMatrix& expected, DType also) {
  const auto error_of = [](DType dtype) {
    return dtype == DType::kF32 ? 3e-5 : (dtype == DType::kF16 ? 3e-3 : 2e-2);
  };
  ASSERT_EQ(got.values.size(), expected.values.size());
  for (int row = 0; row < got.rows; ++row) {
    double largest = 0;
    for (int i = 0; i < got.cols; ++i)
      largest = std::max<double>(largest, std::abs(expected[row][i]));
    const double allowed =
        largest * std::max(error_of(backend_->activation_dtype()), error_of(also));
    for (int i = 0; i < got.cols; ++i) {
      ASSERT_NEAR(got[row][i], expected[row][i], allowed) << "row " << row << ", column " << i;
    }
  }
}

}  // namespace pando
