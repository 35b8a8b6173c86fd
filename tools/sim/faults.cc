#include "tools/sim/faults.h"

#include <algorithm>

namespace pando::sim {
namespace {

constexpr double kBriefFaultSeconds = 0.5;

enum class Fault {
  kKillGroup,
  kKillRank,
  kFreezeGroup,
  kFreezeRank,
  kFailPulls,
  kKillRouter,
  kFreezeRouter,
  kBreakLink,
  kCutLink,
  kDelayLink,
  kLoseReports,
  kCancel,
  kStopReading,
  kKinds,
};

// Returns false if the fault that was drawn has nothing to harm.
bool TryToStrike(World& world, std::deque<Front>& fronts) {
  Random& random = world.random;
  const auto fault = static_cast<Fault>(random.Below(static_cast<int>(Fault::kKinds)));
  const int index = random.Below(world.setup.groups);
  Group& group = world.groups[index];
  Front& front = fronts[random.Below(world.setup.routers)];
  const double longest = random.Below(2) == 0 ? kBriefFaultSeconds : kLongestFaultSeconds;
  const double seconds = longest * random.Uniform();
  const auto strike_if = [](bool possible, const auto& harm) {
    if (possible) harm();
    return possible;
  };
  const bool group_runs = group.process().runs();
  const bool router_runs = front.process().runs();
  const auto is_alive = [](Front& any) { return any.process().alive(); };

  switch (fault) {
    case Fault::kKillGroup:
      return strike_if(group.process().alive(), [&] { group.Kill(seconds); });
    case Fault::kKillRank:
      return strike_if(group_runs, [&] { group.Fail(seconds); });
    case Fault::kFreezeGroup:
      return strike_if(group_runs, [&] {
        group.process().Freeze(seconds);
        for (Front& each : fronts) each.links().ExpectSilence(index, seconds);
      });
    case Fault::kFreezeRank:
      return strike_if(group_runs, [&] { group.FreezeRank(seconds); });
    case Fault::kFailPulls:
      return strike_if(group_runs, [&] { group.FailPulls(seconds); });
    case Fault::kKillRouter:
      return strike_if(is_alive(front) && std::ranges::count_if(fronts, is_alive) > 1,
                       [&] { front.Kill(seconds); });
    case Fault::kFreezeRouter:
      return strike_if(router_runs, [&] { front.process().Freeze(seconds); });
    case Fault::kBreakLink:
      return strike_if(router_runs, [&] { front.links().Break(index); });
    case Fault::kCutLink:
      return strike_if(is_alive(front), [&] { front.links().Cut(index, seconds); });
    case Fault::kDelayLink:
      return strike_if(is_alive(front), [&] { front.links().Delay(index, seconds); });
    case Fault::kLoseReports:
      return strike_if(is_alive(front), [&] { front.links().LoseReports(index, seconds); });
    case Fault::kCancel:
      return router_runs && front.Cancel();
    case Fault::kStopReading:
      return router_runs && front.StopReading(seconds);
    case Fault::kKinds:
      break;
  }
  return false;
}

}  // namespace

void Strike(World& world, std::deque<Front>& fronts) {
  while (!TryToStrike(world, fronts)) continue;
  ++world.outcome.counts.faults;
}

}  // namespace pando::sim
