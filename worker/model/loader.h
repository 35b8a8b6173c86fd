#ifndef PANDO_WORKER_MODEL_LOADER_H_
#define PANDO_WORKER_MODEL_LOADER_H_

#include <cstdint>
#include <functional>

#include "absl/status/statusor.h"
#include "kernels/backend.h"
#include "worker/model/checkpoint.h"
#include "worker/model/weights.h"

namespace pando {

// Checks, without reading any weights, that the checkpoint has all that the list names. Returns
// the bytes that they take on the device at their stored width, or at 8 bits if so marked.
absl::StatusOr<int64_t> CheckWeights(const WeightList& list, const Checkpoint& checkpoint);

// Streams a checked list into the backend, and fills in its targets. `progress` is told the
// fraction done after each matrix.
absl::Status LoadWeights(const WeightList& list, const Checkpoint& checkpoint, Backend& backend,
                         const std::function<void(double)>& progress);

}  // namespace pando

#endif  // PANDO_WORKER_MODEL_LOADER_H_
