#ifndef PANDO_ROUTER_POLICY_WORK_LEDGER_H_
#define PANDO_ROUTER_POLICY_WORK_LEDGER_H_

#include <cstdint>
#include <optional>

#include "router/policy/cost.h"
#include "router/policy/group_load.h"

namespace pando::router {

// One prompt's part in a group's work.
struct Work {
  int prompt_tokens = 0;
  int uncached_tokens = 0;
  int output_tokens = 0;
  bool computed = false;
};

// What a router believes of one group's work: its last report, brought up to date with what this
// router has sent there. Not thread-safe.
//
// Work counts as recent by a `weight` that grows with time, which fades all older work at once.
class WorkLedger {
 public:
  // Returns how many prompt tokens the group has started on that other routers sent.
  int64_t Report(const GroupLoad& load, double weight);

  void Open(const Work& work, double weight);
  void MarkComputed(Work& work);
  void Close(const Work& work);
  void ScaleRecent(double factor) { recent_work_ *= factor; }

  // Sets all but the rates.
  void Fill(Pressure& pressure) const;

 private:
  std::optional<GroupLoad> load_;
  // This router's share of the load is known exactly; the others' is as old as the last report.
  int own_requests_ = 0;
  int own_answering_ = 0;  // Of those, the ones whose prompts are computed.
  int own_unread_ = 0;     // Of these, the ones that the group has ended or paused.
  int others_requests_ = 0;
  int64_t own_pending_tokens_ = 0;
  int64_t others_pending_tokens_ = 0;
  int64_t own_unstarted_tokens_ = 0;  // Sent, and not yet in the group's total.
  double recent_work_ = 0;
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_POLICY_WORK_LEDGER_H_
