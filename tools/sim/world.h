#ifndef PANDO_TOOLS_SIM_WORLD_H_
#define PANDO_TOOLS_SIM_WORLD_H_

#include <deque>

#include "tools/sim/group.h"
#include "tools/sim/outcome.h"
#include "tools/sim/random.h"
#include "tools/sim/setup.h"
#include "tools/sim/timeline.h"
#include "tools/sim/trace.h"

namespace pando::sim {

// All that the parts of one simulation share.
struct World {
  const Setup& setup;
  const Trace& trace;
  Random random;
  Timeline timeline;
  Outcome outcome;
  std::deque<Group> groups;
  CallId last_call = 0;
  double last_progress = 0;  // When a client last sent a request or heard of one.
  bool settling = false;     // The load is over, and no more reports are lost.
};

}  // namespace pando::sim

#endif  // PANDO_TOOLS_SIM_WORLD_H_
