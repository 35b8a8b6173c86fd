#include "tools/sim/fault_tally.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace pando::sim {

void FaultTally::Add(uint64_t seed, const Outcome& outcome) {
  size_t next = 0;
  const auto add = [&](std::string_view name, std::string_view meaning, int64_t count) {
    if (next == figures_.size()) figures_.push_back({name, meaning, Figure::Unit::kCount, 0});
    figures_[next++].value += static_cast<double>(count);
  };
  const auto check = [&](std::string_view name, std::string_view meaning, int64_t count) {
    add(name, meaning, count);
    if (count == 0) return;
    status_.Update(absl::InternalError(absl::StrCat("a check has failed, first at --seed ", seed,
                                                    ": `", name, "` is ", count, " there")));
  };
  const auto ended = [&](RequestOutcome::End end) {
    return std::ranges::count(outcome.requests, end, &RequestOutcome::end);
  };
  const FleetCounts& counts = outcome.counts;

  using enum RequestOutcome::End;
  add("seeds", "Seeds", 1);
  add("faults", "Faults", counts.faults);
  add("requests", "Requests", std::ssize(outcome.requests));
  add("answered", "  answered rightly", ended(kAnswered));
  add("refused", "  refused: too long, or the queue was full", ended(kRefused));
  add("cancelled", "  cancelled", ended(kCancelled));
  add("router_died", "  lost with their router", ended(kRouterDied));
  add("no_group", "  failed while no group could be reached", ended(kNoGroup));
  add("two_deaths", "  failed since two groups died under them", ended(kTwoDeaths));
  add("two_losses", "  the same, but one or both were only out of reach", ended(kTwoLosses));
  check("failed", "  failed for none of those reasons", ended(kFailed));
  check("wrong", "  answered wrongly", ended(kWrong));
  check("hung", "  hung", ended(kHung));
  check("locked_slots", "Slots locked afterwards", counts.locked_slots);
  check("misindexed_blocks", "Blocks indexed wrongly afterwards", counts.misindexed_blocks);
  check("broken_invariants", "Schedulers that broke an invariant", counts.broken_invariants);
  add("resumed", "Answers resumed after their first token", counts.resumed);
  add("resyncs", "Snapshots taken after a lost report", counts.resyncs);
  add("preemptions", "Preemptions", counts.preemptions);
  add("pulled_tokens", "Tokens pulled from other groups", counts.pulled_tokens);
}

}  // namespace pando::sim
