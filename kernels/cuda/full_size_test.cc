// The backend at the real dimensions of the large models. The emulator maps large blocks lazily,
// so only what a test touches takes memory.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <tuple>

#include "gtest/gtest.h"
#include "kernels/cuda/emulator/emulator.h"
#include "kernels/cuda/emulator/launch.h"
#include "kernels/cuda/operations.h"
#include "kernels/cuda/transfer.h"
#include "worker/executor/gpu_plan.h"

namespace pando::cuda {
namespace {

constexpr int64_t kTerabyte = int64_t{1} << 40;

Workload WorkloadFor(const std::string& preset, int ranks) {
  const ModelConfig config = LoadModelConfig(preset).value();
  return WorkloadOf(config, ShardOf(config, 0, ranks).value(), GpuRankDefaults(config, ranks, 0));
}

struct IdleLibraries final : Libraries {
  absl::Status Gemm(const GemmCall& call, void* workspace) override { return absl::OkStatus(); }
  absl::Status Attend(const PagedAttentionCall& call) override { return absl::OkStatus(); }
  absl::Status GroupedGemm(const GroupedGemmCall& call) override { return absl::OkStatus(); }
};

TEST(FullSize, Llama70BsLastSlotOfItsLastLayerKeepsItsOwnValue) {
  // A layer of this pool has over 2^32 elements.
  constexpr int kSlots = (1 << 23) + 5;
  const Workload workload = WorkloadFor("llama-3-70b", 4);
  const auto backend = MakeBackend(EmulatedParts(DType::kBF16, absl::Minutes(5), kTerabyte));
  ASSERT_EQ(backend->Prepare(workload), absl::OkStatus());
  EXPECT_EQ(backend->Fallbacks(), std::vector<std::string>());
  const Rows qkv = {backend->Allocate(2 * 2560).value(), 1, 2560};
  const Rows out = {backend->Allocate(2 * 2048).value(), 1, 2048};
  ASSERT_EQ(backend->AllocateKv(kSlots), absl::OkStatus());

  // With one key, attention gives its value. Slot 4 is where the last would be in 32 bits.
  const std::vector<std::pair<int, int>> places = {{79, kSlots - 1}, {79, 4}, {0, kSlots - 1}};
  for (const bool storing : {true, false}) {
    for (size_t i = 0; i < places.size(); ++i) {
      const auto [layer, slot] = places[i];
      const auto bits = static_cast<uint16_t>(0x3f80 + i);
      std::vector<uint16_t> row(qkv.cols, bits);
      ASSERT_EQ(backend->Upload(row.data(), 2 * 2560, qkv.data), absl::OkStatus());
      backend->BeginStep({{0}, {0}, {0, 1}, {0, 1}, {slot}});
      if (storing) backend->RotateAndStore(layer, {}, {}, qkv);
      backend->Attend(layer, false, qkv, out);
      backend->Sample({}, {});
      ASSERT_EQ(backend->FinishStep().status(), absl::OkStatus());
      std::ranges::fill(row, 0);
      ASSERT_EQ(backend->Download(out.data, 2 * 2048, row.data()), absl::OkStatus());
      EXPECT_EQ(std::ranges::count(row, bits), out.cols) << layer << " " << slot;
    }
  }
}

TEST(FullSize, NormsRowsAsWideAsLlama70BsAndWider) {
  for (const int cols : {8192, 12288, 1027}) {
    EmulatedStream stream(kTerabyte, absl::Minutes(5));
    Arena arena(stream, Place::kDevice);
    auto* residual = static_cast<Half*>(arena.Require(2 * cols));
    auto* delta = static_cast<Half*>(arena.Require(2 * cols));
    auto* scale = static_cast<float*>(arena.Require(4 * cols));
    ASSERT_EQ(stream.Drain(), absl::OkStatus());
    const auto sum_at = [](int i) { return static_cast<float>(i % 13 - i % 7); };
    float squares = 0;
    for (int i = 0; i < cols; ++i) {
      residual[i] = static_cast<Half>(i % 13);
      delta[i] = static_cast<Half>(-(i % 7));
      scale[i] = static_cast<float>(i % 5);
      squares += sum_at(i) * sum_at(i);
    }
    AddAndNorm(stream, {.dtype = DType::kF16,
                        .wide = true,
                        .rows = 1,
                        .cols = cols,
                        .delta = delta,
                        .residual = residual,
                        .scale = scale,
                        .out = delta});
    ASSERT_EQ(stream.Drain(), absl::OkStatus());
    const float root_mean_square = std::sqrt(squares / static_cast<float>(cols));
    for (int i = 0; i < cols; ++i) {
      ASSERT_EQ(static_cast<float>(residual[i]), sum_at(i));
      ASSERT_NEAR(static_cast<float>(delta[i]), sum_at(i) / root_mean_square * scale[i], 0.01);
    }
  }
}

TEST(FullSize, MixtralsChoicesTileTheScratchAndPointAtTheirExperts) {
  const Workload workload = WorkloadFor("mixtral-8x7b", 1);
  EmulatedStream stream(kTerabyte, absl::Minutes(5));
  Arena arena(stream, Place::kDevice);
  const Scratch scratch(workload, [&](int64_t bytes) { return arena.Require(bytes); });
  constexpr int kRows = 5;
  auto* in = static_cast<BFloat16*>(arena.Require(2 * kRows * 4096));
  auto* gate = static_cast<BFloat16*>(arena.Require(2 * 8 * 4096));
  auto* gate_up = static_cast<char*>(arena.Require(1'879'048'192));
  auto* down = static_cast<char*>(arena.Require(939'524'096));
  ASSERT_EQ(stream.Drain(), absl::OkStatus());
  // Every row prefers expert 7, and then the expert of its own number.
  for (int64_t row = 0; row < kRows; ++row) {
    in[row * 4096 + row] = gate[row * 4096 + row] = 1;
    in[row * 4096 + 4095] = gate[7 * 4096 + 4095] = 2;
  }
  IdleLibraries libraries;
  const Operations operations = {stream,   libraries, DType::kBF16,
                                 workload, scratch,   FastPathsFor(workload)};
  operations.RunExperts({in, kRows, 4096}, {gate, 8, 4096}, {gate_up, 28672, 4096},
                        {down, 4096, 14336}, {in, kRows, 4096});
  ASSERT_EQ(stream.Drain(), absl::OkStatus());

  const auto expect = [](const GroupedProblems& problems, void* from, char* weights, void* to,
                         int64_t n, int64_t k) {
    int64_t first = 0;
    for (int expert = 0; expert < 8; first += problems.sizes[expert++].m) {
      const GroupedProblems::Size size = problems.sizes[expert];
      EXPECT_EQ(size.m, expert == 7 ? kRows : (expert < kRows ? 1 : 0));
      EXPECT_TRUE(size.n == n && size.k == k);
      EXPECT_TRUE(problems.out_strides[expert] == n && problems.in_strides[expert] == k);
      EXPECT_EQ(problems.in[expert], static_cast<char*>(from) + 2 * first * k);
      EXPECT_EQ(problems.weights[expert], weights + 2 * expert * n * k);
      EXPECT_EQ(problems.out[expert], static_cast<char*>(to) + 2 * first * n);
    }
  };
  expect(scratch.problems[0], scratch.sorted, gate_up, scratch.gate_up, 28672, 4096);
  expect(scratch.problems[1], scratch.activated, down, scratch.sorted, 4096, 14336);
}

TEST(FullSize, Llama70BsMatmulsAreColumnMajorWithWholeRowsAsLeadingDimensions) {
  // Gate and up at --tp 4, for a full step.
  const GemmCall call = DescribeGemm(DType::kBF16, {nullptr, 8000, 8192}, {nullptr, 14336, 8192},
                                     DType::kBF16, nullptr);
  EXPECT_EQ(std::tuple(call.m, call.n, call.k), std::tuple(14336, 8000, 8192));
  EXPECT_EQ(std::tuple(call.lda, call.ldb, call.ldd), std::tuple(8192, 8192, 14336));
}

TEST(FullSize, Llama70BsLastRankFindsItsCornerOfATensorGigabytesIntoAFile) {
  const ModelConfig config = LoadModelConfig("llama-3-70b").value();
  ModelWeights weights;
  const WeightList list = ListWeights(config, ShardOf(config, 3, 4).value(), weights);
  Slice slice =
      std::ranges::find(list.matrices, &weights.layers[79].down.weights, &MatrixEntry::target)
          ->stacks[0][0];

  // A sparse file, in which only the tensor's last number is not zero.
  const std::string header = R"({"model.layers.79.mlp.down_proj.weight": {"dtype": "BF16",
      "shape": [8192, 28672], "data_offsets": [4500000000, 4969762048]}})";
  const std::string path = testing::TempDir() + "/model.safetensors";
  const int64_t size = std::ssize(header);
  std::ofstream file(path, std::ios::binary);
  file.write(reinterpret_cast<const char*>(&size), sizeof(size)) << header;
  file.seekp(8 + size + 4'969'762'048 - 2).write("\x80\x3f", 2).flush();
  const auto checkpoint = OpenSafetensors(testing::TempDir()).value();
  std::filesystem::remove(path);

  ASSERT_EQ(checkpoint->Check(slice).status(), absl::OkStatus());
  slice.row_range = {8190, 2};
  std::vector<uint16_t> rows(size_t{2} * 7168, 1);
  ASSERT_EQ(checkpoint->Read(slice, rows.data()), absl::OkStatus());
  EXPECT_EQ(rows.back(), 0x3f80);
  EXPECT_EQ(std::ranges::count(rows, 0), rows.size() - 1);
}

// Checks each chunk's first bytes against where it goes, and copies nothing.
class CheckingStream final : public EmulatedStream {
 public:
  using EmulatedStream::EmulatedStream;
  void Copy(const void* from, int64_t bytes, void* to) override {
    int64_t offset = 0;
    std::memcpy(&offset, from, sizeof(offset));
    EXPECT_EQ(static_cast<char*>(to) - base, offset);
    copied += bytes;
  }
  char* base = nullptr;
  std::atomic<int64_t> copied = 0;
};

TEST(FullSize, GigabytesOfWeightsPassThroughAFewPinnedMegabytes) {
  constexpr int kRows = 32768;
  constexpr int64_t kRowBytes = int64_t{2} * 8192;
  std::vector<MatrixSource> experts;
  experts.reserve(9);
  for (int64_t expert = 0; expert < 9; ++expert) {
    experts.push_back({kRows, 8192, DType::kBF16, 0, false, [=](int first, int count, void* out) {
                         const int64_t offset = (expert * kRows + first) * kRowBytes;
                         std::memcpy(out, &offset, sizeof(offset));
                         return absl::OkStatus();
                       }});
  }
  CheckingStream stream(kTerabyte, absl::Minutes(5));
  Arena arena(stream, Place::kDevice);
  stream.base = static_cast<char*>(arena.Require(9 * kRowBytes * kRows));
  Transfer transfer(stream);
  ASSERT_EQ(transfer.Load(experts, DType::kBF16, stream.base), absl::OkStatus());
  EXPECT_EQ(stream.copied, 4'831'838'208);
  EXPECT_LE(stream.pinned_bytes(), 32 << 20);
}

}  // namespace
}  // namespace pando::cuda
