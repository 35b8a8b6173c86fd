#ifndef PANDO_WORKER_SCHEDULER_STEP_COST_H_
#define PANDO_WORKER_SCHEDULER_STEP_COST_H_

#include <array>
#include <cstdint>

#include "absl/time/time.h"

namespace pando {

// What the time of a step depends on.
struct StepWork {
  // With `count` more rows of one sequence, the first of which has `context` tokens before it.
  StepWork WithRows(int count, int context) const;
  // With one more row and draw of a sequence that is in the step already.
  StepWork WithDraftRow(int context) const;

  int rows = 0;
  int samples = 0;
  int64_t keys = 0;   // Entries of slot tables.
  int64_t pairs = 0;  // Of a row and a key that it attends to.
  int tower_rows = 0;
  int copies = 0;
  bool drafts = false;  // On a GPU, such a step is neither replayed nor overlapped.
};

// Learns what steps take, as a fixed time plus a price for each kind of work.
//
// It is a Kalman filter on the logarithms of the prices. So prices stay positive, one that recent
// steps say nothing about is kept, and all move together when the machine's speed changes.
class StepCost {
 public:
  StepCost();

  double Seconds(const StepWork& work) const;
  // The same, and more for a step unlike those that it has learned from.
  double CautiousSeconds(const StepWork& work) const;
  void Learn(const StepWork& work, absl::Duration took);

 private:
  static constexpr int kTerms = 8;
  using Terms = std::array<double, kTerms>;

  static Terms AmountsOf(const StepWork& work);
  // Each kind of work's share of the expected time.
  Terms SharesOf(const StepWork& work) const;
  void Forget();

  Terms prices_;
  Terms log_ratios_ = {};  // Of each price to its first guess.
  std::array<Terms, kTerms> covariance_;
  bool warm_ = false;
};

}  // namespace pando

#endif  // PANDO_WORKER_SCHEDULER_STEP_COST_H_
