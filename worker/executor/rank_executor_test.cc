#include "worker/executor/rank_executor.h"

#include <memory>

#include "gtest/gtest.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/thread_pool.h"

namespace pando {
namespace {

TEST(RankExecutor, TowerThatIsTooSmallToSplitStillShowsProgress) {
  ModelConfig config = LoadModelConfig("llava-1.5-7b").value();
  config.layers = 1;
  config.hidden = config.mlp = 256;
  config.query_heads = config.kv_heads = 2;
  VisionConfig& vision = *config.vision;
  vision.hidden = vision.mlp = 32;
  vision.heads = 1;
  vision.image_size = 2 * vision.patch_size;
  ASSERT_TRUE(ShardOf(config, 0, 2).value().tower.whole);

  const auto backend = cpu::MakeBackend(std::make_shared<cpu::ThreadPool>(1));
  SingleRank collective;
  const auto executor =
      RankExecutor::Load(config, *RandomCheckpoint(DType::kF16),
                         {.ranks = 2, .max_rows = 8, .max_samples = 1}, *backend, collective)
          .value();
  ASSERT_EQ(executor->AllocateKv(8), absl::OkStatus());
  StepPlan plan = {.encode = {.end_stage = 2}};
  plan.encode.pixels.resize(size_t{4} * vision.patch_numbers());
  ASSERT_EQ(executor->Launch(plan), absl::OkStatus());
  EXPECT_GT(executor->tower_sums(), 0);
  EXPECT_EQ(executor->Finish().status(), absl::OkStatus());
}

}  // namespace
}  // namespace pando
