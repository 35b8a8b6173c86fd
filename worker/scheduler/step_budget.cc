#include "worker/scheduler/step_budget.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace pando {
namespace {

// Of the gap. The rest is for steps that take longer than expected.
constexpr double kPlannedShare = 0.85;
// Where decoding alone nearly fills the target or exceeds it, prompts must not starve for a bound
// that cannot be held. They get what decoding takes beyond this share of the target.
constexpr double kHopelessShare = 0.75;

// The largest count from 0 to `most` that fits, if all below one that fits do.
template <typename Fits>
int Largest(int most, const Fits& fits) {
  if (most <= 0 || fits(most)) return std::max(0, most);
  int low = 0;
  while (most - low > 1) {
    const int middle = (low + most) / 2;
    (fits(middle) ? low : most) = middle;
  }
  return low;
}

}  // namespace

StepBudget::StepBudget(const StepCost& cost, int max_rows, absl::Duration max_token_gap)
    : cost_(cost),
      max_rows_(max_rows),
      target_seconds_(kPlannedShare * absl::ToDoubleSeconds(max_token_gap)) {}

void StepBudget::Open(const StepWork& decoding, bool tower_is_awaited) {
  const double taken = cost_.Seconds(decoding);
  const double left = decoding.rows == 0 ? std::numeric_limits<double>::infinity()
                                         : std::max(target_seconds_ - taken,
                                                    taken - kHopelessShare * target_seconds_);
  decoding_rows_ = decoding.rows;
  whole_ = {.rows = max_rows_, .seconds = taken + left};
  half_ = {.rows = (decoding.rows + max_rows_ + 1) / 2, .seconds = taken + left / 2};
  tower_is_awaited_ = tower_is_awaited;
  spent_ = false;
}

int StepBudget::TakeRows(const StepWork& planned, int wanted, int context, bool scored) {
  if (spent_) return 0;
  const int rows = Largest(wanted, [&](int count) {
    StepWork work = planned.WithRows(count, context);
    work.samples += scored ? count : 1;
    return Fits(work, tower_is_awaited_ ? half_ : whole_);
  });
  spent_ = rows < wanted;
  return std::max(rows, planned.rows == decoding_rows_ ? 1 : 0);
}

int StepBudget::TowerRows(const StepWork& planned) const {
  // The tower takes a whole stage however little it is offered.
  if (!tower_is_awaited_ && !Fits(planned, half_)) return 0;
  return std::max(1, Largest(max_rows_ - planned.rows, [&](int count) {
                    StepWork work = planned;
                    work.tower_rows = count;
                    return Fits(work, whole_);
                  }));
}

bool StepBudget::Fits(const StepWork& work, Limit limit) const {
  return work.rows <= limit.rows &&
         (std::isinf(limit.seconds) || cost_.CautiousSeconds(work) <= limit.seconds);
}

}  // namespace pando
