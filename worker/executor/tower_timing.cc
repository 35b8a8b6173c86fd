#include "worker/executor/tower_timing.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/clock.h"
#include "base/status_macros.h"

namespace pando {
namespace {

// The first tile also touches memory and loads kernels, so it must not be the median.
constexpr int kFewestTiles = 3;

}  // namespace

absl::StatusOr<TowerSpeed> TimeTower(const GroupOptions& options, absl::Duration duration) {
  ASSIGN_OR_RETURN(const Group group, StartGroup(options));
  if (!group.tower) return absl::InvalidArgumentError("this model has no vision tower");
  StepPlan plan = {.encode = {.end_stage = group.tower->stages()}};
  const int numbers = 3 * group.tower->tile_size * group.tower->tile_size;
  for (int i = 0; i < numbers; ++i) plan.encode.pixels.push_back(std::sin(static_cast<float>(i)));

  std::vector<double> seconds;
  const absl::Time end = SteadyNow() + duration;
  while (seconds.size() < kFewestTiles || SteadyNow() < end) {
    const absl::Time start = SteadyNow();
    RETURN_IF_ERROR(group.executor->Launch(plan));
    RETURN_IF_ERROR(group.executor->Finish().status());
    seconds.push_back(absl::ToDoubleSeconds(SteadyNow() - start));
  }
  std::ranges::sort(seconds);
  const double median = seconds[seconds.size() / 2];
  return TowerSpeed{.seconds_per_tile = median,
                    .tile_flops = group.tower->tile_flops,
                    .flops_per_second = group.tower->tile_flops / median};
}

}  // namespace pando
