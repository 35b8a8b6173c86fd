// Attention for sequences whose slot tables start alike.

#include <algorithm>
#include <numeric>

#include "kernels/testing/backend_suite.h"
#include "kernels/testing/reference.h"

namespace pando {
namespace {

constexpr int kPool = 1152;

using Table = std::vector<int32_t>;

// A trunk with two branches, in scattered slots. No length is a multiple of a tile.
std::vector<Table> Tree(std::mt19937& random) {
  Table free(kPool);
  std::iota(free.begin(), free.end(), 0);
  std::ranges::shuffle(free, random);
  const auto grow = [&](Table table, int count) {
    table.insert(table.end(), free.end() - count, free.end());
    free.resize(free.size() - count);
    return table;
  };
  const Table trunk = grow({}, 531);
  const Table stems[] = {grow(trunk, 150), grow(trunk, 70), grow(trunk, 1)};
  std::vector<Table> tables = {grow(trunk, 45), grow({}, 9)};
  for (int i = 0; i < 36; ++i) tables.push_back(grow(stems[i % 5 / 2], 4 + i % 7));
  tables.push_back(grow({trunk.begin(), trunk.begin() + 64}, 5));
  tables.emplace_back(stems[0].begin(), stems[0].end() - 20);  // Wholly a prefix of others.
  return tables;
}

// The first sequences advance by `rows`, and the rest by one.
ForwardPlan Advance(const std::vector<Table>& tables, std::vector<int> rows, bool all_logits) {
  rows.resize(tables.size(), 1);
  ForwardPlan plan;
  for (int i = 0; i < tables.size(); ++i) {
    for (int left = rows[i]; left > 0; --left) {
      if (all_logits || left == 1) plan.logit_rows.push_back(plan.rows());
      plan.tokens.push_back(0);
      plan.positions.push_back(static_cast<int>(tables[i].size()) - left);
    }
    plan.slot_tables.insert(plan.slot_tables.end(), tables[i].begin(), tables[i].end());
    plan.table_starts.push_back(static_cast<int>(plan.slot_tables.size()));
    plan.row_starts.push_back(plan.rows());
  }
  return plan;
}

// For each row, what it sees: the rows of `pool` that its table names, up to its own.
std::vector<std::vector<const float*>> SeenBy(const ForwardPlan& plan, const HostMatrix& pool) {
  std::vector<std::vector<const float*>> seen(plan.rows());
  for (int i = 0; i < plan.sequences(); ++i) {
    for (int row = plan.row_starts[i]; row < plan.row_starts[i + 1]; ++row) {
      const int end = plan.table_starts[i + 1] - (plan.row_starts[i + 1] - 1 - row);
      for (int at = plan.table_starts[i]; at < end; ++at) {
        seen[row].push_back(pool[plan.slot_tables[at]]);
      }
    }
  }
  return seen;
}

TEST_P(BackendSuite, SequencesThatStartAlikeAttendAsIfAlone) {
  Workload w = workload();
  w.rope_frequencies.clear();
  w.rope_scale = 1;
  w.max_context = 704;
  w.window = 620;  // It holds the shorter branch, and starts inside the trunk for the longer.
  const HostMatrix pool = Random(kPool, (w.query_heads + 2 * w.kv_heads) * w.head_dim, 2);
  const std::vector<Table> tables = Tree(random_);
  const ForwardPlan plans[] = {Advance(tables, {}, true),
                               Advance(tables, {8, 2, 3, 4, 2, 1, 7}, true),
                               Advance(tables, {40, 9, 2}, false)};

  const auto attend = [&](bool shared) {
    w.shared_prefix_attention = shared;
    Reopen(w);
    const Rows qkv = Blank(0, pool.cols);
    const Rows out = Blank(0, w.query_heads * w.head_dim);
    EXPECT_EQ(backend_->AllocateKv(kPool), absl::OkStatus());
    const auto store = [&](const ForwardPlan& plan) {
      const auto seen = SeenBy(plan, pool);
      HostMatrix in(plan.rows(), pool.cols);
      for (int row = 0; row < in.rows; ++row) std::copy_n(seen[row].back(), in.cols, in[row]);
      Overwrite(qkv, in);
      Begin(plan);
      backend_->RotateAndStore(0, {}, {}, Padded(qkv));
    };
    for (int first = 0; first < kPool; first += w.max_rows) {
      ForwardPlan plan = PlanOf(std::min(w.max_rows, kPool - first));
      for (int32_t& slot : plan.slot_tables) slot += first;
      store(plan);
      End();
    }
    std::vector<HostMatrix> results;
    for (const ForwardPlan& plan : plans) {
      for (const bool windowed : {false, true}) {
        store(plan);
        backend_->Attend(0, windowed, Padded(qkv), Padded(out));
        End();
        results.push_back(Get({out.data, plan.rows(), out.cols}));
      }
    }
    return results;
  };

  const std::vector<HostMatrix> got = attend(true);
  for (int i = 0; i < got.size(); ++i) {
    SCOPED_TRACE(testing::Message() << "step " << i / 2 << ", windowed " << i % 2);
    const auto seen = SeenBy(plans[i / 2], pool);
    HostMatrix expected(got[i].rows, got[i].cols);
    for (int row = 0; row < expected.rows; ++row) {
      const size_t count = std::min<size_t>(seen[row].size(), i % 2 == 1 ? w.window : kPool);
      AttendPlainly(w, seen[row].back(), std::span(seen[row]).last(count), expected[row]);
    }
    ExpectClose(got[i], expected);
  }
  // A backend that computes in f32 is the CPU's, whose bits depend on nothing but the sequence.
  if (backend_->activation_dtype() != DType::kF32) return;
  const std::vector<HostMatrix> alone = attend(false);
  for (int i = 0; i < got.size(); ++i) EXPECT_TRUE(got[i].values == alone[i].values) << i;
}

}  // namespace
}  // namespace pando
