// The methods of Scheduler that read all of it.

#include <algorithm>

#include "base/status_macros.h"
#include "worker/scheduler/scheduler.h"

namespace pando {
namespace {

absl::Status CheckStretch(const Stretch& stretch, bool running, std::vector<int32_t>& own_slots) {
  if (!running && (!stretch.slots.empty() || stretch.lease.size() + stretch.in_host.size() > 0)) {
    return absl::InternalError("a sequence that is not running holds slots");
  }
  const std::vector<int32_t> path = stretch.lease.Slots();
  if (stretch.computed < std::ssize(path) || stretch.computed > std::ssize(stretch.slots) ||
      !std::equal(path.begin(), path.end(), stretch.slots.begin())) {
    return absl::InternalError("a sequence's slots do not begin with its locked path");
  }
  own_slots.insert(own_slots.end(), stretch.slots.begin() + std::ssize(path), stretch.slots.end());
  return absl::OkStatus();
}

}  // namespace

SchedulerStats Scheduler::Stats() const {
  SchedulerStats stats = stats_;
  stats.waiting_requests = open_requests_ - stats.running_requests;
  stats.pending_prompt_tokens = waiting_.uncached_tokens();
  for (const Sequence* sequence : running_) {
    stats.pending_prompt_tokens +=
        std::max(0, sequence->request->spec.prompt_tokens() - sequence->computed_rows());
  }
  for (const PlanInFlight& plan : in_flight_) stats.pending_prompt_tokens += plan.prompt_rows;
  stats.free_slots = memory_.pool().free();
  stats.evictable_slots = memory_.tree().evictable();
  stats.locked_slots = options_.limits.kv_slots - stats.free_slots - stats.evictable_slots;
  stats.pinned_tokens = pins_.size();
  stats.host_tokens = memory_.host().size();
  stats.queue_room = std::max(0, options_.max_queue - stats.waiting_requests);
  stats.eviction_idle = memory_.tree().NextVictimIdle();
  stats.evicted_tokens = memory_.evicted_tokens();
  return stats;
}

absl::Status Scheduler::CheckInvariants() const {
  std::vector<int32_t> own_slots;
  int running = 0;
  int waiting = 0;
  int paused = 0;
  for (const auto& [id, request] : requests_) {
    if (request->ended && request->outcomes_in_flight == 0) {
      return absl::InternalError("a request is kept after its end");
    }
    if (request->paused && !request->ended) ++paused;
    for (const Sequence& sequence : request->sequences) {
      if (sequence.state == State::kWaiting) ++waiting;
      const bool runs = sequence.state == State::kRunning;
      if (runs) ++running;
      if (sequence.picture.claims() && (!runs || sequence.decoding)) {
        return absl::InternalError("a sequence claims a picture that it has no use for");
      }
      RETURN_IF_ERROR(CheckStretch(sequence, runs, own_slots));
      for (const Stretch& module : sequence.modules) {
        RETURN_IF_ERROR(CheckStretch(module, runs, own_slots));
      }
    }
  }
  if (running != std::ssize(running_) || waiting != waiting_.size()) {
    return absl::InternalError("a sequence is not in the list that its state names");
  }
  if (paused != stats_.paused_requests) return absl::InternalError("pauses are miscounted");
  const RadixTree& host = memory_.host().tree();
  if (running == 0 && in_flight_.empty() && mover_.idle() &&
      std::max(tree().locked(), host.locked()) > pins_.size()) {
    return absl::InternalError("slots are locked while nothing runs");
  }
  RETURN_IF_ERROR(host.CheckInvariants({}));
  return memory_.tree().CheckInvariants(own_slots);
}

}  // namespace pando
