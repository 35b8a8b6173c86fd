#include "worker/vision/encoding.h"

#include <algorithm>
#include <utility>

namespace pando {
namespace {

bool Fits(const DecodedMedia& decoded, const TowerInfo& tower) {
  const auto is_whole = [&](const std::vector<uint8_t>& tile) {
    return std::ssize(tile) == 3 * tower.tile_size * tower.tile_size;
  };
  const auto exists = [&](int32_t row) {
    return row == DecodedMedia::kNewlineRow
               ? std::ssize(tower.newline) == tower.hidden
               : row >= 0 && row < std::ssize(decoded.tiles) * decoded.rows_per_tile;
  };
  return decoded.rows_per_tile == (decoded.video ? tower.frame_rows : tower.tile_rows) &&
         !decoded.tiles.empty() && std::ranges::all_of(decoded.tiles, is_whole) &&
         std::ranges::all_of(decoded.rows, exists);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Encoding>> Encoding::Create(const TowerInfo& tower,
                                                           DecodedMedia decoded, int tokens) {
  if (std::ssize(decoded.rows) != tokens || !Fits(decoded, tower)) {
    return absl::InternalError("the checkpoint's processor does not fit its vision tower");
  }
  return std::unique_ptr<Encoding>(new Encoding(tower, std::move(decoded)));
}

Encoding::Encoding(const TowerInfo& tower, DecodedMedia decoded)
    : tower_(tower),
      decoded_(std::move(decoded)),
      embeddings_(decoded_.rows.size() * tower.hidden) {
  for (size_t token = 0; token < decoded_.rows.size(); ++token) {
    if (decoded_.rows[token] != DecodedMedia::kNewlineRow) continue;
    std::ranges::copy(tower.newline, &embeddings_[token * tower.hidden]);
  }
}

int Encoding::Plan(int rows, EncodePlan& plan) {
  plan.video = decoded_.video;
  plan.first_stage = next_stage_;
  if (next_stage_ == 0) plan.pixels = decoded_.Pixels(planned_tiles_);
  int cost = tower_.stage_tokens[next_stage_++];
  while (next_stage_ < tower_.stages() && tower_.stage_tokens[next_stage_] <= rows - cost) {
    cost += tower_.stage_tokens[next_stage_++];
  }
  plan.end_stage = next_stage_;
  if (next_stage_ == tower_.stages()) {
    next_stage_ = 0;
    ++planned_tiles_;
  }
  return cost;
}

absl::StatusOr<Embeddings> Encoding::Take(std::span<const float> features) {
  const size_t hidden = tower_.hidden;
  const int first_row = taken_tiles_++ * decoded_.rows_per_tile;
  if (features.size() != decoded_.rows_per_tile * hidden) {
    return absl::InternalError("the vision tower gave features of another size");
  }
  for (size_t token = 0; token < decoded_.rows.size(); ++token) {
    const int row = decoded_.rows[token] - first_row;
    if (row < 0 || row >= decoded_.rows_per_tile) continue;
    std::ranges::copy(features.subspan(row * hidden, hidden), &embeddings_[token * hidden]);
  }
  if (taken_tiles_ < std::ssize(decoded_.tiles)) return Embeddings();
  return std::make_shared<const std::vector<float>>(std::move(embeddings_));
}

}  // namespace pando
