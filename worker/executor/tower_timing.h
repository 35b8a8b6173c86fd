#ifndef PANDO_WORKER_EXECUTOR_TOWER_TIMING_H_
#define PANDO_WORKER_EXECUTOR_TOWER_TIMING_H_

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "worker/executor/group.h"

namespace pando {

struct TowerSpeed {
  double seconds_per_tile = 0;  // The median.
  double tile_flops = 0;
  double flops_per_second = 0;
};

// Starts a group, and runs its vision tower and projector alone, from pixels to rows on the host,
// for about `duration`. InvalidArgument for a text model.
absl::StatusOr<TowerSpeed> TimeTower(const GroupOptions& options, absl::Duration duration);

}  // namespace pando

#endif  // PANDO_WORKER_EXECUTOR_TOWER_TIMING_H_
