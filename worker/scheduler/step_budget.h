#ifndef PANDO_WORKER_SCHEDULER_STEP_BUDGET_H_
#define PANDO_WORKER_SCHEDULER_STEP_BUDGET_H_

#include "absl/time/time.h"
#include "worker/scheduler/step_cost.h"

namespace pando {

// Shares out what decoding leaves of a step, in rows and in time, to prompts and the tower.
class StepBudget {
 public:
  // `cost` must outlive it.
  StepBudget(const StepCost& cost, int max_rows, absl::Duration max_token_gap);

  // What a step with decoding sequences should be planned to take. It may be infinite.
  double target_seconds() const { return target_seconds_; }

  // Starts on a step whose decoding is planned. With `tower_is_awaited`, prompts get half.
  void Open(const StepWork& decoding, bool tower_is_awaited);
  // How many of `wanted` rows of a prompt may join `planned`, each with a sample if `scored`. The
  // first prompt of a step gets at least one, and none comes after one that was cut short.
  int TakeRows(const StepWork& planned, int wanted, int context, bool scored);
  bool spent() const { return spent_; }
  // What the tower may add once the prompts are planned. 0 if it must wait for the next step.
  int TowerRows(const StepWork& planned) const;

 private:
  struct Limit {
    int rows = 0;
    double seconds = 0;
  };

  bool Fits(const StepWork& work, Limit limit) const;

  const StepCost& cost_;
  int max_rows_;
  double target_seconds_;
  int decoding_rows_ = 0;
  Limit whole_;
  Limit half_;
  bool tower_is_awaited_ = false;
  bool spent_ = false;
};

}  // namespace pando

#endif  // PANDO_WORKER_SCHEDULER_STEP_BUDGET_H_
