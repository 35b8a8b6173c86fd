#ifndef PANDO_WORKER_SCHEDULER_FAKE_EXECUTOR_H_
#define PANDO_WORKER_SCHEDULER_FAKE_EXECUTOR_H_

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "worker/executor/executor.h"
#include "worker/scheduler/request.h"

namespace pando {

// A model for tests whose answers depend on every slot that it reads, and on every sampling input.
// It runs a plan only when Finish asks for it, and fails one that breaks a limit or reads a slot
// that another sequence writes in the same plan.
class FakeExecutor : public Executor {
 public:
  // A drawn token is one of the first kLetters lower-case letters.
  static constexpr int kLetters = 4;
  static constexpr int kMaskWords = 4;
  // The logits after this token are not finite.
  static constexpr int32_t kPoison = '#';
  // With this top_k, most draws are the letter after the last, round and round.
  static constexpr int32_t kRepetitive = 1;

  // What a right scheduler gets for a request, worked out with no slots and no plans.
  static std::vector<int32_t> ExpectedOutput(const RequestSpec& spec, int choice, int count);
  static std::vector<float> ExpectedScores(const RequestSpec& spec);

  // What the slots of these tokens hold.
  static std::vector<uint64_t> ExpectedKv(std::span<const int32_t> tokens);

  explicit FakeExecutor(const StepLimits& limits)
      : host_kv(limits.host_slots + limits.staging_slots), limits_(limits), kv_(limits.kv_slots) {}

  const StepLimits& limits() const override { return limits_; }
  absl::Status Launch(const StepPlan& plan) override;
  absl::Status SendMasks(std::span<const uint32_t> masks) override;
  absl::StatusOr<StepResult> Finish() override;

  int64_t rows() const { return rows_; }
  int64_t pending_rows() const { return pending_rows_; }

  std::vector<uint64_t> host_kv;

 private:
  absl::Status Check(const StepPlan& plan) const;
  absl::Status Encode(const EncodePlan& plan, StepResult& result);
  // Returns the state of each row.
  std::vector<uint64_t> Forward(const ForwardPlan& plan);
  int32_t Resolve(int32_t token) const;

  StepLimits limits_;
  std::vector<uint64_t> kv_;
  std::deque<StepPlan> launched_;
  StepResult last_samples_;
  float tile_ = 0;
  int next_stage_ = 0;
  int64_t rows_ = 0;
  int64_t pending_rows_ = 0;
};

}  // namespace pando

#endif  // PANDO_WORKER_SCHEDULER_FAKE_EXECUTOR_H_
