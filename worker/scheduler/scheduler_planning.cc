// Scheduler::Plan and its parts.

#include <algorithm>
#include <span>

#include "worker/scheduler/scheduler.h"

namespace pando {
namespace {

// Two prompts that could start together do, unless they share this many uncached tokens. Otherwise
// a common first word would make a batch start one by one.
constexpr int kTokensWorthWaitingFor = 8;
// Bounds what a step spends on sequences that cannot start yet.
constexpr int kMaxPassedOver = 64;
// Enough to keep the tower busy. More sequences that wait for it would only hold seats and slots.
constexpr int kMaxAwaitedPictures = 4;

// The index of the first picture that goes on past so many rows.
ptrdiff_t FirstUncomputed(const RequestSpec& spec, int rows) {
  const auto end_of = [](const MediaSpan& span) { return span.offset + span.tokens; };
  return std::ranges::upper_bound(spec.media, rows, {}, end_of) - spec.media.begin();
}

// Whether the sequence waits for something of the kind that this placeholder stands for.
bool Awaits(const Sequence& sequence, int32_t placeholder) {
  if (!sequence.picture.waits()) return false;
  const RequestSpec& spec = sequence.request->spec;
  return spec.placeholders[FirstUncomputed(spec, sequence.computed_rows())] == placeholder;
}

// Whether `most` of `others` wait for a kind that the request needs after its `cached` keys.
// Pictures and clips count apart, because a clip can take a minute to decode.
bool MustQueueForTower(const Request& request, int cached, int most,
                       std::span<Sequence* const> others) {
  const std::vector<int32_t>& kinds = request.spec.placeholders;
  const auto first = kinds.begin() + FirstUncomputed(request.spec, request.RowsOf(cached));
  return std::any_of(first, kinds.end(), [&](int32_t kind) {
    return std::ranges::count_if(
               others, [&](const Sequence* other) { return Awaits(*other, kind); }) >= most;
  });
}

// Whether any of `others` is computing the `count` tokens after the sequence's `cached` ones.
bool AreComing(const Sequence& sequence, int cached, int count, std::span<Sequence* const> others) {
  const TokenSpan key = sequence.reusable();
  const int end = cached + count;
  return end <= std::ssize(key) && std::ranges::any_of(others, [&](const Sequence* other) {
           const RequestSpec& spec = other->request->spec;
           // The uncached part comes first because it is short, and most likely to differ.
           return end <= std::ssize(spec.prompt) &&
                  std::equal(key.begin() + cached, key.begin() + end,
                             spec.prompt.begin() + cached) &&
                  spec.cache_namespace == sequence.request->spec.cache_namespace &&
                  std::equal(key.begin(), key.begin() + cached, spec.prompt.begin());
         });
}

// Whether any of `others` has yet to put one of the sequence's modules in the tree.
bool IsModuleComing(const Sequence& sequence, std::span<Sequence* const> others) {
  for (const ModuleSpec& wanted : sequence.request->spec.modules) {
    for (const Sequence* other : others) {
      for (size_t i = 0; i < other->modules.size(); ++i) {
        const ModuleSpec& module = other->request->spec.modules[i];
        if (other->modules[i].lease.size() < std::ssize(module.tokens) &&
            module.cache_namespace == wanted.cache_namespace && module.tokens == wanted.tokens) {
          return true;
        }
      }
    }
  }
  return false;
}

}  // namespace

const StepPlan* Scheduler::Plan(absl::Time now) {
  memory_.SetTime(now_ = now);
  pins_.Expire(now);
  while (!deadlines_.empty() && deadlines_.begin()->first <= now) {
    Abort(deadlines_.begin()->second, absl::DeadlineExceededError("the deadline has passed"));
  }
  if (plans_in_flight() >= options_.limits.plans_in_flight) return nullptr;
  // Where a sequence goes on from depends on how much of its draft is accepted.
  if (!in_flight_.empty() && in_flight_.back().work.drafts) return nullptr;

  while (true) {
    const StepPlan* plan = MakePlan();
    if (failed_.empty()) return plan;
    for (const auto& [id, status] : std::exchange(failed_, {})) Abort(id, status);
    if (plan != nullptr) return plan;
  }
}

const StepPlan* Scheduler::MakePlan() {
  builder_.Clear();
  prefilling_.clear();
  in_flight_.emplace_back();
  const int64_t preemptions = stats_.preemptions;
  AdvanceDecoding();
  pins_.MoveToHost(memory_.batch());
  AdvancePrefilling();
  mover_.Advance(KvMemory::kGrowth * static_cast<int>(running_.size()));
  if (stats_.preemptions == preemptions || running_.empty()) Admit();
  AdvanceTower();
  PublishPrefilled();
  return ClosePlan();
}

void Scheduler::AdvanceDecoding() {
  if (options_.speculation) speculator_.Draft(running_, budget_.target_seconds());
  // There is room for a row of each: Admit sees to that. Preemption shortens the list from its end.
  for (size_t i = 0; i < running_.size(); ++i) {
    Sequence& sequence = *running_[i];
    if (sequence.backlog() == 0) continue;
    if (!sequence.decoding) {
      prefilling_.push_back(&sequence);
      continue;
    }
    while (sequence.state == State::kRunning && !memory_.Grow(sequence)) {
      running_.back()->draft.clear();
      Move(*running_.back(), State::kWaiting);
      ++stats_.preemptions;
    }
    if (sequence.state == State::kRunning) {
      const int spare = static_cast<int>(running_.size() - i - 1);
      builder_.Advance(sequence, builder_.RowsReady(sequence, spare), spare);
      stats_.drafted_tokens += std::ssize(sequence.draft);
    }
  }
}

void Scheduler::AdvancePrefilling() {
  for (Sequence* sequence : prefilling_) {
    if (sequence->picture.waits()) FeedPicture(*sequence);
  }
  budget_.Open(builder_.work(), /*tower_is_awaited=*/AwaitedPictures() > 0);
  for (Sequence* sequence : prefilling_) Prefill(*sequence);
}

void Scheduler::Admit() {
  const int max_running = std::min(options_.limits.max_rows, options_.limits.max_samples);
  const auto has_room = [&] {
    return builder_.HasRoom() && !budget_.spent() && std::ssize(running_) < max_running;
  };
  if (!has_room()) return;
  waiting_.Refresh();

  const size_t continuing = prefilling_.size();
  const int max_awaited = std::clamp(max_running / 4, 1, kMaxAwaitedPictures);
  // Requests of many choices together leave a quarter of the seats to others.
  const auto is_wide = [&](const Sequence* one) {
    return one->request->spec.choices >= std::max(2, max_running / 4);
  };
  auto wide_seats = max_running - max_running / 4 - std::ranges::count_if(running_, is_wide);
  const Request* outgrown = nullptr;
  int passed_over = 0;
  for (auto next = waiting_.begin(); next != waiting_.end() && has_room();) {
    Sequence& sequence = **next++;
    Request& request = *sequence.request;
    if (&request == outgrown || (wide_seats <= 0 && is_wide(&sequence))) continue;
    const CachedPrefix cached = memory_.Peek(sequence);
    if (AreComing(sequence, cached.device.tokens, 1, std::span(prefilling_).first(continuing)) ||
        AreComing(sequence, cached.device.tokens, kTokensWorthWaitingFor, prefilling_) ||
        IsModuleComing(sequence, prefilling_) ||
        MustQueueForTower(request, cached.tokens(), max_awaited, prefilling_)) {
      if (++passed_over == kMaxPassedOver) return;
      continue;
    }
    // Nothing passes a sequence that waits for memory, or small ones would starve a large one.
    if (sequence.draws_in_flight > 0) return;
    const int headroom = KvMemory::kGrowth * static_cast<int>(running_.size());
    const KvMemory::Attached attached = memory_.Attach(sequence, headroom);
    if (attached == KvMemory::Attached::kNoRoom && OnlyPinsHoldSlots()) {
      GiveWayToPins(sequence);
      next = waiting_.begin();
      continue;
    }
    // But others pass a choice whose siblings run, or it would hold them up until all have ended.
    if (attached == KvMemory::Attached::kNoRoom && request.running_choices > 0) {
      outgrown = &request;
      continue;
    }
    if (attached != KvMemory::Attached::kYes) return;

    Move(sequence, State::kRunning);
    if (is_wide(&sequence)) --wide_seats;
    if (!std::exchange(request.started, true)) Start(sequence, cached);
    prefilling_.push_back(&sequence);
    Prefill(sequence);
  }
}

void Scheduler::Prefill(Sequence& sequence) {
  if (!memory_.Restore(sequence)) return;
  FeedPicture(sequence);
  const auto take_rows = [&](int wanted, int context, bool scored) {
    if (wanted == 0 || !builder_.HasRoom()) return 0;
    return budget_.TakeRows(builder_.work(), wanted, context, scored);
  };
  const Request& request = *sequence.request;
  int& prompt_rows = in_flight_.back().prompt_rows;
  bool modules_are_ready = true;
  for (size_t i = 0; i < sequence.modules.size(); ++i) {
    const ModuleSpec& module = request.spec.modules[i];
    Stretch& stretch = sequence.modules[i];
    const int left = static_cast<int>(module.tokens.size()) - stretch.computed;
    if (left > 0) modules_are_ready = false;
    if (const int rows = take_rows(left, stretch.computed, /*scored=*/false); rows > 0) {
      builder_.AdvanceModule(stretch, module, rows);
      prompt_rows += rows;
    }
  }
  if (!modules_are_ready) return;
  const int wanted = builder_.RowsReady(sequence);
  if (const int rows = take_rows(wanted, sequence.context(), request.scoring()); rows > 0) {
    builder_.Advance(sequence, rows);
    prompt_rows += rows;
    FeedPicture(sequence);
  }
}

void Scheduler::FeedPicture(Sequence& sequence) {
  const Request& request = *sequence.request;
  absl::Status status = sequence.picture.Update(request.spec, sequence.computed_rows());
  if (!status.ok()) failed_.emplace_back(request.id, std::move(status));
}

int Scheduler::AwaitedPictures() const {
  return static_cast<int>(std::ranges::count_if(
      prefilling_, [](const Sequence* sequence) { return sequence->picture.waits(); }));
}

void Scheduler::AdvanceTower() {
  if (options_.tower == nullptr) return;
  const int rows = budget_.TowerRows(builder_.work());
  if (rows > 0) builder_.AdvanceTower(*options_.tower, rows);
}

// Only once the plan is whole, so that no sequence reads what another writes in the same plan.
void Scheduler::PublishPrefilled() {
  for (Sequence* sequence : prefilling_) {
    Request& request = *sequence->request;
    memory_.Publish(*sequence, std::min(sequence->computed, request.prompt_size()));
    for (const PinClaim& claim : request.claims) {
      if (claim.tokens <= sequence->lease.size()) pins_.Secure(claim);
    }
  }
}

const StepPlan* Scheduler::ClosePlan() {
  StepPlan& plan = builder_.plan();
  CopyBatch copies = memory_.TakeBatch();
  if (plan.forward.rows() == 0 && plan.encode.empty() && copies.empty()) {
    in_flight_.pop_back();
    // What reads the host tier waits only for the plans before.
    for (std::function<void()>& action : copies.on_finish) {
      if (in_flight_.empty()) {
        action();
      } else {
        in_flight_.back().copies.on_finish.push_back(std::move(action));
      }
    }
    return nullptr;
  }
  plan.exports = std::move(copies.exports);
  plan.imports = std::move(copies.imports);
  rows_planned_ += plan.forward.rows();
  if (plan.forward.rows() > 0) ++stats_.steps;
  PlanInFlight& record = in_flight_.back();
  record.outcomes = builder_.TakeOutcomes();
  record.copies = std::move(copies);
  record.encodes = !plan.encode.empty();
  record.work = builder_.work();
  record.work.copies = static_cast<int>(plan.exports.size() + plan.imports.size());
  record.made = now_;
  return &plan;
}

}  // namespace pando
