// What `pando check-gpu` does with a GPU, on the emulator.

#include "tools/gpu/layer_trial.h"

#include <memory>

#include "gtest/gtest.h"
#include "kernels/cuda/emulator/emulator.h"
#include "tools/gpu/prefix_trial.h"
#include "tools/gpu/tower_trial.h"

namespace pando {
namespace {

ModelConfig Narrow(int experts) {
  return {.layers = 4,
          .hidden = 64,
          .query_heads = 2,
          .kv_heads = 1,
          .head_dim = 64,
          .mlp = 64,
          .experts = experts,
          .experts_per_token = experts / 2,
          .vocabulary = 96,
          .max_positions = 2048,
          .norm_epsilon = 1e-5F,
          .windowed = std::vector<bool>(4),
          .rope_frequencies = std::vector<float>(32, 0.1F)};
}

absl::StatusOr<LayerTrial> TryEmulated(const ModelConfig& config) {
  SingleRank alone;
  return TryLayer(config, *cuda::MakeBackend(cuda::EmulatedParts(DType::kBF16)), alone);
}

// Loses the first row of each sum that has so many rows.
class LossyGraph final : public Collective {
 public:
  LossyGraph(cuda::Stream& stream, int rows) : stream_(stream), rows_(rows) {}
  void AllReduce(Rows sum, LeafRange leaves) override {
    if (sum.rows == rows_) stream_.Zero(sum.data, int64_t{2} * sum.cols);
  }
  void AllGather(float* all, int64_t count) override {}
  absl::Status status() const override { return absl::OkStatus(); }

 private:
  cuda::Stream& stream_;
  const int rows_;
};

TEST(LayerTrial, RoundingIsNoProblem) {
  const absl::StatusOr<LayerTrial> trial = TryEmulated(Narrow(/*experts=*/4));
  ASSERT_EQ(trial.status(), absl::OkStatus());
  EXPECT_EQ(ProblemsOf(*trial), std::vector<std::string>());
  EXPECT_GT(trial->prompt_error, 0);
}

TEST(LayerTrial, FindsAFaultThatOnlyDecodingHas) {
  cuda::BackendParts parts = cuda::EmulatedParts(DType::kBF16);
  LossyGraph lossy(*parts.stream, /*rows=*/4);
  const auto gpu = cuda::MakeBackend(std::move(parts));
  const absl::StatusOr<LayerTrial> trial = TryLayer(Narrow(/*experts=*/0), *gpu, lossy);
  ASSERT_EQ(trial.status(), absl::OkStatus());
  const std::vector<std::string> problems = ProblemsOf(*trial);
  ASSERT_EQ(problems.size(), 1);
  EXPECT_TRUE(problems[0].starts_with("decoding steps differ")) << problems[0];
}

TEST(LayerTrial, AFallbackIsAProblem) {
  EXPECT_EQ(ProblemsOf(LayerTrial{.fallbacks = {"attention"}}),
            std::vector<std::string>{"the fast attention kernel failed its check"});
}

TEST(LayerTrial, RefusesTooShortAContext) {
  ModelConfig config = Narrow(/*experts=*/0);
  config.max_positions = 100;
  EXPECT_EQ(TryEmulated(config).status().message(),
            "the model's context is 100 tokens, but the check needs 512");
}

TEST(PrefixTrial, FindsAFaultButNotTheCascadesRounding) {
  ModelConfig config = Narrow(/*experts=*/0);
  config.kv_heads = 2;
  config.head_dim = 128;
  config.rope_frequencies.resize(64, 0.01F);
  const auto run = [&](bool shared, int lossy_rows) {
    cuda::BackendParts parts = cuda::EmulatedParts(DType::kBF16);
    LossyGraph lossy(*parts.stream, lossy_rows);
    return RunBehindPrefix(config, 290, shared, *cuda::MakeBackend(std::move(parts)), lossy)
        .value();
  };
  const PrefixRun without = run(false, 0);
  const PrefixTrial sound(config, run(true, 0), without);
  EXPECT_EQ(ProblemsOf(sound), std::vector<std::string>());
  EXPECT_GT(sound.error, 0);
  EXPECT_EQ(ProblemsOf(PrefixTrial(config, run(true, kTrialStreams), without)).size(), 1);
}

TEST(TowerTrial, FindsAFaultButNotRoundingInClipAndSiglip) {
  for (const bool clip : {false, true}) {
    ModelConfig config = Narrow(/*experts=*/0);
    VisionConfig& vision = config.vision.emplace(LargeSiglip());
    vision.clip = vision.drops_first_row = clip;
    vision.layers = vision.feature_layers[0] = vision.heads = 2;
    vision.hidden = clip ? 128 : 144;
    vision.mlp = 80;
    vision.image_size = 42;
    for (const int lossy_rows : {0, vision.rows()}) {
      if (clip && lossy_rows > 0) continue;  // The row that it would lose is dropped.
      cuda::BackendParts parts = cuda::EmulatedParts(DType::kBF16);
      LossyGraph lossy(*parts.stream, lossy_rows);
      const auto trial = TryTower(config, *cuda::MakeBackend(std::move(parts)), lossy);
      ASSERT_EQ(trial.status(), absl::OkStatus());
      EXPECT_GT(trial->error, 0);
      EXPECT_EQ(ProblemsOf(*trial).size(), lossy_rows > 0 ? 1 : 0) << trial->error;
    }
  }
}

}  // namespace
}  // namespace pando
