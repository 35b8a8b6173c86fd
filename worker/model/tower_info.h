#ifndef PANDO_WORKER_MODEL_TOWER_INFO_H_
#define PANDO_WORKER_MODEL_TOWER_INFO_H_

#include <vector>

namespace pando {

// What those who plan steps must know of a vision tower. The same at any number of ranks.
struct TowerInfo {
  // For each stage, the arithmetic of one tile in tokens of the language model, rounded up.
  std::vector<int> stage_tokens;
  int tile_size = 0;   // EncodePlan::pixels is [3][tile_size][tile_size].
  int tile_rows = 0;   // Of StepResult::features: the patches row by row, after any class token.
  int frame_rows = 0;  // The same with EncodePlan::video. 0 if the model takes no clips.
  int hidden = 0;      // The width of a row, which is the language model's.
  std::vector<float> newline;  // The row that ends each line of a tiled picture, if it is tiled.
  double tile_flops = 0;       // Over all stages. A multiply-add counts as two.

  int stages() const { return static_cast<int>(stage_tokens.size()); }
};

}  // namespace pando

#endif  // PANDO_WORKER_MODEL_TOWER_INFO_H_
