// The operations of a layer.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "kernels/testing/backend_suite.h"
#include "kernels/testing/reference.h"

namespace pando {
namespace {

HostMatrix GatedSilu(const HostMatrix& in) {
  HostMatrix out(in.rows, in.cols / 2);
  for (int row = 0; row < in.rows; ++row) {
    for (int i = 0; i < out.cols; ++i) {
      out[row][i] = in[row][i] / (1 + std::exp(-in[row][i])) * in[row][out.cols + i];
    }
  }
  return out;
}

TEST_P(BackendSuite, EmbedsItsOwnTokensAndZeroesTheRest) {
  const HostMatrix table = Random(48, workload().hidden);
  const Weights* packed = Pack({table});
  const Rows tokens = Put(Random(4, table.cols));
  const Rows positions = Blank(4, table.cols);
  Start();
  Begin(PlanOf({99, 100, 147, 148}));
  backend_->EmbedTokens(*packed, 100, {Padded(tokens)});
  backend_->EmbedPositions(*packed, Padded(positions));
  End();

  HostMatrix expected(4, table.cols);
  std::copy_n(table[0], table.cols, expected[1]);
  std::copy_n(table[47], table.cols, expected[2]);
  EXPECT_EQ(Get(tokens).values, expected.values);
  EXPECT_EQ(Get(positions).values, std::vector<float>(table[0], table[4]));
}

TEST_P(BackendSuite, AddsToTheResidualAndNormsIt) {
  const int cols = workload().hidden;
  const HostMatrix delta = Random(5, cols);
  HostMatrix sum = Random(5, cols, 2);
  const HostMatrix scale = Random(1, cols);
  const HostMatrix bias = Random(1, cols);
  const NormWeights rms = {.scale = PutFloats(scale.values), .epsilon = 0.25F};
  const NormWeights centered = {rms.scale, PutFloats(bias.values), 0.25F, true};
  const Rows x = Put(delta);
  const Rows residual = Put(sum);
  const Rows second = Blank(5, cols);
  Start();
  Begin(PlanOf(5));
  backend_->AddAndNorm(Padded(x), centered.bias, Padded(residual), rms, Padded(x));
  backend_->AddAndNorm({}, nullptr, Padded(residual), centered, Padded(second));
  End();

  for (int i = 0; i < 5 * cols; ++i) sum.values[i] += delta.values[i] + bias.values[i % cols];
  ExpectClose(Get(residual), sum);
  for (const auto& [out, shift] : {std::pair<Rows, const float*>(x, nullptr), {second, bias[0]}}) {
    HostMatrix expected = sum;
    for (int row = 0; row < 5; ++row) Norm(expected[row], cols, scale[0], shift, 0.25);
    ExpectClose(Get(out), expected);
  }
}

TEST_P(BackendSuite, MultipliesAnyNumberOfRows) {
  const HostMatrix weights = Random(72, workload().hidden);
  const HostMatrix in = Random(77, weights.cols);
  const HostMatrix bias = Random(1, weights.rows, 4);
  const Weights* whole = Pack({weights});
  const Weights* in_leaves = Pack({weights}, 32);
  const float* device_bias = PutFloats(bias.values);
  const Rows x = Put(in);
  Rows biased = Blank(0, weights.rows);
  Rows summed = Blank(0, weights.rows);
  Start();
  for (const int rows : {1, 2, 3, 4, 5, 6, 13, 77}) {
    SCOPED_TRACE(rows);
    Begin(PlanOf(rows));
    backend_->Matmul(Padded(x), *whole, device_bias, Padded(biased));
    backend_->MatmulPartials(Padded(x), *in_leaves, {Padded(summed)});
    End();
    HostMatrix part = in;
    part.rows = biased.rows = summed.rows = rows;
    ExpectClose(Get(biased), Times(part, weights, bias[0]));
    ExpectClose(Get(summed), Times(part, weights));
  }
}

TEST_P(BackendSuite, Activates) {
  HostMatrix in = Random(3, 2 * workload().mlp, 4);
  in[2][0] = -128;
  in[2][1] = 128;
  const Rows x = Put(in);
  const Rows silu = Blank(3, workload().mlp);
  const Rows gelu = Blank(3, in.cols);
  Start();
  Begin(PlanOf(3));
  backend_->Activate(Activation::kGatedSilu, Padded(x), Padded(silu));
  backend_->Activate(Activation::kGeluTanh, Padded(x), Padded(gelu));
  End();

  ExpectClose(Get(silu), GatedSilu(in));
  for (float& v : in.values) {
    v *=
        (1 + std::tanh(std::sqrt(2 / std::numbers::pi_v<float>) * (v + 0.044715F * v * v * v))) / 2;
  }
  ExpectClose(Get(gelu), in);
}

TEST_P(BackendSuite, SendsEachRowToItsLikeliestExperts) {
  const Workload& w = workload();
  const HostMatrix in = Random(21, w.hidden);
  // Each expert's score is one of the row's numbers, so that no rounding can change the choice.
  HostMatrix gate(w.experts, w.hidden);
  std::vector<HostMatrix> gate_up;
  std::vector<HostMatrix> down;
  for (int expert = 0; expert < w.experts; ++expert) {
    gate[expert][w.hidden - 1 - 7 * expert] = 2;
    gate_up.push_back(Random(2 * w.mlp, w.hidden, 0.25F));
    down.push_back(Random(w.hidden, w.mlp, 0.25F));
  }
  const int leaf_cols = (w.mlp + w.mlp_leaves - 1) / w.mlp_leaves;
  const ExpertWeights experts = {Pack({gate}), Pack(gate_up), Pack(down, leaf_cols)};
  const Rows x = Put(in);
  Rows lone = Blank(1, w.hidden);
  Start();
  Begin(PlanOf(1));  // Some experts get no row.
  backend_->RunExperts(Padded(x), experts, {Padded(lone)});
  End();
  Begin(PlanOf(in.rows));
  backend_->RunExperts(Padded(x), experts, {Padded(x)});
  End();

  const HostMatrix scores = Times(in, gate);
  std::vector<HostMatrix> outputs;
  outputs.reserve(w.experts);
  for (int e = 0; e < w.experts; ++e)
    outputs.push_back(Times(GatedSilu(Times(in, gate_up[e])), down[e]));
  HostMatrix expected(in.rows, w.hidden);
  for (int row = 0; row < in.rows; ++row) {
    std::vector<int> order(w.experts);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](int e) { return scores[row][e]; });
    order.resize(w.experts_per_token);
    float total = 0;
    for (const int e : order) total += std::exp(scores[row][e]);
    for (const int e : order) {
      const float weight = std::exp(scores[row][e]) / total;
      for (int i = 0; i < w.hidden; ++i) expected[row][i] += weight * outputs[e][row][i];
    }
  }
  ExpectClose(Get(x), expected);
  expected.values.resize(w.hidden);
  ExpectClose(Get(lone), expected);
}

TEST_P(BackendSuite, ComputesLogitsOfTheChosenRows) {
  const HostMatrix head = Random(208, workload().hidden);
  const HostMatrix in = Random(9, head.cols);
  const Weights* packed = Pack({head});
  const Rows x = Put(in);
  float* out = PutFloats(HostMatrix(workload().max_samples, head.rows).values);
  Start();
  ForwardPlan plan = PlanOf(9);
  plan.logit_rows = {2, 3, 8};
  Begin(plan);
  backend_->ComputeLogits(Padded(x), *packed, out);
  End();

  HostMatrix chosen(3, in.cols);
  for (int i = 0; i < 3; ++i) std::copy_n(in[plan.logit_rows[i]], in.cols, chosen[i]);
  ExpectClose(Get({out, 3, head.rows}, DType::kF32), Times(chosen, head));
}

// Norms and rotates a row's queries and keys in place.
void NormAndRotate(const Workload& w, const HostMatrix* norms, int position, float* row) {
  const int half = w.head_dim / 2;
  for (int head = 0; head < w.query_heads + w.kv_heads; ++head, row += w.head_dim) {
    if (norms != nullptr)
      Norm(row, w.head_dim, (*norms)[head < w.query_heads ? 0 : 1], nullptr, 0.5);
    for (int i = 0; i < w.rope_frequencies.size(); ++i) {
      const float angle = static_cast<float>(position) * w.rope_frequencies[i];
      const float x = row[i] * w.rope_scale;
      const float y = row[half + i] * w.rope_scale;
      row[i] = x * std::cos(angle) - y * std::sin(angle);
      row[half + i] = y * std::cos(angle) + x * std::sin(angle);
    }
  }
}

// Layer 0 is plain. Layer 1 has head norms and the window.
TEST_P(BackendSuite, AttendsOverScatteredSlotsInMixedBatches) {
  const Workload& w = workload();
  const std::vector<std::vector<int>> steps = {{70, 1, 5}, {1, 66, 1}, {1, 1, 1}, {61, 0, 2}};
  const HostMatrix norms = Random(2, w.head_dim, 2);
  const NormWeights query_norm = {PutFloats({norms[0], norms[1]}), nullptr, 0.5F};
  const NormWeights key_norm = {PutFloats({norms[1], norms[1] + w.head_dim}), nullptr, 0.5F};
  std::vector<HostMatrix> inputs;
  std::vector<Rows> qkv;
  for (int i = 0; i < 2 * steps.size(); ++i) {
    const int rows = std::accumulate(steps[i / 2].begin(), steps[i / 2].end(), 0);
    inputs.push_back(Random(rows, (w.query_heads + 2 * w.kv_heads) * w.head_dim, 2));
    qkv.push_back(Put(inputs.back()));
  }
  Rows out = Blank(0, w.query_heads * w.head_dim);
  Start();

  std::vector<int32_t> free_slots(kSlots);
  std::iota(free_slots.begin(), free_slots.end(), 0);
  std::ranges::shuffle(free_slots, random_);
  std::vector<int32_t> tables[3];
  std::vector<const float*> history[2][3];
  for (int step = 0; step < steps.size(); ++step) {
    ForwardPlan plan;
    std::vector<int> owners;
    for (int s = 0; s < 3; ++s) {
      if (steps[step][s] == 0) continue;
      for (int i = 0; i < steps[step][s]; ++i) {
        plan.tokens.push_back(0);
        plan.positions.push_back(static_cast<int>(tables[s].size()) + 3 * s);
        tables[s].push_back(free_slots.back());
        free_slots.pop_back();
        owners.push_back(s);
      }
      plan.slot_tables.insert(plan.slot_tables.end(), tables[s].begin(), tables[s].end());
      plan.table_starts.push_back(static_cast<int>(plan.slot_tables.size()));
      plan.row_starts.push_back(plan.rows());
      plan.logit_rows.push_back(plan.rows() - 1);
    }
    out.rows = plan.rows();
    for (const int layer : {0, 1}) {
      SCOPED_TRACE(testing::Message() << "step " << step << ", layer " << layer);
      const int input = 2 * step + layer;
      Begin(plan);
      backend_->RotateAndStore(layer, layer == 1 ? query_norm : NormWeights(),
                               layer == 1 ? key_norm : NormWeights(), Padded(qkv[input]));
      backend_->Attend(layer, layer == 1, Padded(qkv[input]), Padded(out));
      End();

      HostMatrix expected(out.rows, out.cols);
      for (int row = 0; row < out.rows; ++row) {
        std::vector<const float*>& seen = history[layer][owners[row]];
        NormAndRotate(w, layer == 1 ? &norms : nullptr, plan.positions[row], inputs[input][row]);
        seen.push_back(inputs[input][row]);
        const int oldest = layer == 1 ? std::max(0, static_cast<int>(seen.size()) - w.window) : 0;
        AttendPlainly(w, seen.back(), std::span(seen).subspan(oldest), expected[row]);
      }
      ExpectClose(Get(out), expected, w.kv_dtype);
    }
  }
}

}  // namespace
}  // namespace pando
