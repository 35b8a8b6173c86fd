#ifndef PANDO_WORKER_SCHEDULER_PICTURES_H_
#define PANDO_WORKER_SCHEDULER_PICTURES_H_

#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/step.h"

// How a scheduler gets the rows of pictures and clips. These methods, the destructors too, run
// inside the scheduler's, so they must be quick and must not call it. When a picture becomes ready
// or fails, or the tower gets work, outside them, the scheduler's caller must plan again.

namespace pando {

// A claim on one picture's rows, which starts the work on them and keeps them until it is
// destroyed. A sequence has one at a time, and drops it soon after the rows are ready, whatever
// becomes of other claims. So claims may wait their turn for room without deadlock.
class PictureRows {
 public:
  virtual ~PictureRows() = default;

  // Once true, it stays true. An error ends the request.
  virtual absl::StatusOr<bool> Ready() = 0;
  // Appends rows from `first` on, in the form of ForwardPlan::embeddings. They must be ready.
  virtual void Append(int first, int count, std::vector<float>& embeddings) = 0;
};

// The pictures of one request. It outlives its claims.
class Pictures {
 public:
  virtual ~Pictures() = default;

  // Only for a picture with uncomputed rows. `index` is into RequestSpec::media.
  virtual std::unique_ptr<PictureRows> Claim(int index) = 0;
};

// The vision tower's share of steps. Its work is counted in rows of the language model that take as
// much arithmetic.
class TowerSteps {
 public:
  virtual ~TowerSteps() = default;

  // Fills an empty plan with the next stages that cost at most `rows`, but with at least one, and
  // returns their cost, rounded up. With nothing to do it leaves the plan empty and returns 0.
  virtual int Plan(int rows, EncodePlan& plan) = 0;
  // Takes StepResult::features of each plan that it filled, in order. Two can be in flight.
  virtual void Finish(std::span<const float> features) = 0;
};

}  // namespace pando

#endif  // PANDO_WORKER_SCHEDULER_PICTURES_H_
