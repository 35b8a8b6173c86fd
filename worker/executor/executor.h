#ifndef PANDO_WORKER_EXECUTOR_EXECUTOR_H_
#define PANDO_WORKER_EXECUTOR_EXECUTOR_H_

#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/step.h"

namespace pando {

// What a scheduler must keep its plans within.
struct StepLimits {
  int kv_slots = 0;
  // Slots of host memory. The first `host_slots` are the host tier's, and the next `staging_slots`
  // carry KV to and from disks, files and other groups.
  int host_slots = 0;
  int staging_slots = 0;
  int max_rows = 0;     // Tokens in a step.
  int max_samples = 0;  // Also bounds a step's sequences and logit rows.
  int max_context = 0;  // Tokens in a sequence, prompt and output together.
  // How many launched plans may be unfinished: 2 where the device works beside the host, else 1.
  int plans_in_flight = 1;
};

// Runs plans on a model, in order. One thread at a time. An error is final: the group has failed.
class Executor {
 public:
  virtual ~Executor() = default;

  virtual const StepLimits& limits() const = 0;
  // `plan` has at least one row, copy or stage of the tower.
  // It may or may not have run when this returns.
  virtual absl::Status Launch(const StepPlan& plan) = 0;
  // Completes a plan with SamplePlan::masks_follow, whose model runs meanwhile. Between its Launch
  // and this, the plan before it may be finished, but no other launched.
  virtual absl::Status SendMasks(std::span<const uint32_t> masks) {
    return absl::UnimplementedError("this executor takes masks only with their plan");
  }
  // Waits for the oldest unfinished plan.
  virtual absl::StatusOr<StepResult> Finish() = 0;
  // For an idle caller to ask now and then: not OK once a rank has died.
  virtual absl::Status CheckRanks() { return absl::OkStatus(); }
};

}  // namespace pando

#endif  // PANDO_WORKER_EXECUTOR_EXECUTOR_H_
