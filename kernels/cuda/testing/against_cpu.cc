#include "kernels/cuda/testing/against_cpu.h"

#include <algorithm>
#include <random>

#include "base/status_macros.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/cuda/testing/small_model.h"

namespace pando::cuda {

std::vector<BackendCase> OperationCases(const std::function<absl::StatusOr<GpuRank>(DType)>& open) {
  std::vector<BackendCase> cases;
  const auto add = [&](const std::string& name, const Workload& workload, DType weights) {
    const auto make = [open,
                       dtype = workload.kv_dtype]() -> absl::StatusOr<std::shared_ptr<Backend>> {
      ASSIGN_OR_RETURN(GpuRank rank, open(dtype));
      const auto owner = std::make_shared<GpuRank>(std::move(rank));
      return std::shared_ptr<Backend>(owner, owner->backend.get());
    };
    cases.push_back({name, make, workload, weights});
  };
  for (const DType dtype : {DType::kBF16, DType::kF16}) {
    for (const int head_dim : {64, 128}) {
      add(std::string(NameOf(dtype)) + "_" + std::to_string(head_dim),
          SuiteWorkload(head_dim, dtype), dtype);
    }
  }
  Workload odd = SuiteWorkload(20, DType::kBF16);
  odd.hidden = 132;
  add("plain", odd, DType::kF32);
  return cases;
}

void AgainstCpu::SetUp() {
  absl::StatusOr<GpuRank> gpu = GetParam().open(GetParam().dtype);
  if (absl::IsFailedPrecondition(gpu.status())) GTEST_SKIP() << gpu.status().message();
  ASSERT_EQ(gpu.status(), absl::OkStatus());
  gpu_ = *std::move(gpu);
}

namespace {

TEST_P(AgainstCpu, Llama) {
  ExpectSameAsCpu(SmallLlama(128), {&gpu_, 1});
  EXPECT_EQ(gpu_.backend->Fallbacks(), std::vector<std::string>());
}

TEST_P(AgainstCpu, ForksAndDraftsBehindAPicture) {
  ExpectSameAsCpu(SmallLlama(128), {&gpu_, 1}, ForkedSteps());
}

TEST_P(AgainstCpu, Mixtral) {
  ExpectSameAsCpu(SmallMixtral(64), {&gpu_, 1});
  EXPECT_EQ(gpu_.backend->Fallbacks(), std::vector<std::string>());
}

TEST_P(AgainstCpu, BiasesHeadNormsAndHeadsWithNoFastKernel) {
  ModelConfig config = SmallLlama(24);
  config.qkv_bias = config.output_bias = config.head_norms = config.tied_embeddings = true;
  ExpectSameAsCpu(config, {&gpu_, 1});
  EXPECT_TRUE(gpu_.backend->Describe().ends_with(", plain attention)"));
}

// Every setting in turn, on two rows of logits.
SamplePlan MixedSamples(int count, int tokens, std::mt19937& random) {
  const auto pick = [&]<typename T>(std::initializer_list<T> values) {
    return values.begin()[random() % values.size()];
  };
  SamplePlan plan;
  plan.masks.resize((tokens + 31) / 32);
  std::ranges::generate(plan.masks, std::ref(random));
  for (int i = 0; i < 3000; ++i) plan.history.push_back(static_cast<int32_t>(random() % tokens));
  plan.biases = {{0, 9}, {tokens - 1, 14}, {tokens / 2, -100}};
  for (int i = 0; i < count; ++i) {
    plan.samples.push_back({.logit_row = i % 2,
                            .top_logprobs = pick({-1, -1, 0, 3}),
                            .temperature = pick({0.0F, 1e-9F, 0.7F, 1.0F, 1.0F, 1.3F}),
                            .top_k = pick({0, 0, 1, 7, 50, tokens + 5}),
                            .top_p = pick({1.0F, 1.0F, 0.0F, 0.6F, 0.9F}),
                            .min_p = pick({0.0F, 0.0F, 0.05F}),
                            .uniform = static_cast<float>(random() % 4096) / 4096,
                            .repetition_penalty = 1.25F,
                            .presence_penalty = 0.5F,
                            .frequency_penalty = 0.25F,
                            .output_begin = i % 3 == 0 ? 1000 : 0,
                            .history_end = i % 3 == 0 ? 3000 : 0,
                            .bias_end = pick({0, 3}),
                            .mask_begin = pick({-1, 0})});
  }
  return plan;
}

absl::StatusOr<StepResult> SampleOn(Backend& backend, const SamplePlan& plan, Logits logits,
                                    const std::vector<float>& values) {
  Workload workload = SuiteWorkload(64, backend.activation_dtype());
  workload.vocabulary = logits.shards * logits.shard_cols;
  workload.max_rows = workload.max_samples = static_cast<int>(plan.samples.size());
  RETURN_IF_ERROR(backend.Prepare(workload));
  ASSIGN_OR_RETURN(void* data, backend.Allocate(4 * std::ssize(values)));
  RETURN_IF_ERROR(backend.Upload(values.data(), 4 * std::ssize(values), data));
  RETURN_IF_ERROR(backend.AllocateKv(1));
  logits.data = static_cast<float*>(data);
  backend.BeginStep({{0}, {0}, {0, 1}, {0, 1}, {0}});
  backend.Sample(plan, logits);
  return backend.FinishStep();
}

void ExpectSameSamples(Backend& gpu, int count, int vocabulary) {
  std::mt19937 random(vocabulary);
  const Logits logits = {.rows = 2,
                         .shards = 4,
                         .shard_cols = vocabulary / 4 + 3,
                         .vocabulary = vocabulary,
                         .sampleable = vocabulary - 21};
  // Quarters, so that many are tied.
  std::vector<float> values(int64_t{logits.shards} * logits.rows * logits.shard_cols);
  for (float& x : values) x = std::round(std::normal_distribution<float>(-2, 16)(random)) / 4;
  const SamplePlan plan = MixedSamples(count, logits.sampleable, random);

  const absl::StatusOr<StepResult> got = SampleOn(gpu, plan, logits, values);
  const absl::StatusOr<StepResult> expected =
      SampleOn(*cpu::MakeBackend(std::make_shared<cpu::ThreadPool>(1)), plan, logits, values);
  ASSERT_EQ(got.status(), absl::OkStatus());
  ASSERT_EQ(expected.status(), absl::OkStatus());
  for (int i = 0; i < count; ++i) {
    SCOPED_TRACE(i);
    EXPECT_EQ(got->samples[i].token, expected->samples[i].token);
    EXPECT_EQ(got->samples[i].top_tokens, expected->samples[i].top_tokens);
    EXPECT_NEAR(got->samples[i].logprob, expected->samples[i].logprob, 1e-3);
  }
}

TEST_P(AgainstCpu, SamplesFromLlama3sVocabulary) { ExpectSameSamples(*gpu_.backend, 24, 128256); }

TEST_P(AgainstCpu, DrawsMoreSamplesThanThereAreBlocks) {
  ExpectSameSamples(*gpu_.backend, 300, 1500);
}

}  // namespace
}  // namespace pando::cuda
