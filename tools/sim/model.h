#ifndef PANDO_TOOLS_SIM_MODEL_H_
#define PANDO_TOOLS_SIM_MODEL_H_

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/step.h"
#include "worker/executor/executor.h"

namespace pando::sim {

// Stands for a language model where answers are checked. A slot's KV is a hash of its token, its
// position and the slots before it. A drawn token is a hash of those and of the random number. So
// one wrong slot, token or position changes the rest of an answer.
class Model {
 public:
  // What a request must get, worked out with no slots and no plans.
  static std::vector<int32_t> Answer(std::span<const int32_t> prompt, uint64_t seed, int count);

  explicit Model(const StepLimits& limits)
      : host_kv(limits.host_slots + limits.staging_slots), kv_(limits.kv_slots) {}

  // `result` must have a sample for each of the plan's. No token may be pending.
  void Run(const StepPlan& plan, StepResult& result);

  std::vector<uint64_t> host_kv;

 private:
  std::vector<uint64_t> kv_;
  std::vector<uint64_t> states_;  // By row.
};

}  // namespace pando::sim

#endif  // PANDO_TOOLS_SIM_MODEL_H_
