#include "kernels/cuda/step_inputs.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <random>
#include <set>

#include "gtest/gtest.h"
#include "kernels/cuda/attention_plan.h"
#include "worker/executor/gpu_plan.h"
#include "worker/model/presets.h"

namespace pando::cuda {
namespace {

// Rank 0 of each preset at each size of group, with and without a window.
std::vector<Workload> RealWorkloads() {
  std::vector<Workload> workloads;
  for (const std::string& preset : PresetNames()) {
    const ModelConfig config = LoadModelConfig(preset).value();
    for (const int ranks : {1, 2, 4, 8}) {
      workloads.push_back(
          WorkloadOf(config, ShardOf(config, 0, ranks).value(), GpuRankDefaults(config, ranks, 0)));
      workloads.back().window = ranks == 2 ? 1000 : 0;
    }
  }
  return workloads;
}

constexpr int kSlots = 1000;

// The sequences of a family share all but the last quarter of the shorter one.
void AddSequence(ForwardPlan& plan, int rows, int length, int family = 0) {
  for (int row = 0; row < rows; ++row) {
    plan.logit_rows.push_back(plan.rows());
    plan.tokens.push_back(1);
  }
  plan.positions.resize(plan.rows());
  plan.slot_tables.resize(plan.slot_tables.size() + length - length / 4, family);
  plan.slot_tables.resize(plan.slot_tables.size() + length / 4, plan.sequences() + 4);
  plan.row_starts.push_back(plan.rows());
  plan.table_starts.push_back(static_cast<int32_t>(plan.slot_tables.size()));
}

ForwardPlan RandomPlan(const Workload& workload, int sequences, int most_rows,
                       std::mt19937& random) {
  // Small and large numbers alike.
  const auto up_to = [&](int most) {
    return 1 + static_cast<int>(random() % std::max(1, most >> random() % 10));
  };
  ForwardPlan plan;
  while (plan.sequences() < sequences && plan.rows() < workload.max_rows) {
    const int rows =
        std::min({up_to(most_rows), workload.max_rows - plan.rows(), workload.max_context});
    AddSequence(plan, rows, std::max(rows, up_to(workload.max_context)), up_to(3));
  }
  return plan;
}

int RowsOf(const AttentionPass& pass, int request) {
  return pass.requests.row_starts[request + 1] - pass.requests.row_starts[request];
}

// For each request, how many chunks of keys the pass has items for. They cover its pairs and its
// visible keys, and write partial rows that lie end to end from `partial_rows` on.
std::vector<int> ChunksOf(const Workload& workload, const AttentionPass& pass, int window,
                          int64_t& partial_rows) {
  EXPECT_LE(pass.items, MaxAttentionItems(workload));
  std::vector<int> items(pass.requests.count);
  std::vector<int> chunks(pass.requests.count);
  for (int item = 0; item < pass.items; ++item) {
    if (!pass.valid[item]) continue;
    ++items[pass.owners[item]];
    if (pass.query_tiles[item] == 0) ++chunks[pass.owners[item]];
  }
  for (int i = 0; i < pass.requests.count; ++i) {
    if (items[i] == 0) continue;
    int keys = pass.requests.key_counts[i];
    EXPECT_LE(pass.requests.key_starts[i] + keys, pass.requests.key_starts[pass.requests.count]);
    if (window > 0) keys = std::min(keys, window - 1 + pass.tile);
    EXPECT_EQ(chunks[i], (keys + *pass.chunk_size - 1) / *pass.chunk_size);
    EXPECT_EQ(items[i], chunks[i] * TilesFor(workload, RowsOf(pass, i), pass.tile));
    EXPECT_TRUE(chunks[i] == 1 || pass.split);
    if (!pass.split) continue;
    EXPECT_EQ(pass.out_starts[i], partial_rows);
    partial_rows += RowsOf(pass, i) * chunks[i];
  }
  EXPECT_LE(partial_rows * workload.query_heads, MaxPartialHeads(workload));
  return chunks;
}

// Each row is in one pass of its own keys. Its shared runs hold the slots that this leaves out, and
// its merge takes just the partial rows that were written for it.
void ExpectCovered(const Workload& workload, const StepInputs& step, int windowed) {
  const StepAttention& attention = step.attention[windowed];
  ASSERT_LE(attention.shared_row_count, MaxSharedRows(workload));
  std::vector<int> shared_keys(step.shape.rows);
  std::vector<int> shared_parts(step.shape.rows);
  std::vector<SplitRow> merges(step.shape.rows);
  int64_t partial_rows = 0;
  const AttentionPass& shared = attention.shared;
  std::vector<int> chunks = ChunksOf(workload, shared, 0, partial_rows);
  for (int i = 0; i < shared.requests.count; ++i) {
    for (int j = 0; j < RowsOf(shared, i); ++j) {
      const int row = attention.shared_rows[shared.requests.row_starts[i] + j];
      const int32_t* run = step.slot_tables + shared.requests.key_starts[i];
      ASSERT_TRUE(std::equal(run, run + shared.requests.key_counts[i],
                             step.slot_tables + step.table_begins[row] + shared_keys[row]));
      ASSERT_TRUE(windowed == 0 ||
                  step.table_ends[row] - step.table_begins[row] <= workload.window);
      ASSERT_LT(shared_parts[row], kSharedLevels);
      shared_keys[row] += shared.requests.key_counts[i];
      merges[row].parts[++shared_parts[row]] = {shared.out_starts[i] + j * chunks[i], chunks[i]};
    }
  }
  std::vector<int> passes(step.shape.rows);
  for (const AttentionPass& pass : {attention.short_tiles, attention.long_tiles}) {
    chunks = ChunksOf(workload, pass, windowed * workload.window, partial_rows);
    int merged = 0;
    for (int i = 0; i < pass.requests.count; ++i) {
      for (int j = 0; chunks[i] > 0 && j < RowsOf(pass, i); ++j) {
        const int row = pass.requests.row_starts[i] + j;
        ++passes[row];
        ASSERT_EQ(pass.requests.key_starts[i], step.table_begins[row] + shared_keys[row]);
        ASSERT_EQ(pass.requests.key_starts[i] + pass.requests.key_counts[i],
                  step.table_ends[row] + RowsOf(pass, i) - 1 - j);
        ASSERT_TRUE(shared_keys[row] == 0 || (pass.split && pass.tile == kShortTile));
        if (!pass.split) continue;
        merges[row].row = row;
        merges[row].parts[0] = {pass.out_starts[i] + j * chunks[i], chunks[i]};
        ASSERT_EQ(std::memcmp(&pass.split_rows[merged++], &merges[row], sizeof(SplitRow)), 0);
      }
    }
    ASSERT_EQ(merged, pass.split_row_count);
    partial_rows = 0;
  }
  ASSERT_EQ(std::ranges::count(passes, 1), step.shape.rows);
}

void ExpectSound(const Workload& workload, ForwardPlan plan) {
  if (plan.rows() > workload.max_samples) plan.logit_rows.resize(workload.max_samples);
  ASSERT_EQ(CheckPlan(workload, kSlots, plan), absl::OkStatus());
  std::vector<char> bytes;
  bytes.reserve(MaxStepBytes(workload));
  const StepInputs step = LayOutStep(workload, plan, Sharing::kWhereItPays, bytes.data(), bytes);
  ASSERT_LE(bytes.size(), MaxStepBytes(workload));
  ASSERT_LE(step.shape.logit_rows, workload.max_samples);
  for (int row = 0; row < step.shape.rows; ++row) {
    ASSERT_EQ(step.slots[row], row < plan.rows() ? step.slot_tables[step.table_ends[row] - 1] : -1);
  }
  ExpectCovered(workload, step, 0);
  if (workload.window > 0) ExpectCovered(workload, step, 1);
}

TEST(StepInputs, RandomStepsOfRealModelsAreCoveredWithinTheScratch) {
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed): tests must repeat.
  for (const Workload& workload : RealWorkloads()) {
    for (const int sequences : {1, 3, 40, 500}) {
      for (const int most_rows : {1, kFewRows, 300, 8192}) {
        ExpectSound(workload, RandomPlan(workload, sequences, most_rows, random));
      }
    }
  }
}

TEST(StepInputs, TheLargestStepsFit) {
  for (Workload workload : RealWorkloads()) {
    workload.max_context = 4096;
    for (const int rows : {1, 16, 20}) {
      ForwardPlan plan;
      while (plan.sequences() < std::min(workload.max_samples, workload.max_rows / rows)) {
        AddSequence(plan, rows, workload.max_context);
      }
      ExpectSound(workload, plan);
    }
  }
}

TEST(StepInputs, OneLongStreamIsSpreadOverTheGpu) {
  const Workload workload = RealWorkloads().back();
  for (const int rows : {1, 20}) {
    RequestList stream;
    stream.Add(rows, 0, 32768);
    const AttentionPlan plan = PlanAttention(workload, stream, {}, {});
    const PassPlan& pass = rows == 1 ? plan.short_tiles : plan.long_tiles;
    EXPECT_GE(pass.valid.size() * workload.kv_heads, 132);  // An H100's multiprocessors.
  }
}

TEST(SharedRuns, AreTakenAtTwoLevelsAndOnlyWhereTheyPay) {
  using Runs = std::vector<std::array<int, 3>>;  // Sequences, begin and end.
  Workload workload = {
      .layers = 1, .query_heads = 32, .kv_heads = 8, .head_dim = 128, .max_samples = 512};
  const auto runs_of = [&](const std::vector<std::pair<int, int>>& groups, int window = 0) {
    ForwardPlan plan;
    for (const auto& [count, length] : groups) {
      for (int i = 0; i < count; ++i) AddSequence(plan, 1, length / 3 * 4);
    }
    Runs runs;
    for (const SharedRun& run : FindSharedRuns(workload, plan, window, Sharing::kWhereItPays)) {
      runs.push_back({static_cast<int>(run.sequences.size()), run.begin, run.end});
    }
    return runs;
  };
  EXPECT_EQ(runs_of({{32, 3000}}), (Runs{{32, 0, 3000}}));
  EXPECT_EQ(runs_of({{24, 3000}, {8, 3300}}), (Runs{{32, 0, 3000}, {8, 3000, 3300}}));
  EXPECT_EQ(runs_of({{1, 150}, {1, 300}, {32, 3000}}), (Runs{{32, 0, 3000}}));
  EXPECT_EQ(runs_of({{8, 900}, {8, 3000}}, /*window=*/2000), (Runs{{8, 0, 900}}));
  EXPECT_EQ(runs_of({{2, 3000}}), Runs());
  EXPECT_EQ(runs_of({{4, 300}}), Runs());
  EXPECT_EQ(runs_of({{500, 30}}), Runs());
  workload.shared_prefix_attention = false;
  EXPECT_EQ(runs_of({{32, 3000}}), Runs());
}

// All that a graph keeps of a step.
std::vector<intptr_t> Baked(const StepInputs& step) {
  std::vector<intptr_t> baked = {step.shape.rows, step.shape.logit_rows};
  const auto add = [&](auto... pointers) {
    (baked.push_back(reinterpret_cast<intptr_t>(pointers)), ...);
  };
  add(step.tokens, step.positions, step.slots, step.table_begins, step.table_ends, step.logit_rows,
      step.slot_tables);
  for (const StepAttention& attention : step.attention) {
    baked.push_back(attention.shared_row_count);
    add(attention.shared_rows);
    for (const AttentionPass& pass :
         {attention.shared, attention.short_tiles, attention.long_tiles}) {
      baked.insert(baked.end(),
                   {pass.requests.count, pass.tile, pass.items, pass.split, pass.split_row_count});
      add(pass.requests.row_starts, pass.requests.key_starts, pass.requests.key_counts, pass.valid,
          pass.owners, pass.query_tiles, pass.key_chunks, pass.chunk_size, pass.out_starts,
          pass.split_rows);
    }
  }
  return baked;
}

TEST(StepInputs, StepsWithOneKeyDifferOnlyInTheBuffer) {
  std::mt19937 random(4);  // NOLINT(bugprone-random-generator-seed): tests must repeat.
  const char buffer = 0;
  std::vector<char> bytes;
  for (Workload workload : RealWorkloads()) {
    std::map<int64_t, std::vector<intptr_t>> graphs;
    for (const int bucket : {1, 4, 24, 512}) {
      for (const int most_rows : {1, 1, kFewRows}) {
        workload.max_rows = std::max(1, bucket - static_cast<int>(random() % 2));
        const ForwardPlan plan = RandomPlan(workload, bucket, most_rows, random);
        workload.max_rows = 8192;
        for (const Sharing sharing : {Sharing::kNever, Sharing::kWherePossible}) {
          const StepInputs step = LayOutStep(workload, plan, sharing, &buffer, bytes);
          ASSERT_GE(step.shape.replay_key, 0);
          EXPECT_EQ(step.shape.rows, bucket);
          EXPECT_EQ(graphs.emplace(step.shape.replay_key, Baked(step)).first->second, Baked(step));
        }
      }
    }
    EXPECT_GT(graphs.size(), 4);  // Some have a cascade.
  }
}

TEST(StepInputs, BucketsAreFewAndPadLittle) {
  const Workload workload = {.max_rows = 8192, .max_samples = 500};
  std::set<int> buckets;
  for (int rows = 1; rows <= workload.max_samples; ++rows) {
    const int bucket = BucketFor(workload, rows);
    EXPECT_GE(bucket, rows);
    EXPECT_LE(bucket, std::min(workload.max_samples, rows + std::max(7, rows / 4)));
    EXPECT_EQ(BucketFor(workload, bucket), bucket);
    buckets.insert(bucket);
  }
  EXPECT_LE(buckets.size(), 32);
}

}  // namespace
}  // namespace pando::cuda
