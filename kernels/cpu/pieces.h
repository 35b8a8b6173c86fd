#ifndef PANDO_KERNELS_CPU_PIECES_H_
#define PANDO_KERNELS_CPU_PIECES_H_

#include <algorithm>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "kernels/cpu/thread_pool.h"

namespace pando::cpu {

// One thread's share of a matmul's output, at one time.
struct Piece {
  int first_row;
  int rows;
  int first_panel;
  int end_panel;
};

// Covers `rows` by `panels`. A piece has `block_rows` rows, which should stay in the second-level
// cache while the `weights` stream past. Up to half a block more joins the last one, rather than
// read the weights again.
inline void ForPieces(int rows, int block_rows, int panels, int64_t weights, ThreadPool& pool,
                      absl::FunctionRef<void(Piece)> body) {
  constexpr int64_t kMaxStripsPerThread = 4;
  // In weights times rows. A piece's streams take a while to reach their speed.
  constexpr int64_t kWorkPerPiece = 1 << 19;
  const int blocks = std::max(1, (rows + block_rows / 2) / block_rows);
  const int64_t work = weights * rows / blocks / pool.threads();
  const int64_t strips_each = std::clamp<int64_t>(work / kWorkPerPiece, 1, kMaxStripsPerThread);
  const int strips = static_cast<int>(std::min<int64_t>(panels, pool.threads() * strips_each));
  pool.Run(blocks * strips, [&](int task, int) {
    const int block = task / strips;
    const int strip = task % strips;
    const int first = block * block_rows;
    body({first, block == blocks - 1 ? rows - first : block_rows, panels * strip / strips,
          panels * (strip + 1) / strips});
  });
}

}  // namespace pando::cpu

#endif  // PANDO_KERNELS_CPU_PIECES_H_
