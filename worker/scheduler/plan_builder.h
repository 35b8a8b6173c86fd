#ifndef PANDO_WORKER_SCHEDULER_PLAN_BUILDER_H_
#define PANDO_WORKER_SCHEDULER_PLAN_BUILDER_H_

#include <cstdint>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "kernels/step.h"
#include "worker/executor/executor.h"
#include "worker/scheduler/sequence.h"
#include "worker/scheduler/step_cost.h"

namespace pando {

// The random number in [0, 1) for the token at `position` of a choice. It depends on nothing else,
// so that an answer is the same wherever and whenever it is computed.
float Uniform(uint64_t seed, int choice, int position);

// Something that a sequence learns when a plan finishes. All but kPromptDone take the next sample.
struct Outcome {
  enum class Kind : uint8_t { kScore, kScoreForced, kDraw, kDrawAfterDraft, kPromptDone };
  Sequence* sequence;
  Kind kind;
  int mask_begin = -1;
  int draft_index = 0;  // The draw counts if the draft is right up to this token.
};

// Writes one plan at a time, within the limits, and reuses its buffers for the next.
class PlanBuilder {
 public:
  // Without `slot_tables`, a plan says how long they are and no more.
  PlanBuilder(const StepLimits& limits, int mask_words, bool slot_tables)
      : limits_(limits), mask_words_(mask_words), slot_tables_(slot_tables) {}

  void Clear();
  // Whether another sequence can advance by at least a row.
  bool HasRoom() const;
  // How many rows of its backlog a sequence has slots and pictures for, and the plan has room for
  // if it is to leave `spare` rows and samples. The plan must have room.
  int RowsReady(const Sequence& sequence, int spare = 0) const;
  // Advances a sequence by some of those, and then by its draft, which it shortens to fit.
  void Advance(Sequence& sequence, int rows, int spare = 0);
  void AdvanceModule(Stretch& stretch, const ModuleSpec& module, int rows);
  void AdvanceTower(TowerSteps& tower, int rows);

  const StepWork& work() const { return work_; }
  StepPlan& plan() { return plan_; }
  std::vector<Outcome> TakeOutcomes() { return std::exchange(outcomes_, {}); }

 private:
  int rows_left() const;
  int samples_left() const;
  // Ends a sequence of the plan, whose tokens have been added. Its table is the computed slots of
  // `modules`, and then `slots` without the headings of `media`.
  void EndSequence(std::span<const Stretch> modules, std::span<const int32_t> slots,
                   std::span<const MediaSpan> media, int first_position);
  SampleRequest& AddSample(int row, const SampleRequest& settings);
  void AddScore(Sequence& sequence, int row, int32_t token, Outcome::Kind kind);
  void AddDraw(Sequence& sequence, int row);
  // Follows AddDraw, with a draw for each row after that one.
  void AddDraftDraws(Sequence& sequence);
  void Expect(Sequence& sequence, Outcome::Kind kind);

  StepLimits limits_;
  int mask_words_;
  bool slot_tables_;
  int masks_ = 0;
  std::map<RequestId, int32_t> bias_begins_;  // A request's choices share one copy.
  StepPlan plan_;
  StepWork work_;
  std::vector<Outcome> outcomes_;
};

}  // namespace pando

#endif  // PANDO_WORKER_SCHEDULER_PLAN_BUILDER_H_
