#ifndef PANDO_TOOLS_SIM_OUTCOME_H_
#define PANDO_TOOLS_SIM_OUTCOME_H_

#include <cstdint>
#include <vector>

namespace pando::sim {

// What became of one request. Times are simulated seconds.
struct RequestOutcome {
  enum class End : uint8_t {
    kAnswered,
    kRefused,  // It was too long for a group, or the router's queue was full.
    kCancelled,
    kRouterDied,
    kNoGroup,    // Its router could reach none.
    kTwoDeaths,  // Two groups died under it.
    kTwoLosses,  // The same, as far as its router could tell: one or both were only out of reach.
    // These must never happen.
    kFailed,  // With none of those excuses.
    kWrong,
    kHung,
  };

  double arrival = 0;
  double first_token = -1;
  double last_token = 0;
  End end = End::kHung;
  int group = 0;
  int cached_tokens = 0;
  int predicted_cached_tokens = 0;
};

struct FleetCounts {
  int64_t pulled_tokens = 0;
  int64_t preemptions = 0;
  int64_t resyncs = 0;  // How often a router missed a report, and asked for a snapshot.
  int64_t resumed = 0;  // How often an answer that had begun was sent on.
  int64_t faults = 0;
  // These are found only in a run with faults, and should be 0.
  int64_t broken_invariants = 0;  // Of a scheduler, at its death or in the end.
  int64_t locked_slots = 0;       // In the end, as is the next.
  int64_t misindexed_blocks = 0;  // Those that a router's index has and no group, or the reverse.
};

struct Outcome {
  std::vector<RequestOutcome> requests;  // In the trace's order.
  FleetCounts counts;
  int64_t indexed_blocks = 0;  // At the first router, in the end.
  int64_t index_bytes = 0;
};

}  // namespace pando::sim

#endif  // PANDO_TOOLS_SIM_OUTCOME_H_
