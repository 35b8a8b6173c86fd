#ifndef PANDO_KERNELS_CUDA_SHARED_RUNS_H_
#define PANDO_KERNELS_CUDA_SHARED_RUNS_H_

#include <cstdint>
#include <vector>

#include "kernels/operands.h"
#include "kernels/step.h"

// Finds the keys that are worth reading once for several sequences. Only sequences with few rows
// take part: a prompt's tiles are full already.

namespace pando::cuda {

// Entries [begin, end) of some sequences' slot tables. They are equal, and precede the step's rows.
struct SharedRun {
  std::vector<int> sequences;
  int begin = 0;
  int end = 0;
};

enum class Sharing : uint8_t { kNever, kWhereItPays, kWherePossible };

// A sequence is in at most kSharedLevels runs, which stand in order and cover the start of its
// table. The sequences of all runs have at most Workload::max_samples rows, and fit in `window`
// unless that is 0.
std::vector<SharedRun> FindSharedRuns(const Workload& workload, const ForwardPlan& plan, int window,
                                      Sharing sharing);

}  // namespace pando::cuda

#endif  // PANDO_KERNELS_CUDA_SHARED_RUNS_H_
