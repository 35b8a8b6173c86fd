#ifndef PANDO_KERNELS_TESTING_BACKEND_SUITE_H_
#define PANDO_KERNELS_TESTING_BACKEND_SUITE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <ostream>
#include <random>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "gtest/gtest.h"
#include "kernels/backend.h"

// The one suite of operation tests that every backend passes, against plain loops in doubles:
//
//   INSTANTIATE_TEST_SUITE_P(Mine, BackendSuite, testing::Values(BackendCase{...}),
//                            testing::PrintToStringParamName());

namespace pando {

struct BackendCase {
  std::string name;
  // FailedPrecondition skips the tests, with its message.
  std::function<absl::StatusOr<std::shared_ptr<Backend>>()> make;
  Workload workload;  // From SuiteWorkload, perhaps with other widths.
  DType weights = DType::kBF16;

  friend void PrintTo(const BackendCase& c, std::ostream* out) { *out << c.name; }
};

Workload SuiteWorkload(int head_dim, DType kv_dtype);

struct HostMatrix {
  HostMatrix(int rows, int cols) : rows(rows), cols(cols), values(int64_t{rows} * cols) {}
  float* operator[](int64_t row) { return &values[row * cols]; }
  const float* operator[](int64_t row) const { return &values[row * cols]; }

  int rows;
  int cols;
  std::vector<float> values;
};

// Set up, then Start, then run operations. Memory has room for Workload::max_rows at least.
class BackendSuite : public testing::TestWithParam<BackendCase> {
 protected:
  static constexpr int kSlots = 512;

  void SetUp() override;
  const Workload& workload() const { return GetParam().workload; }
  // Replaces the backend with a new one, prepared for `workload`.
  void Reopen(const Workload& workload);

  // Numbers that every type holds exactly, within ±`scale`, which is a power of two.
  HostMatrix Random(int rows, int cols, float scale = 1);
  const Weights* Pack(const std::vector<HostMatrix>& matrices, int leaf_cols = 0);
  float* PutFloats(const std::vector<float>& values);
  Rows Put(const HostMatrix& matrix);
  Rows Blank(int rows, int cols) { return Put(HostMatrix(rows, cols)); }
  void Overwrite(Rows rows, const HostMatrix& matrix);
  void Start();

  // A plan of one sequence with these tokens.
  static ForwardPlan PlanOf(const std::vector<int32_t>& tokens);
  static ForwardPlan PlanOf(int rows) { return PlanOf(std::vector<int32_t>(rows)); }
  // Begins a step. From then on Padded gives rows as its operations want them.
  void Begin(const ForwardPlan& plan) { shape_ = backend_->BeginStep(plan); }
  Rows Padded(Rows rows) const { return {rows.data, shape_.rows, rows.cols}; }
  StepResult End(const SamplePlan& plan = {}, const Logits& logits = {});

  HostMatrix Get(Rows rows, DType dtype);
  HostMatrix Get(Rows rows) { return Get(rows, backend_->activation_dtype()); }
  // Within what rounding to the activation type, and to `also`, explains.
  void ExpectClose(const HostMatrix& got, const HostMatrix& expected, DType also = DType::kF32);

  std::vector<char> host_kv_;
  std::shared_ptr<Backend> backend_;
  StepShape shape_;
  std::mt19937 random_{7};  // NOLINT(bugprone-random-generator-seed): tests must repeat.
};

}  // namespace pando

#endif  // PANDO_KERNELS_TESTING_BACKEND_SUITE_H_
