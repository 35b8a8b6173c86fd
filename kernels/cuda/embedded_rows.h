#ifndef PANDO_KERNELS_CUDA_EMBEDDED_ROWS_H_
#define PANDO_KERNELS_CUDA_EMBEDDED_ROWS_H_

#include <cstdint>
#include <deque>
#include <vector>

#include "absl/status/status.h"
#include "kernels/cuda/memory.h"
#include "kernels/cuda/stream.h"
#include "kernels/operands.h"
#include "kernels/step.h"

namespace pando::cuda {

// Takes a step's given rows from the host straight to their places, with one copy for each run of
// neighbours. So a step that has any cannot be recorded. Not thread-safe.
class EmbeddedRows {
 public:
  EmbeddedRows(Stream& stream, DType dtype);

  // Replaces the last plan's rows. The plan has passed CheckPlan.
  absl::Status Stage(const ForwardPlan& plan);
  void CopyInto(Rows out);

 private:
  Stream& stream_;
  const DType dtype_;
  std::deque<Staging> buffers_;  // One for each step in flight.
  int current_ = 0;
  std::vector<int32_t> rows_;
  const char* pinned_ = nullptr;
};

}  // namespace pando::cuda

#endif  // PANDO_KERNELS_CUDA_EMBEDDED_ROWS_H_
