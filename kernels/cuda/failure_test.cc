// What the backend does when a library, the GPU or its caller goes wrong.

#include <cmath>
#include <utility>

#include "absl/time/clock.h"
#include "gtest/gtest.h"
#include "kernels/cuda/emulator/emulator.h"
#include "kernels/cuda/testing/small_model.h"
#include "kernels/testing/backend_suite.h"

namespace pando::cuda {
namespace {

enum class Fault : uint8_t {
  kMatmulDropsTerms,
  kMatmulLacksKernel,
  kAttentionWindowOffByOne,
  kAttentionSkipsLongTiles,
  kAttentionWillNotLaunch,
  kCascadeDropsAChunk,
  kTowerScalesByPaddedHeads,
  kExpertsWrongWithManyRows,
  kExpertsCrash,
};

class FaultyLibraries final : public EmulatedLibraries {
 public:
  FaultyLibraries(EmulatedStream& stream, Fault fault)
      : EmulatedLibraries(stream), stream_(stream), fault_(fault) {}

  absl::Status Gemm(const GemmCall& call, void* workspace) override {
    if (fault_ == Fault::kMatmulLacksKernel && call.m > 300) return absl::UnimplementedError("");
    GemmCall changed = call;
    if (fault_ == Fault::kMatmulDropsTerms) changed.k -= 8;
    return EmulatedLibraries::Gemm(changed, workspace);
  }
  absl::Status Attend(const PagedAttentionCall& call) override {
    if (fault_ == Fault::kAttentionWillNotLaunch) return absl::InternalError("no shared memory");
    PagedAttentionCall changed = call;
    if (fault_ == Fault::kAttentionWindowOffByOne && call.operands.window > 0)
      --changed.operands.window;
    if (fault_ == Fault::kAttentionSkipsLongTiles && call.pass.tile == kLongTile)
      changed.pass.items = 0;
    if (call.pass.tile == kUnmaskedTile) {
      if (fault_ == Fault::kCascadeDropsAChunk && call.pass.split) {
        changed.pass.key_chunks = call.pass.owners;
      }
      if (fault_ == Fault::kTowerScalesByPaddedHeads) {
        changed.operands.scale = 1 / std::sqrt(static_cast<float>(call.operands.head_dim));
      }
    }
    return EmulatedLibraries::Attend(changed);
  }
  absl::Status GroupedGemm(const GroupedGemmCall& call) override {
    if (fault_ == Fault::kExpertsCrash)
      stream_.Queue([] { return absl::InternalError("bad address"); });
    GroupedGemmCall changed = call;
    if (fault_ == Fault::kExpertsWrongWithManyRows && !call.HasFewRows()) --changed.experts;
    return EmulatedLibraries::GroupedGemm(changed);
  }

 private:
  EmulatedStream& stream_;
  const Fault fault_;
};

std::unique_ptr<Backend> BackendWith(Fault fault, DType dtype = DType::kF16) {
  BackendParts parts = EmulatedParts(dtype);
  parts.libraries = std::make_unique<FaultyLibraries>(StreamOf(parts), fault);
  return MakeBackend(std::move(parts));
}

TEST(SelfCheck, AWrongFastKernelIsNamedAndTheAnswersStayRight) {
  using Names = std::vector<std::string>;
  // Plain kernels are slow to emulate.
  ModelConfig config = SmallMixtral(64);
  config.hidden = config.mlp = 48;
  config.query_heads = 2;
  config.kv_heads = 1;
  config.experts = 4;
  for (const auto& [fault, names] : {std::pair(Fault::kMatmulDropsTerms, Names{"matmul"}),
                                     {Fault::kMatmulLacksKernel, {}},
                                     {Fault::kAttentionWillNotLaunch, {"attention"}},
                                     {Fault::kExpertsWrongWithManyRows, {"experts"}}}) {
    SCOPED_TRACE(static_cast<int>(fault));
    GpuRank rank = {std::make_unique<SingleRank>(), BackendWith(fault)};
    ExpectSameAsCpu(config, {&rank, 1});
    EXPECT_EQ(rank.backend->Fallbacks(), names);
    const std::string notes = names.empty() ? "" : ", plain " + names[0];
    EXPECT_EQ(rank.backend->Describe(), "cuda (emulated, f16" + notes + ")");
  }
}

TEST(SelfCheck, FindsSlightFaultsOfAttentionEvenInBf16) {
  for (const Fault fault : {Fault::kAttentionWindowOffByOne, Fault::kAttentionSkipsLongTiles}) {
    const auto backend = BackendWith(fault, DType::kBF16);
    ASSERT_EQ(backend->Prepare(SuiteWorkload(64, DType::kBF16)), absl::OkStatus());
    EXPECT_EQ(backend->Fallbacks(), std::vector<std::string>{"attention"});
  }
}

TEST(SelfCheck, WithAWrongCascadeEachSequenceReadsThePrefixItself) {
  GpuRank rank = {std::make_unique<SingleRank>(), BackendWith(Fault::kCascadeDropsAChunk)};
  ExpectSameAsCpu(SmallLlama(128), {&rank, 1}, ForkedSteps());
  EXPECT_EQ(rank.backend->Fallbacks(), std::vector<std::string>{"cascade"});
}

TEST(SelfCheck, FindsAWrongScaleInTheTowerEvenInBf16) {
  const auto backend = BackendWith(Fault::kTowerScalesByPaddedHeads, DType::kBF16);
  ASSERT_EQ(backend->Prepare(SuiteWorkload(128, DType::kBF16)), absl::OkStatus());
  EXPECT_EQ(backend->Fallbacks(), std::vector<std::string>{"tower"});
}

TEST(Prepare, RefusesInt8WeightsByTheirFlag) {
  Workload workload = SuiteWorkload(64, DType::kF16);
  workload.int8_weights = true;
  const absl::Status status = MakeBackend(EmulatedParts(DType::kF16))->Prepare(workload);
  EXPECT_TRUE(absl::IsInvalidArgument(status));
  EXPECT_NE(status.message().find("--weights int8"), std::string::npos) << status;
}

TEST(SelfCheck, AKernelThatCrashesFailsTheStart) {
  EXPECT_EQ(BackendWith(Fault::kExpertsCrash)->Prepare(SuiteWorkload(64, DType::kF16)),
            absl::InternalError("bad address"));
}

class Failure : public testing::Test {
 protected:
  void Start(absl::Duration deadline = absl::Minutes(5)) {
    BackendParts parts = EmulatedParts(DType::kF16, deadline);
    stream_ = &StreamOf(parts);
    parts.check_peers = [this] { return peers_; };
    backend_ = MakeBackend(std::move(parts));
    ASSERT_EQ(backend_->Prepare({.layers = 1,
                                 .hidden = 8,
                                 .query_heads = 1,
                                 .kv_heads = 1,
                                 .head_dim = 8,
                                 .vocabulary = 8,
                                 .max_rows = 4,
                                 .max_samples = 2,
                                 .max_context = 4}),
              absl::OkStatus());
    logits_ = {static_cast<float*>(backend_->Allocate(32).value()), 1, 1, 8, 8, 8};
    ASSERT_EQ(backend_->AllocateKv(4), absl::OkStatus());
  }
  void Launch(const StepPlan& plan) {
    backend_->BeginStep(plan.forward);
    backend_->Sample(plan.sample, logits_);
  }

  const StepPlan good_ = {.forward = {{0}, {0}, {0, 1}, {0, 1}, {0}, {0}},
                          .sample = {.samples = {{}}}};
  EmulatedStream* stream_ = nullptr;
  std::unique_ptr<Backend> backend_;
  Logits logits_;
  absl::Status peers_;
};

TEST_F(Failure, AnErrorOnTheGpuIsFinalAndGivesNoToken) {
  Start();
  Launch(good_);
  ASSERT_EQ(backend_->FinishStep().status(), absl::OkStatus());
  const absl::Status error = absl::InternalError("uncorrectable ECC error");
  stream_->Queue([&] { return absl::Status(error); });
  for (int step = 0; step < 3; ++step) {
    Launch(good_);
    EXPECT_EQ(backend_->FinishStep().status(), error);
  }
  float logit = 0;
  EXPECT_EQ(backend_->Download(logits_.data, 4, &logit), error);
  EXPECT_EQ(backend_->Record([] {}).status(), error);
}

TEST_F(Failure, AHungGpuMissesTheDeadline) {
  Start(absl::Seconds(1));
  stream_->Hang();
  Launch(good_);
  Launch(good_);
  EXPECT_TRUE(absl::IsDeadlineExceeded(backend_->FinishStep().status()));
}

TEST_F(Failure, AHostThatIsStuckInTheTowerMissesTheDeadline) {
  Start(absl::Seconds(2));
  const Rows row = {logits_.data, 1, 8};
  backend_->Activate(Activation::kQuickGelu, row, row);
  for (int i = 0; i < 3000 && !stream_->failed(); ++i) absl::SleepFor(absl::Milliseconds(10));
  backend_->Sample({}, {});
  EXPECT_TRUE(absl::IsDeadlineExceeded(backend_->FinishStep().status()));
}

TEST_F(Failure, ADeadRankEndsTheWaitBeforeTheDeadline) {
  Start();
  stream_->Hang();
  Launch(good_);
  peers_ = absl::UnavailableError("rank 1 has died");
  EXPECT_EQ(backend_->FinishStep().status(), peers_);
}

TEST_F(Failure, APlanThatWouldLeaveTheBuffersNeverReachesAKernel) {
  std::vector<StepPlan> plans(11, good_);
  plans[0].forward.slot_tables = {4};
  plans[1].forward.logit_rows = {1};
  plans[2].forward.tokens = {PendingToken(2)};
  plans[3].forward = {{0, 0}, {0, 1}, {0, 2}, {0, 1}, {0}};
  plans[4].forward = {{0}, {0}, {0, 1}, {0, 5}, {0, 1, 2, 3, 0}};
  plans[5].sample.samples.resize(3);
  plans[6].sample.samples[0].mask_begin = 0;
  plans[7].sample.samples[0].history_end = 1;
  plans[8].sample.samples[0].scored_token = 8;
  plans[9].forward.embedded_rows = {0};
  plans[10].forward.embedded_rows = {1};
  plans[10].forward.embeddings.resize(8);
  for (const StepPlan& plan : plans) {
    Start();
    Launch(plan);
    EXPECT_TRUE(backend_->FinishStep().status().message().starts_with("a step"))
        << &plan - plans.data();
  }
}

TEST_F(Failure, AThirdStepInFlightIsRefused) {
  Start();
  for (int step = 0; step < 3; ++step) Launch(good_);
  EXPECT_TRUE(backend_->FinishStep().status().message().starts_with("a third step"));
}

TEST_F(Failure, AFailedReadEndsTheLoadWithItsError) {
  Start();
  const MatrixSource source = {
      4096, 4096, DType::kF16, 0, false, [](int first, int count, void* out) {
        return first > 2000 ? absl::DataLossError("cut short") : absl::OkStatus();
      }};
  EXPECT_EQ(backend_->Pack({&source, 1}).status(), absl::DataLossError("cut short"));
}

TEST_F(Failure, APoolThatDoesNotFitIsNamed) {
  Start();
  const absl::Status status = backend_->AllocateKv(1 << 30);
  EXPECT_TRUE(absl::IsResourceExhausted(status));
  EXPECT_TRUE(status.message().starts_with("a KV pool of 1,073,741,824 tokens"));
}

}  // namespace
}  // namespace pando::cuda
