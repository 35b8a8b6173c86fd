#ifndef PANDO_TOOLS_SIM_FAULT_TALLY_H_
#define PANDO_TOOLS_SIM_FAULT_TALLY_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "tools/sim/outcome.h"
#include "tools/sim/summary.h"

namespace pando::sim {

// Sums what became of the runs with faults.
class FaultTally {
 public:
  void Add(uint64_t seed, const Outcome& outcome);

  const std::vector<Figure>& figures() const { return figures_; }
  // Names the first seed at which something happened that never should.
  const absl::Status& status() const { return status_; }

 private:
  std::vector<Figure> figures_;
  absl::Status status_;
};

}  // namespace pando::sim

#endif  // PANDO_TOOLS_SIM_FAULT_TALLY_H_
