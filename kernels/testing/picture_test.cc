// A vision tower's operations, which run outside BeginStep, and the rows that it gives a step.

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "kernels/testing/backend_suite.h"
#include "kernels/testing/reference.h"

namespace pando {
namespace {

TEST_P(BackendSuite, AttendsToAllRowsOfATile) {
  const TowerWorkload& tower = workload().tower;
  const Workload heads = {
      .query_heads = tower.heads, .kv_heads = tower.heads, .head_dim = tower.head_dim};
  const int cols = tower.heads * tower.head_dim;
  const HostMatrix in = Random(tower.rows, 3 * cols, 2);
  Rows qkv = Put(in);
  Rows out = Blank(tower.rows, cols);
  Start();
  for (const int rows : {tower.rows, 1, 64, 17}) {
    SCOPED_TRACE(rows);
    qkv.rows = out.rows = rows;
    Overwrite(qkv, in);
    backend_->AttendAll(qkv, out);
    End();

    std::vector<const float*> seen(rows);
    for (int row = 0; row < rows; ++row) seen[row] = in[row];
    HostMatrix expected(rows, cols);
    for (int row = 0; row < rows; ++row) AttendPlainly(heads, in[row], seen, expected[row]);
    ExpectClose(Get(out), expected, workload().kv_dtype);
  }
}

TEST_P(BackendSuite, MultipliesAndNormsATileWithMoreRowsThanAStep) {
  constexpr int kPatch = 3 * 14 * 14;
  constexpr int kWidth = 52;
  const int rows = workload().tower.rows;
  const HostMatrix patches = Random(rows, kPatch);
  const HostMatrix first = Random(kWidth, kPatch, 0.125F);
  const HostMatrix second = Random(kWidth, kWidth, 0.25F);
  const HostMatrix vectors = Random(3, kWidth);
  const Weights* whole = Pack({first});
  const Weights* in_leaves = Pack({second}, 32);
  const auto put = [&](int i) { return PutFloats({vectors[i], vectors[i] + kWidth}); };
  const float* bias = put(0);
  const NormWeights norm = {put(1), put(2), 0.25F, true};
  const Rows in = Put(patches);
  const Rows residual = Blank(rows, kWidth);
  const Rows x = Blank(rows, kWidth);
  Start();
  backend_->Matmul(in, *whole, bias, residual);
  backend_->MatmulPartials(residual, *in_leaves, {x});
  backend_->AddAndNorm(x, bias, residual, norm, x);
  End();

  HostMatrix expected = Times(patches, first, vectors[0]);
  const HostMatrix delta = Times(expected, second, vectors[0]);
  for (int i = 0; i < rows * kWidth; ++i) expected.values[i] += delta.values[i];
  ExpectClose(Get(residual), expected);
  for (int row = 0; row < rows; ++row) Norm(expected[row], kWidth, vectors[1], vectors[2], 0.25);
  ExpectClose(Get(x), expected);
}

TEST_P(BackendSuite, ActivatesATileAndUploadsOnlyAfterwards) {
  const HostMatrix in = Random(workload().tower.rows, 52, 4);
  const HostMatrix next = Random(in.rows, in.cols, 128);
  const Rows x = Put(in);
  const Rows erf = Blank(in.rows, in.cols);
  const Rows quick = Blank(in.rows, in.cols);
  Start();
  for (const HostMatrix* input : {&in, &next}) {
    backend_->Activate(Activation::kGeluErf, x, erf);
    backend_->Activate(Activation::kQuickGelu, x, quick);
    Overwrite(x, next);
    End();

    HostMatrix expected = *input;
    for (float& v : expected.values) v *= (1 + std::erf(v / std::numbers::sqrt2_v<float>)) / 2;
    ExpectClose(Get(erf), expected);
    expected = *input;
    for (float& v : expected.values) v /= 1 + std::exp(-1.702F * v);
    ExpectClose(Get(quick), expected);
  }
}

// As an executor runs them: steps that have a replay key share a recording, and two are in flight.
TEST_P(BackendSuite, GivenRowsTakeThePlaceOfTokensOnTheFirstRankAlone) {
  const HostMatrix table = Random(48, workload().hidden);
  const Weights* packed = Pack({table});
  const std::vector<std::vector<int32_t>> steps = {
      {5}, {0}, {6}, {0}, {7, 0, 0, 8, 0, 9, 0, 0, 0}, {0, 0, 3}};
  const Rows first = Blank(0, table.cols);
  const Rows other = Blank(0, table.cols);
  const Rows normed = Blank(0, table.cols);
  const NormWeights norm = {PutFloats(std::vector<float>(table.cols, 1)), nullptr, 1};
  std::vector<Rows> kept;
  kept.reserve(2 * steps.size());
  for (int i = 0; i < 2 * steps.size(); ++i) {
    kept.push_back(Blank(static_cast<int>(steps[i / 2].size()), table.cols));
  }
  Start();

  std::map<int64_t, std::unique_ptr<Recording>> recordings;
  std::vector<HostMatrix> expected;
  for (int step = 0; step < steps.size(); ++step) {
    ForwardPlan plan = PlanOf(steps[step]);
    HostMatrix& rows = expected.emplace_back(Random(plan.rows(), table.cols));
    for (int row = 0; row < plan.rows(); ++row) {
      plan.logit_rows.push_back(row);
      if (plan.tokens[row] > 0) {
        std::copy_n(table[plan.tokens[row]], table.cols, rows[row]);
        continue;
      }
      plan.embedded_rows.push_back(row);
      plan.embeddings.insert(plan.embeddings.end(), rows[row], rows[row] + table.cols);
    }
    Begin(plan);
    const auto embed = [&] {
      backend_->EmbedTokens(*packed, 0, {Padded(first)});
      backend_->EmbedTokens(*packed, 48, {Padded(other)});
    };
    if (shape_.replay_key < 0) {
      embed();
    } else {
      std::unique_ptr<Recording>& recording = recordings[shape_.replay_key];
      if (recording == nullptr) recording = backend_->Record(embed).value();
      recording->Replay();
    }
    // Adding to zeros makes a copy.
    backend_->AddAndNorm(Padded(first), nullptr, Padded(kept[2 * step]), norm, Padded(normed));
    backend_->AddAndNorm(Padded(other), nullptr, Padded(kept[2 * step + 1]), norm, Padded(normed));
    backend_->Sample({}, {});
    if (step > 0) {
      ASSERT_EQ(backend_->FinishStep().status(), absl::OkStatus());
    }
  }
  ASSERT_EQ(backend_->FinishStep().status(), absl::OkStatus());
  for (int step = 0; step < steps.size(); ++step) {
    EXPECT_EQ(Get(kept[2 * step]).values, expected[step].values) << step;
    EXPECT_EQ(Get(kept[2 * step + 1]).values, std::vector<float>(expected[step].values.size()));
  }
}

}  // namespace
}  // namespace pando
