// The suites on the emulator, alone and as a group.

#include <barrier>

#include "kernels/cuda/emulator/emulator.h"
#include "kernels/cuda/emulator/launch.h"
#include "kernels/cuda/testing/against_cpu.h"
#include "kernels/cuda/testing/small_model.h"
#include "worker/executor/gpu_plan.h"

namespace pando::cuda {
namespace {

absl::StatusOr<GpuRank> Open(DType dtype) {
  return GpuRank{std::make_unique<SingleRank>(), MakeBackend(EmulatedParts(dtype))};
}

INSTANTIATE_TEST_SUITE_P(Emulated, BackendSuite, testing::ValuesIn(OperationCases(Open)),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Emulated, AgainstCpu,
                         testing::Values(GpuCase{DType::kBF16, Open}, GpuCase{DType::kF16, Open}),
                         testing::PrintToStringParamName());

TEST(Emulated, DecodingStepsReplayGraphs) {
  BackendParts parts = EmulatedParts(DType::kF16);
  const EmulatedStream& stream = StreamOf(parts);
  GpuRank rank = {std::make_unique<SingleRank>(), MakeBackend(std::move(parts))};
  ExpectSameAsCpu(SmallLlama(64), {&rank, 1});
  EXPECT_EQ(stream.replays(), 10);  // Of 14 steps, four read prompts.
}

struct CascadeCounter final : EmulatedLibraries {
  using EmulatedLibraries::EmulatedLibraries;
  absl::Status Attend(const PagedAttentionCall& call) override {
    if (call.pass.tile == kUnmaskedTile) ++launches;
    return EmulatedLibraries::Attend(call);
  }
  int launches = 0;
};

TEST(Emulated, CascadesAndDraftsReplayGraphs) {
  BackendParts parts = EmulatedParts(DType::kF16);
  EmulatedStream& stream = StreamOf(parts);
  auto* counter = new CascadeCounter(stream);
  parts.libraries.reset(counter);
  GpuRank rank = {std::make_unique<SingleRank>(), MakeBackend(std::move(parts))};
  ExpectSameAsCpu(SmallLlama(128), {&rank, 1}, ForkedSteps());
  EXPECT_EQ(stream.replays(), 5);
  EXPECT_EQ(counter->launches, 1 + 2 * 2);  // The check at start, and two graphs of two layers.
}

TEST(Emulated, ThePoolIsWhatThePlanPromised) {
  for (const ModelConfig& config : {SmallLlama(64), SmallMixtral(64)}) {
    const RankOptions options = GpuRankDefaults(config, 1, 0);
    const GpuRank rank = Open(options.kv_dtype).value();
    const auto executor = RankExecutor::Load(config, *RandomCheckpoint(DType::kBF16), options,
                                             *rank.backend, *rank.collective);
    ASSERT_EQ(executor.status(), absl::OkStatus());
    const GpuPlan plan = PlanForGpu(config, options, UsableBytes(kEmulatedGpuBytes, 1)).value();
    EXPECT_EQ(rank.backend->KvBudget().value(),
              plan.usable_bytes - plan.weight_bytes - plan.workspace_bytes);
  }
}

struct Meeting {
  std::barrier<> barrier{2};
  std::array<const void*, 2> offered = {};
};

// Two ranks of f16, joined as NCCL joins them: in place, in the stream's order, and inside graphs.
class PairCollective final : public Collective {
 public:
  PairCollective(Meeting& meeting, int rank, EmulatedStream& stream)
      : meeting_(meeting), rank_(rank), stream_(stream) {}

  void AllReduce(Rows sum, LeafRange leaves) override {
    auto* mine = static_cast<Half*>(sum.data);
    Swap(mine, int64_t{sum.rows} * sum.cols, [=](int64_t i, Half theirs) { mine[i] += theirs; });
  }
  void AllGather(float* all, int64_t count) override {
    float* other = all + (1 - rank_) * count;
    Swap(all + rank_ * count, count, [=](int64_t i, float theirs) { other[i] = theirs; });
  }
  absl::Status status() const override { return stream_.status(); }

 private:
  template <typename T, typename Take>
  void Swap(T* mine, int64_t count, Take take) {
    stream_.Queue([=, this] {
      meeting_.offered[rank_] = mine;
      meeting_.barrier.arrive_and_wait();
      const auto* offered = static_cast<const T*>(meeting_.offered[1 - rank_]);
      const std::vector<T> theirs(offered, offered + count);
      meeting_.barrier.arrive_and_wait();
      for (int64_t i = 0; i < count; ++i) take(i, theirs[i]);
      return absl::OkStatus();
    });
  }

  Meeting& meeting_;
  const int rank_;
  EmulatedStream& stream_;
};

TEST(Emulated, TwoRanksDrawTheSameTokensAndMatchTheCpu) {
  for (const ModelConfig& config : {SmallLlama(64), SmallMixtral(64)}) {
    Meeting meeting;
    std::array<GpuRank, 2> ranks;
    for (int rank = 0; rank < 2; ++rank) {
      BackendParts parts = EmulatedParts(DType::kF16);
      ranks[rank].collective = std::make_unique<PairCollective>(meeting, rank, StreamOf(parts));
      ranks[rank].backend = MakeBackend(std::move(parts));
    }
    ExpectSameAsCpu(config, ranks);
  }
}

}  // namespace
}  // namespace pando::cuda
