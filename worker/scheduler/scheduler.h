#ifndef PANDO_WORKER_SCHEDULER_SCHEDULER_H_
#define PANDO_WORKER_SCHEDULER_SCHEDULER_H_

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <set>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "kernels/step.h"
#include "worker/cache/radix_tree.h"
#include "worker/executor/executor.h"
#include "worker/scheduler/kv_memory.h"
#include "worker/scheduler/kv_mover.h"
#include "worker/scheduler/options.h"
#include "worker/scheduler/pin_table.h"
#include "worker/scheduler/plan_builder.h"
#include "worker/scheduler/request.h"
#include "worker/scheduler/sequence.h"
#include "worker/scheduler/speculator.h"
#include "worker/scheduler/step_budget.h"
#include "worker/scheduler/step_cost.h"
#include "worker/scheduler/waiting_queue.h"

namespace pando {

struct SchedulerStats {
  int running_requests = 0;
  int waiting_requests = 0;  // Preempted and paused ones too.
  int paused_requests = 0;
  int64_t pending_prompt_tokens = 0;  // Of waiting and running requests, and of plans in flight.
  int free_slots = 0;
  int evictable_slots = 0;
  int locked_slots = 0;
  int pinned_tokens = 0;
  int host_tokens = 0;
  int queue_room = 0;
  absl::Duration eviction_idle;  // How long the next victim has gone unused.

  // Totals. A request's prompt counts once, when it starts.
  int64_t prompt_tokens = 0;
  int64_t cached_prompt_tokens = 0;
  std::array<int64_t, kKvSources> cached_by_source = {};
  int64_t generated_tokens = 0;
  int64_t forced_tokens = 0;  // Those of them that took no draw.
  int64_t drafted_tokens = 0;
  int64_t accepted_tokens = 0;  // Those of them that the model then drew.
  int64_t refused_pins = 0;
  int64_t evicted_tokens = 0;
  int64_t preemptions = 0;
  int64_t steps = 0;
};

// What the cache has of some tokens, each as the length of a prefix.
struct FoundPrefix {
  int device = 0;
  int host = 0;
  int pinned = 0;
  Miss miss = Miss::kNone;
};

// Decides which sequences advance by how many tokens in each step. A state machine with no threads,
// clock or device. Not thread-safe. Any method may be called while plans are in flight.
class Scheduler {
 public:
  explicit Scheduler(const SchedulerOptions& options);

  // The listener must live until its OnEnd, which may come before this returns. After an error it
  // hears nothing: InvalidArgument for a request that can never fit, ResourceExhausted for a full
  // queue or for one that does not fit beside the pins.
  absl::StatusOr<RequestId> Submit(RequestSpec spec, RequestListener& listener);
  // These three do nothing to a request that has ended.
  void Abort(RequestId id, const absl::Status& status);
  // A paused request holds no slots: its KV stays in the cache for as long as there is room.
  void Pause(RequestId id);
  void Resume(RequestId id);

  // The next step, valid until the next call. The caller must run it. Null if there is nothing to
  // do, if as many plans are in flight as the limits allow, or if one of them verifies a draft.
  const StepPlan* Plan(absl::Time now);
  // The masks of the newest plan, if they are to follow it. All older plans must have finished.
  std::span<const uint32_t> FillMasks();
  // Takes the result of the oldest plan in flight. Returns how many of its rows were prefill, with
  // those that the tower's work counts as.
  int Finish(const StepResult& result, absl::Time now);
  int plans_in_flight() const { return static_cast<int>(in_flight_.size()); }

  // Later calls of Plan and Finish carry these out. kv_path.h has the contract.
  void Export(KvMove move) { mover_.Export(std::move(move)); }
  void Import(KvMove move) { mover_.Import(std::move(move)); }
  void StopMoves() { mover_.Stop(); }

  FoundPrefix Find(std::string_view cache_namespace, TokenSpan tokens) const;
  // Paths of about `max_tokens` distinct tokens: pinned ones, then the hottest. None is private.
  std::vector<KvPath> Paths(int64_t max_tokens);
  // Pins a path on its own terms. False if it is not all cached, or does not fit the quotas.
  bool Pin(const KvPath& path);
  // Drops the pins and all that is not in use. Returns how many tokens that was.
  int Flush();
  // The caller must take them from time to time.
  std::vector<BlockEvent> TakeEvents() { return memory_.TakeEvents(); }
  // What the events so far add up to.
  std::vector<BlockEvent> Snapshot() const;

  const RadixTree& tree() const { return memory_.tree(); }
  SchedulerStats Stats() const;
  // Only the totals of Stats, at no cost.
  const SchedulerStats& totals() const { return stats_; }
  absl::Status CheckInvariants() const;

 private:
  using State = Sequence::State;
  struct PlanInFlight {
    std::vector<Outcome> outcomes;
    int prompt_rows = 0;
    CopyBatch copies;
    bool encodes = false;
    StepWork work;
    absl::Time made;
  };

  // The parts of Plan.
  const StepPlan* MakePlan();
  void AdvanceDecoding();
  void AdvancePrefilling();
  void Admit();
  void Prefill(Sequence& sequence);
  void FeedPicture(Sequence& sequence);
  int AwaitedPictures() const;
  void AdvanceTower();
  void PublishPrefilled();
  const StepPlan* ClosePlan();

  // Those that concern the cache.
  absl::StatusOr<int> FitBesidePins(const RequestSpec& spec, int max_length) const;
  bool OnlyPinsHoldSlots();
  // Ends a waiting sequence that pins, made after it was accepted, have left no room for.
  void GiveWayToPins(Sequence& sequence);
  // Counts a request's hit, settles its pins and tells its listener.
  void Start(Sequence& sequence, const CachedPrefix& cached);
  void CountHit(const RequestSpec& spec, int on_device, int cached);
  void ReportComputed(const Sequence& sequence);

  void Deliver(const Outcome& outcome, const SampleResult* sample);
  void DeliverDraw(Sequence& sequence, const SampleResult& sample);
  void DeliverAfterDraft(Sequence& sequence, int draft_index, const SampleResult& sample);
  // These three return whether the choice goes on. Emit adds a token and tells the listener, and
  // TellForced tells it of the first untold one.
  bool Emit(Sequence& sequence, const SampleResult& sample);
  bool FollowGuide(Sequence& sequence);
  bool TellForced(Sequence& sequence, const SampleResult& sample);
  // Brings in a choice that has no tokens yet.
  void Begin(Sequence& sequence);
  absl::Status BeginGuide(Sequence& sequence);
  void Fork(Request& request);
  void EndChoice(Sequence& sequence);
  // The one way out, for every request.
  void End(Request& request, const absl::Status& status);
  // The one place where a sequence changes state, and so the only one where it gives up its slots.
  void Move(Sequence& sequence, State state);
  Request* FindOpen(RequestId id);
  void ForgetIfDone(Request& request);

  SchedulerOptions options_;
  KvMemory memory_;
  PinTable pins_;
  KvMover mover_;
  WaitingQueue waiting_{memory_};
  PlanBuilder builder_;
  StepCost cost_;
  StepBudget budget_;
  Speculator speculator_;
  absl::flat_hash_map<RequestId, std::unique_ptr<Request>> requests_;
  std::vector<Sequence*> running_;     // In the order in which they started.
  std::vector<Sequence*> prefilling_;  // Within Plan: those that are not just decoding.
  std::vector<std::pair<RequestId, absl::Status>> failed_;  // Within Plan: by a picture.
  std::deque<PlanInFlight> in_flight_;
  std::set<std::pair<absl::Time, RequestId>> deadlines_;
  std::vector<uint32_t> masks_;
  absl::Time now_;  // Of the last Plan or Finish.
  absl::Time last_finish_ = absl::InfinitePast();
  RequestId next_id_ = 1;
  int64_t rows_planned_ = 0;
  int open_requests_ = 0;
  SchedulerStats stats_;  // The totals, and running_requests.
};

}  // namespace pando

#endif  // PANDO_WORKER_SCHEDULER_SCHEDULER_H_
