#ifndef PANDO_TOOLS_SIM_FAULTS_H_
#define PANDO_TOOLS_SIM_FAULTS_H_

#include <deque>

#include "tools/sim/front.h"
#include "tools/sim/world.h"

namespace pando::sim {

inline constexpr double kLongestFaultSeconds = 30;

// Does one random harm to a group, a router, a link or a client. It heals by itself.
// docs/simulator.md lists the kinds.
void Strike(World& world, std::deque<Front>& fronts);

}  // namespace pando::sim

#endif  // PANDO_TOOLS_SIM_FAULTS_H_
