#include "kernels/cpu/int8_matrix.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <random>
#include <vector>

#include "gtest/gtest.h"
#include "hwy/targets.h"
#include "kernels/cpu/matmul.h"

namespace pando::cpu {
namespace {

// No multiple of any vector. A leaf has three blocks, and the last leaf a short one.
constexpr int kOutputs = 101;
constexpr int kLeaf = 400;
constexpr int kInputs = 2 * kLeaf + 37;

// A lower bit is a later target.
void UseTargetsUpTo(int64_t latest) {
  hwy::SetSupportedTargetsForTest(0);
  hwy::SetSupportedTargetsForTest(hwy::SupportedTargets() & ~(latest - 1));
}

class Int8Test : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override {
    if ((hwy::SupportedTargets() & GetParam()) == 0) {
      GTEST_SKIP() << "this processor has no " << hwy::TargetName(GetParam());
    }
    UseTargetsUpTo(GetParam());
  }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  std::vector<float> Random(int64_t rows) {
    std::vector<float> values(rows * kInputs);
    std::normal_distribution<float> normal;
    for (float& value : values) value = normal(random_);
    return values;
  }

  // Of the inputs from `first` on.
  Int8Matrix Pack(const std::vector<float>& weights, int first = 0) {
    const int64_t cols = kInputs - first;
    const auto read = [&](int first_row, int count, void* out) {
      for (int64_t row = 0; row < count; ++row) {
        std::copy_n(&weights[(first_row + row) * kInputs + first], cols,
                    static_cast<float*>(out) + row * cols);
      }
      return absl::OkStatus();
    };
    return Quantize({kOutputs, kInputs - first, DType::kF32, kLeaf, true, read}, arena_, pool_)
        .value();
  }

  std::vector<float> Times(const float* in, int rows, const Int8Matrix& matrix, int leaves = 1) {
    const int64_t size = int64_t{rows} * kOutputs;
    std::vector<float> out(size * leaves);
    std::vector<char> scratch(matrix.input_bytes() * rows);
    Multiply(in, rows, matrix, out.data(), leaves > 1 ? size : 0, scratch.data(), pool_);
    return out;
  }

  Arena arena_{Arena::Pages::kSmall};
  ThreadPool pool_{2};
  std::mt19937 random_{7};  // NOLINT(bugprone-random-generator-seed): tests must repeat.
};

TEST_P(Int8Test, RoundsWeightsToHalfAStepAndMultipliesByThem) {
  const std::vector<float> weights = Random(kOutputs);
  const std::vector<float> in = Random(1);
  const Int8Matrix matrix = Pack(weights);
  const std::vector<float> out = Times(in.data(), 1, matrix);
  const float half_step = std::ranges::max(weights, {}, [](float w) { return std::abs(w); }) / 254;
  std::vector<float> rounded(kInputs);
  for (int row = 0; row < kOutputs; ++row) {
    UnpackRow(matrix, row, rounded.data());
    double sum = 0;
    for (int col = 0; col < kInputs; ++col) {
      ASSERT_NEAR(rounded[col], weights[row * kInputs + col], std::abs(half_step) * 1.001);
      sum += 1.0 * rounded[col] * in[col];
    }
    EXPECT_NEAR(out[row], sum, 0.005);
  }
}

TEST_P(Int8Test, RowHasTheSameBitsInAnyBatch) {
  constexpr int kRows = 239;
  std::vector<float> weights = Random(kOutputs);
  std::vector<float> in = Random(kRows);
  // The largest sums that a block can have, of either sign, and a row of zeros.
  std::fill_n(weights.begin(), kInputs, 1.0F);
  std::fill_n(weights.begin() + kInputs, kInputs, -1.0F);
  std::fill_n(in.begin(), kInputs, 1.0F);
  std::fill_n(in.begin() + kInputs, kInputs, 0.0F);
  const Int8Matrix matrix = Pack(weights);
  std::vector<float> alone;
  for (int64_t row = 0; row < kRows; ++row) {
    std::ranges::copy(Times(&in[row * kInputs], 1, matrix), std::back_inserter(alone));
  }
  EXPECT_NEAR(alone[0], kInputs, 0.001);
  EXPECT_NEAR(alone[1], -kInputs, 0.001);
  for (const int64_t rows : {2, 3, 5, 6, 7, 8, 16, 17, 18, 143, kRows}) {
    EXPECT_EQ(Times(in.data(), static_cast<int>(rows), matrix),
              std::vector(alone.begin(), alone.begin() + rows * kOutputs))
        << rows;
  }
}

TEST_P(Int8Test, HasTheSameBitsOnAnotherTarget) {
  const std::vector<float> weights = Random(kOutputs);
  const std::vector<float> in = Random(19);
  const std::vector<float> out = Times(in.data(), 19, Pack(weights));
  UseTargetsUpTo(GetParam() == HWY_SSE2 ? HWY_AVX2 : HWY_SSE2);
  EXPECT_EQ(out, Times(in.data(), 19, Pack(weights)));
}

TEST_P(Int8Test, RanksLeavesAddUpToTheSameBits) {
  const std::vector<float> weights = Random(kOutputs);
  const std::vector<float> in = Random(1);
  std::vector<float> leaves = Times(in.data(), 1, Pack(weights), 3);
  const std::vector<float> of_second_rank = Times(&in[kLeaf], 1, Pack(weights, kLeaf), 2);
  std::ranges::copy(of_second_rank, leaves.begin() + kOutputs);
  std::vector<float> sum(kOutputs);
  SumLeaves(leaves.data(), 3, kOutputs, {sum.data(), 1, kOutputs}, pool_);
  EXPECT_EQ(sum, Times(in.data(), 1, Pack(weights)));
}

TEST_P(Int8Test, InputThatIsNotFiniteSpoilsItsRowAlone) {
  std::vector<float> in = Random(6);
  in[500] = INFINITY;
  in[kInputs + 3] = NAN;
  const std::vector<float> out = Times(in.data(), 6, Pack(Random(kOutputs)));
  for (int i = 0; i < 6 * kOutputs; ++i) ASSERT_EQ(std::isfinite(out[i]), i >= 2 * kOutputs) << i;
}

INSTANTIATE_TEST_SUITE_P(Cpu, Int8Test, testing::Values(HWY_SSE2, HWY_AVX2, HWY_AVX3, HWY_AVX3_DL),
                         [](const auto& target) { return hwy::TargetName(target.param); });

}  // namespace
}  // namespace pando::cpu
