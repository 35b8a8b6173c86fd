#ifndef PANDO_WORKER_SCHEDULER_SPECULATOR_H_
#define PANDO_WORKER_SCHEDULER_SPECULATOR_H_

#include <array>
#include <span>
#include <vector>

#include "worker/cache/radix_tree.h"
#include "worker/executor/executor.h"
#include "worker/scheduler/drafter.h"
#include "worker/scheduler/recent_text.h"
#include "worker/scheduler/sequence.h"
#include "worker/scheduler/step_cost.h"

namespace pando {

// Decides which guesses a step verifies: those that raise its expected tokens a second.
class Speculator {
 public:
  static constexpr int kMaxDraft = 16;

  // `tree` and `cost` must outlive it.
  Speculator(const StepLimits& limits, const RadixTree& tree, const StepCost& cost)
      : limits_(limits), tree_(tree), cost_(cost) {}

  // Sets the draft of each sequence, so that the step is not made to exceed `max_seconds`.
  void Draft(std::span<Sequence* const> running, double max_seconds);
  // Keeps what an ending sequence added to the tree, for others to draft from.
  void Remember(const Sequence& sequence);
  void Forget() { recent_.Clear(); }

 private:
  // One token of a draft.
  struct Offer {
    Sequence* sequence;
    int index;
    float chance;  // That it and those before it are right.
    double tokens_per_second;
  };

  // Drafts all that would pay in a step with only `plain`, which draws so many tokens a second.
  void AddOffers(Sequence& sequence, const StepWork& plain, double tokens_per_second, int room);
  // Keeps the best offers, while each makes the step faster.
  void TakeOffers(const StepWork& plain, int room, double max_seconds);

  StepLimits limits_;
  const RadixTree& tree_;
  const StepCost& cost_;
  RecentText recent_;
  std::array<GuessRecord, 2> records_;  // Of greedy sequences, and of the others.
  std::vector<Offer> offers_;
  std::vector<float> chances_;
};

}  // namespace pando

#endif  // PANDO_WORKER_SCHEDULER_SPECULATOR_H_
