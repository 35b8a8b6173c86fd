#include "kernels/cuda/testing/small_model.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include "base/status_macros.h"
#include "gtest/gtest.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/testing/backend_suite.h"
#include "worker/executor/rank_executor.h"

namespace pando::cuda {
namespace {

constexpr int kSlots = 512;
constexpr int kHidden = 128;
constexpr int kVocabulary = 301;
constexpr int kTop = 4;

// Weights that both 16-bit types hold exactly, and large enough that attention picks out keys.
class LivelyCheckpoint final : public Checkpoint {
 public:
  absl::StatusOr<DType> Check(const Slice& slice) const override { return DType::kF32; }
  absl::StatusOr<uint64_t> Fingerprint() const override { return 0; }
  absl::Status Read(const Slice& slice, void* out) const override {
    RETURN_IF_ERROR(random_->Read(slice, out));
    for (float& x : std::span(static_cast<float*>(out),
                              int64_t{slice.row_range.count} * slice.col_range.count)) {
      if (x != 1) x = std::round(x * 2560) / 512;
    }
    return absl::OkStatus();
  }

 private:
  std::unique_ptr<Checkpoint> random_ = RandomCheckpoint(DType::kF32);
};

struct Sequence {
  int first_step, last_step, prompt;
  int cached = 0;  // So many of its first slots are the first sequence's.
  std::vector<int32_t> slots;
  int32_t pending = 0;
};

using Samples = std::vector<SampleResult>;

absl::StatusOr<Samples> Serve(const ModelConfig& config, RankOptions options, Backend& backend,
                              Collective& collective, const std::vector<StepPlan>& plans) {
  options.kv_dtype = backend.activation_dtype();
  options.max_rows = 96;
  options.max_samples = 64;
  ASSIGN_OR_RETURN(const auto executor,
                   RankExecutor::Load(config, LivelyCheckpoint(), options, backend, collective));
  RETURN_IF_ERROR(executor->AllocateKv(kSlots));
  Samples samples;
  for (size_t launched = 0, finished = 0; finished < plans.size(); ++finished) {
    while (launched < std::min(plans.size(), finished + options.plans_in_flight)) {
      StepPlan plan = plans[launched++];
      plan.sample.masks_follow = launched % 3 == 0;
      RETURN_IF_ERROR(executor->Launch(plan));
      if (plan.sample.masks_follow) RETURN_IF_ERROR(executor->SendMasks({}));
    }
    ASSIGN_OR_RETURN(const StepResult result, executor->Finish());
    samples.insert(samples.end(), result.samples.begin(), result.samples.end());
  }
  return samples;
}

// The same steps, with the tokens that were drawn written out, and scored.
void Follow(const Samples& drawn, std::vector<StepPlan>& plans) {
  size_t previous = 0;
  size_t next = 0;
  for (StepPlan& plan : plans) {
    for (int32_t& token : plan.forward.tokens) {
      if (token < 0) token = drawn[previous + PendingSampleIndex(token)].token;
    }
    previous = next;
    for (SampleRequest& request : plan.sample.samples) request.scored_token = drawn[next++].token;
  }
}

float Distance(const SampleResult& a, const SampleResult& b) {
  float distance = std::abs(a.logprob - b.logprob);
  for (int i = 0; i < kTop; ++i) {
    distance = std::max(distance, std::abs(a.top_logprobs[i] - b.top_logprobs[i]));
  }
  return distance;
}

}  // namespace

ModelConfig SmallLlama(int head_dim) {
  return {.layers = 2,
          .hidden = kHidden,
          .query_heads = 4,
          .kv_heads = 2,
          .head_dim = head_dim,
          .mlp = 256,
          .vocabulary = kVocabulary,
          .max_positions = 256,
          .norm_epsilon = 1e-5F,
          .windowed = {false, false},
          .rope_frequencies = SuiteWorkload(head_dim, DType::kF16).rope_frequencies};
}

ModelConfig SmallMixtral(int head_dim) {
  ModelConfig config = SmallLlama(head_dim);
  config.experts = 8;
  config.experts_per_token = 2;
  config.window = 50;
  config.windowed = {false, true};
  return config;
}

std::vector<StepPlan> MixedSteps() {
  constexpr int kChunk = 70;
  std::vector<Sequence> sequences = {{0, 13, 140},     {0, 9, 3},  {1, 13, 1},
                                     {3, 7, 130, 110}, {6, 11, 2}, {6, 10, 25}};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): tests must repeat.
  // Slot 0, which padding rows name, goes first and so is live throughout.
  std::vector<int32_t> free(kSlots);
  std::iota(free.rbegin(), free.rend(), 0);
  std::shuffle(free.begin(), free.end() - 1, random);

  std::vector<StepPlan> plans(14);
  for (int step = 0; step < plans.size(); ++step) {
    ForwardPlan& forward = plans[step].forward;
    std::vector<SampleRequest>& samples = plans[step].sample.samples;
    for (Sequence& sequence : sequences) {
      if (step < sequence.first_step || step > sequence.last_step) continue;
      std::vector<int32_t>& slots = sequence.slots;
      if (slots.empty())
        std::copy_n(sequences[0].slots.begin(), sequence.cached, back_inserter(slots));
      const int unread = sequence.prompt - static_cast<int>(slots.size());
      for (int row = 0; row < std::clamp(unread, 1, kChunk); ++row) {
        forward.tokens.push_back(unread > 0 ? static_cast<int32_t>(random() % kVocabulary)
                                            : sequence.pending);
        forward.positions.push_back(static_cast<int32_t>(slots.size()));
        slots.push_back(free.back());
        free.pop_back();
      }
      forward.slot_tables.insert(forward.slot_tables.end(), slots.begin(), slots.end());
      forward.row_starts.push_back(forward.rows());
      forward.table_starts.push_back(static_cast<int32_t>(forward.slot_tables.size()));
      if (unread > kChunk) continue;
      const auto index = static_cast<int>(samples.size());
      sequence.pending = PendingToken(index);
      forward.logit_rows.push_back(forward.rows() - 1);
      samples.push_back({.logit_row = index,
                         .top_logprobs = kTop,
                         .temperature = index % 2 == 0 ? 1.0F : 0.0F,
                         .uniform = static_cast<float>(random() % 1000) / 1000});
    }
  }
  return plans;
}

std::vector<StepPlan> ForkedSteps() {
  constexpr int kChunk = 80;
  constexpr int kPrefix = 3 * kChunk;
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed): tests must repeat.
  std::vector<StepPlan> plans;
  int32_t next_slot = 0;
  const auto advance = [&](std::vector<int32_t>& slots, int rows) {
    ForwardPlan& forward = plans.back().forward;
    for (int row = 0; row < rows; ++row) {
      if (slots.size() >= kPrefix) {
        const auto index = static_cast<int>(forward.logit_rows.size());
        plans.back().sample.samples.push_back({.logit_row = index, .top_logprobs = kTop});
        forward.logit_rows.push_back(forward.rows());
      }
      const bool given = slots.size() >= 70 && slots.size() < 100;
      if (given) forward.embedded_rows.push_back(forward.rows());
      forward.tokens.push_back(given ? 0 : static_cast<int32_t>(random() % kVocabulary));
      forward.positions.push_back(static_cast<int32_t>(slots.size()));
      slots.push_back(next_slot++ * 101 % kSlots);
    }
    while (forward.embeddings.size() < forward.embedded_rows.size() * kHidden) {
      forward.embeddings.push_back((static_cast<float>(random() % 65) - 32) / 128);
    }
    forward.slot_tables.insert(forward.slot_tables.end(), slots.begin(), slots.end());
    forward.row_starts.push_back(forward.rows());
    forward.table_starts.push_back(static_cast<int32_t>(forward.slot_tables.size()));
  };

  std::vector<int32_t> prefix;
  while (prefix.size() < kPrefix) {
    plans.emplace_back();
    advance(prefix, kChunk);
  }
  std::vector<std::vector<int32_t>> forks(48, prefix);
  // How many advance, and how many of them by a draft. The first three steps share a graph.
  for (const auto& [count, drafts] : {std::pair(48, 0), {41, 0}, {40, 2}, {42, 4}, {6, 6}}) {
    plans.emplace_back();
    for (int i = 0; i < count; ++i) advance(forks[i], i < drafts ? 2 + i : 1);
  }
  return plans;
}

void ExpectSameAsCpu(const ModelConfig& config, std::span<GpuRank> ranks,
                     std::vector<StepPlan> plans) {
  const auto count = static_cast<int>(ranks.size());
  std::vector<absl::StatusOr<Samples>> results(count);
  {
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (int rank = 0; rank < count; ++rank) {
      threads.emplace_back([&, rank] {
        results[rank] = Serve(config, {.rank = rank, .ranks = count, .plans_in_flight = 2},
                              *ranks[rank].backend, *ranks[rank].collective, plans);
      });
    }
  }
  for (const absl::StatusOr<Samples>& result : results) {
    ASSERT_EQ(result.status(), absl::OkStatus());
    ASSERT_TRUE(std::ranges::all_of(*result, [](const SampleResult& s) { return s.token >= 0; }));
    ASSERT_TRUE(
        std::ranges::equal(*result, *results[0], {}, &SampleResult::token, &SampleResult::token));
  }
  const Samples& got = *results[0];

  Follow(got, plans);
  SingleRank alone;
  const auto cpu = cpu::MakeBackend(std::make_shared<cpu::ThreadPool>(1));
  const absl::StatusOr<Samples> expected = Serve(config, {}, *cpu, alone, plans);
  ASSERT_EQ(expected.status(), absl::OkStatus());

  const float tolerance = ranks[0].backend->activation_dtype() == DType::kF16 ? 0.02F : 0.15F;
  size_t far = 0;
  std::string distances;
  for (size_t i = 0; i < got.size(); ++i) {
    const float distance = Distance(got[i], (*expected)[i]);
    if (!(distance <= tolerance)) ++far;
    distances += " " + std::to_string(distance);
  }
  // Rounding can turn a near tie between two experts the other way.
  EXPECT_LE(far, config.experts > 0 ? got.size() / 10 : 0) << "distances:" << distances;
}

}  // namespace pando::cuda
