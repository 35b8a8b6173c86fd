#ifndef PANDO_TOOLS_SIM_SIMULATION_H_
#define PANDO_TOOLS_SIM_SIMULATION_H_

#include <cstdint>
#include <functional>

#include "tools/sim/outcome.h"
#include "tools/sim/setup.h"
#include "tools/sim/trace.h"

namespace pando::sim {

// Runs every request of the trace to its end, unless it hangs. The same arguments give the same
// outcome. `on_progress` hears how many requests have ended.
Outcome Simulate(const Setup& setup, const Trace& trace,
                 const std::function<void(int64_t)>& on_progress);

}  // namespace pando::sim

#endif  // PANDO_TOOLS_SIM_SIMULATION_H_
