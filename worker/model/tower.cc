#include "worker/model/tower.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "worker/model/patches.h"

namespace pando {
namespace {

// Keeps a stage's cost, and sums of a few, within an int.
constexpr double kMostStageTokens = 1 << 20;

// In the matrices of the language model's layers.
double FlopsOfToken(const ModelConfig& c) {
  const double attention = 2.0 * (c.query_heads + c.kv_heads) * c.head_dim;
  const double mlp = 3.0 * c.mlp * std::max(c.experts_per_token, 1);
  return 2.0 * c.layers * c.hidden * (attention + mlp);
}

TowerInfo InfoOf(const ModelConfig& config) {
  const VisionConfig& v = *config.vision;
  TowerInfo info = {.tile_size = v.image_size,
                    .tile_rows = v.tile_rows(),
                    .frame_rows = v.frame_rows(),
                    .hidden = config.hidden};
  const auto add_stage = [&](double flops) {
    const double tokens = std::min(std::ceil(flops / FlopsOfToken(config)), kMostStageTokens);
    info.stage_tokens.push_back(static_cast<int>(tokens));
    info.tile_flops += flops;
  };
  add_stage(2.0 * v.side() * v.side() * v.patch_numbers() * v.hidden);
  for (int i = 0; i < v.layers; ++i) {
    add_stage(2.0 * v.rows() * v.hidden * (4.0 * v.hidden + 2.0 * v.mlp + 2.0 * v.rows()));
  }
  add_stage(2.0 * v.tile_rows() * config.hidden * (v.feature_width() + config.hidden));
  return info;
}

// Adds `row`, which may be empty, to as many numbers from `to` on.
void AddRow(const std::vector<float>& row, float* to) {
  for (const float number : row) *to++ += number;
}

}  // namespace

std::array<int64_t, Tower::kBuffers> Tower::BufferBytes(const VisionConfig& config,
                                                        const TowerWorkload& workload,
                                                        DType activations) {
  const int64_t column = int64_t{workload.rows} * SizeOf(activations);
  const int64_t narrow = column * config.hidden;
  const int64_t wide = column * workload.widest;
  return {narrow, narrow, narrow, wide, wide};
}

int64_t Tower::StagedNumbers(const ModelConfig& config, const TowerShard& shard) {
  const int64_t leaves = std::max(shard.attention.leaves.total, shard.mlp.leaves.total);
  return config.vision->rows() * std::max(leaves * config.vision->hidden,
                                          int64_t{shard.projector.leaves.total} * config.hidden);
}

Tower::Tower(const ModelConfig& config, const Shard& shard, TowerWeights weights, Backend& backend,
             Collective& collective)
    : config_(*config.vision),
      shard_(shard.tower),
      first_rank_(shard.rank == 0),
      weights_(std::move(weights)),
      info_(InfoOf(config)),
      backend_(backend),
      collective_(shard_.whole ? alone_ : collective) {
  info_.newline = std::move(weights_.newline);
}

absl::Status Tower::Allocate(const TowerWorkload& workload) {
  const auto bytes = BufferBytes(config_, workload, backend_.activation_dtype());
  for (int i = 0; i < kBuffers; ++i) {
    ASSIGN_OR_RETURN(buffers_[i], backend_.Allocate(bytes[i]));
  }
  // The class token's patch is all zeros, so the token can ride on its position.
  std::vector<float> positions = std::move(weights_.positions);
  AddRow(weights_.class_token, positions.data());
  return Upload(positions, RowsOf(kPositions, config_.hidden));
}

absl::Status Tower::Check(const EncodePlan& plan) const {
  const bool starts = plan.first_stage == 0;
  if ((!starts && plan.first_stage != next_stage_) || plan.end_stage < plan.first_stage ||
      plan.end_stage > info_.stages()) {
    return absl::InternalError(absl::StrCat("a plan asks for the tower's stages ", plan.first_stage,
                                            " to ", plan.end_stage, ", but it is at ", next_stage_,
                                            " of ", info_.stages()));
  }
  const int64_t numbers = int64_t{VisionConfig::kChannels} * info_.tile_size * info_.tile_size;
  if (starts && std::ssize(plan.pixels) != numbers) {
    return absl::InternalError(
        absl::StrCat("a tile has ", plan.pixels.size(), " numbers, but the tower takes ", numbers));
  }
  if (plan.video && info_.frame_rows == 0) return absl::InternalError("the tower takes no clips");
  return absl::OkStatus();
}

absl::StatusOr<std::vector<float>> Tower::Run(const EncodePlan& plan) {
  RETURN_IF_ERROR(Check(plan));
  next_stage_ = plan.end_stage;
  for (int stage = plan.first_stage; stage < plan.end_stage; ++stage) {
    if (stage > config_.layers) return Project(plan.video);
    if (stage == 0) {
      RETURN_IF_ERROR(Embed(plan.pixels));
    } else {
      RunLayer(stage - 1);
    }
    if (stage < config_.layers) RETURN_IF_ERROR(KeepFeatures(stage));
  }
  return std::vector<float>();
}

// Like a layer, it leaves a hidden state in kResidual, and its norm for the next layer in kStream.
absl::Status Tower::Embed(std::span<const float> pixels) {
  const Rows patches = RowsOf(kWide, shard_.patch_cols);
  const Rows residual = RowsOf(kResidual, config_.hidden);
  const Rows x = RowsOf(kStream, config_.hidden);
  Rows delta = RowsOf(kPositions, config_.hidden);
  RETURN_IF_ERROR(Upload(CutIntoPatches(config_, pixels, patches.cols), patches));
  backend_.Matmul(patches, *weights_.patches.weights, weights_.patches.bias,
                  config_.clip ? x : residual);
  if (config_.clip)
    backend_.AddAndNorm(std::exchange(delta, {}), nullptr, x, weights_.first_norm, residual);
  backend_.AddAndNorm(delta, nullptr, residual, weights_.layers[0].attention_norm, x);
  return absl::OkStatus();
}

void Tower::RunLayer(int index) {
  const LayerWeights& layer = weights_.layers[index];
  const Rows residual = RowsOf(kResidual, config_.hidden);
  const Rows x = RowsOf(kStream, config_.hidden);

  const Rows heads = RowsOf(kActivated, shard_.attention.range.count);
  const Rows qkv = RowsOf(kWide, 3 * heads.cols);
  backend_.Matmul(x, *layer.qkv.weights, layer.qkv.bias, qkv);
  backend_.AttendAll(qkv, heads);
  SumOverRanks(heads, layer.attention_output, shard_.attention.leaves, x);
  backend_.AddAndNorm(x, layer.attention_output.bias, residual, layer.mlp_norm, x);

  const Rows wide = RowsOf(kWide, shard_.mlp.range.count);
  const Rows activated = RowsOf(kActivated, wide.cols);
  backend_.Matmul(x, *layer.up.weights, layer.up.bias, wide);
  backend_.Activate(config_.activation, wide, activated);
  SumOverRanks(activated, layer.down, shard_.mlp.leaves, x);
  // After the last layer only the sum matters, so any norm will do.
  const LayerWeights& next = weights_.layers[std::min(index + 1, config_.layers - 1)];
  backend_.AddAndNorm(x, layer.down.bias, residual, next.attention_norm, x);
}

// Copies the hidden state to its places, if it has any, in `features_`.
absl::Status Tower::KeepFeatures(int layers_done) {
  if (std::ranges::count(config_.feature_layers, layers_done) == 0) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<float> state, Download(SelectedRows()));
  const int64_t hidden = config_.hidden;
  const int64_t width = config_.feature_width();
  features_.resize(info_.tile_rows * width);
  for (int place = 0; place < config_.feature_layers.size(); ++place) {
    if (config_.feature_layers[place] != layers_done) continue;
    for (int row = 0; row < info_.tile_rows; ++row) {
      std::copy_n(&state[row * hidden], hidden, &features_[row * width + place * hidden]);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Rows> Tower::ProjectorInput(bool video) {
  if (!video && config_.feature_layers.size() == 1) return SelectedRows();
  RETURN_IF_ERROR(KeepFeatures(config_.layers));
  const Rows in = {buffers_[kActivated], video ? info_.frame_rows : info_.tile_rows,
                   config_.feature_width()};
  RETURN_IF_ERROR(video ? Upload(PoolPatches(config_, features_), in) : Upload(features_, in));
  return in;
}

absl::StatusOr<std::vector<float>> Tower::Project(bool video) {
  ASSIGN_OR_RETURN(const Rows in, ProjectorInput(video));
  const Rows wide = {buffers_[kWide], in.rows, shard_.projector.range.count};
  const Rows activated = {buffers_[kActivated], in.rows, wide.cols};
  const Rows out = {buffers_[kWide], in.rows, info_.hidden};
  backend_.Matmul(in, *weights_.projector_in.weights, weights_.projector_in.bias, wide);
  backend_.Activate(config_.projector_activation, wide, activated);
  SumOverRanks(activated, weights_.projector_out, shard_.projector.leaves, out);
  if (!first_rank_) return std::vector<float>();

  ASSIGN_OR_RETURN(std::vector<float> features, Download(out));
  for (int64_t row = 0; row < out.rows; ++row)
    AddRow(weights_.projector_out_bias, &features[row * out.cols]);
  return features;
}

Rows Tower::SelectedRows() const {
  const int64_t row_bytes = int64_t{config_.hidden} * SizeOf(backend_.activation_dtype());
  char* first = static_cast<char*>(buffers_[kResidual]) + (config_.drops_first_row ? row_bytes : 0);
  return {first, info_.tile_rows, config_.hidden};
}

// The bias is left for the caller to add, once.
void Tower::SumOverRanks(Rows in, const Linear& linear, LeafRange leaves, Rows out) {
  backend_.MatmulPartials(in, *linear.weights, collective_.Stage(out, leaves));
  collective_.AllReduce(out, leaves);
  sums_.fetch_add(1, std::memory_order_relaxed);
}

absl::Status Tower::Upload(std::span<const float> numbers, Rows to) {
  const DType dtype = backend_.activation_dtype();
  const int64_t bytes = std::ssize(numbers) * SizeOf(dtype);
  if (dtype == DType::kF32) return backend_.Upload(numbers.data(), bytes, to.data);
  std::vector<char> converted(bytes);
  Convert(DType::kF32, numbers.data(), dtype, converted.data(), std::ssize(numbers));
  return backend_.Upload(converted.data(), bytes, to.data);
}

absl::StatusOr<std::vector<float>> Tower::Download(Rows from) {
  const DType dtype = backend_.activation_dtype();
  std::vector<float> numbers(int64_t{from.rows} * from.cols);
  const int64_t bytes = std::ssize(numbers) * SizeOf(dtype);
  if (dtype == DType::kF32) {
    RETURN_IF_ERROR(backend_.Download(from.data, bytes, numbers.data()));
    return numbers;
  }
  std::vector<char> stored(bytes);
  RETURN_IF_ERROR(backend_.Download(from.data, bytes, stored.data()));
  Convert(dtype, stored.data(), DType::kF32, numbers.data(), std::ssize(numbers));
  return numbers;
}

}  // namespace pando
