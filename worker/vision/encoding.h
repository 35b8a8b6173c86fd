#ifndef PANDO_WORKER_VISION_ENCODING_H_
#define PANDO_WORKER_VISION_ENCODING_H_

#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/step.h"
#include "media/processor.h"
#include "worker/model/tower_info.h"
#include "worker/vision/encoder_cache.h"

namespace pando {

// One picture's way through the tower: its tiles become plans, and their features its embeddings.
// Not thread-safe.
class Encoding {
 public:
  // `tower` must outlive it. Internal if the picture was not prepared for this tower.
  static absl::StatusOr<std::unique_ptr<Encoding>> Create(const TowerInfo& tower,
                                                          DecodedMedia decoded, int tokens);

  // As TowerSteps::Plan, until `planned()`. No other picture's plan may come inside a tile.
  int Plan(int rows, EncodePlan& plan);
  bool planned() const { return planned_tiles_ == std::ssize(decoded_.tiles); }

  // Takes the features of the next tile. Gives the embeddings with the last, and null before.
  absl::StatusOr<Embeddings> Take(std::span<const float> features);

 private:
  Encoding(const TowerInfo& tower, DecodedMedia decoded);

  const TowerInfo& tower_;
  const DecodedMedia decoded_;
  std::vector<float> embeddings_;
  int planned_tiles_ = 0;
  int next_stage_ = 0;
  int taken_tiles_ = 0;
};

}  // namespace pando

#endif  // PANDO_WORKER_VISION_ENCODING_H_
