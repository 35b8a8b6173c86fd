#include "kernels/cpu/attention_plan.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "hwy/base.h"

namespace pando::cpu {
namespace {

// Unpacking a key costs about as much as this many queries do on it.
constexpr int kQueriesPerUnpack = 6;
// A bundle with no more queries than this is shared by its keys, and a larger one by its rows.
constexpr int kFewQueries = 24;

// How many slots the runs have in common before their own rows, in whole tiles.
int SharedSlots(const AttentionRun& a, const AttentionRun& b) {
  const int most = std::min(a.first_index, b.first_index) - kTileKeys;
  int shared = 0;
  while (shared <= most &&
         std::equal(a.slots + shared, a.slots + shared + kTileKeys, b.slots + shared)) {
    shared += kTileKeys;
  }
  return shared;
}

}  // namespace

void AttentionPlan::Make(const ForwardPlan& plan, const Workload& workload, int threads) {
  const int group = workload.query_heads / workload.kv_heads;
  // So many bundles, each for every KV head, keep all threads equally busy.
  const int even = threads / std::gcd(threads, workload.kv_heads);
  const int queries =
      std::clamp(hwy::DivCeil(plan.rows(), even) * group, kFewQueries, kQueriesPerTask);
  const int most_tokens = std::max(1, queries / group);
  ListRuns(plan, most_tokens, workload.shared_prefix_attention);
  ListBundles(most_tokens, group);
  ListTasks(workload, threads);
}

void AttentionPlan::ListRuns(const ForwardPlan& plan, int most_tokens, bool share) {
  runs_.clear();
  for (int sequence = 0; sequence < plan.sequences(); ++sequence) {
    const int32_t* slots = plan.slot_tables.data() + plan.table_starts[sequence];
    const int length = plan.table_starts[sequence + 1] - plan.table_starts[sequence];
    const int end = plan.row_starts[sequence + 1];
    for (int row = plan.row_starts[sequence]; row < end; row += most_tokens) {
      const int tokens = std::min(most_tokens, end - row);
      const int index = length - (end - row);
      runs_.push_back({row, tokens, slots, index + tokens, index});
    }
  }
  if (!share) return;
  // Any dictionary order puts tables that start alike side by side. Full runs share with none.
  const auto full = std::ranges::partition(
      runs_, [&](const AttentionRun& run) { return run.tokens < most_tokens; });
  const std::span<AttentionRun> open(runs_.begin(), full.begin());
  std::ranges::sort(open, [](const AttentionRun& a, const AttentionRun& b) {
    const int order = std::memcmp(a.slots, b.slots, std::min(a.keys, b.keys) * sizeof(int32_t));
    return order != 0 ? order < 0 : a.keys < b.keys;
  });
  for (size_t i = 1; i < open.size(); ++i) open[i].shared = SharedSlots(open[i - 1], open[i]);
}

void AttentionPlan::ListBundles(int most_tokens, int group) {
  bundles_.clear();
  for (const AttentionRun& run : runs_) {
    const bool joins = run.shared > 0 && bundles_.back().tokens + run.tokens <= most_tokens;
    if (!joins) bundles_.push_back({.runs = {&run, size_t{0}}});
    Bundle& bundle = bundles_.back();
    bundle.runs = {bundle.runs.data(), &run + 1};
    bundle.tokens += run.tokens;
    bundle.cost += int64_t{run.keys} * run.tokens * group +
                   int64_t{run.keys - (joins ? run.shared : 0)} * kQueriesPerUnpack;
  }
}

void AttentionPlan::ListTasks(const Workload& workload, int threads) {
  const int heads = workload.kv_heads;
  const int group = workload.query_heads / heads;
  int64_t cost = 0;
  for (const Bundle& bundle : bundles_) cost += bundle.cost * heads;
  const bool even = bundles_.size() == 1 && heads % threads == 0;

  int64_t floats = 0;
  for (Bundle& bundle : bundles_) {
    const int queries = bundle.tokens * group;
    if (even || queries > kFewQueries || bundle.cost * 4 * threads < cost) continue;
    const int keys = std::ranges::max(bundle.runs, {}, &AttentionRun::keys).keys;
    const int tiles = hwy::DivCeil(keys, kTileKeys);
    const int parts = std::min(threads, tiles / 2);
    bundle.floats = tiles * TileResultSize(queries, workload.head_dim);
    if (parts < 2 || floats + bundle.floats * heads > kTileFloats) continue;
    bundle.parts = parts;
    bundle.first_float = floats;
    floats += bundle.floats * heads;
  }

  std::ranges::sort(bundles_, std::greater(), [](const Bundle& b) { return b.cost / b.parts; });
  tasks_.clear();
  merges_.clear();
  for (int head = 0; head < heads; ++head) {
    for (const Bundle& bundle : bundles_) {
      for (int part = 0; part < bundle.parts; ++part) tasks_.push_back({&bundle, head, part});
      if (bundle.parts > 1) merges_.push_back({&bundle, head, 0});
    }
  }
}

}  // namespace pando::cpu
