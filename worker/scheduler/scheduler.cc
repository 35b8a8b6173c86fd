// The life of a request. The scheduler_*.cc files have the other methods.

#include "worker/scheduler/scheduler.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace pando {
namespace {

PinQuotas QuotasOf(const SchedulerOptions& options) {
  if (!options.prefix_cache) return {};
  return {.all = static_cast<int>(options.pin_share * options.limits.kv_slots),
          .tenant = static_cast<int>(options.tenant_pin_share * options.limits.kv_slots)};
}

// So that following a guide holds up no step for long. The next token then takes a draw.
constexpr int kMaxForcedInAStep = 64;

absl::Status NotFinite() {
  return absl::InternalError("the model's logits are not finite numbers");
}

bool WantsLogprobs(const Request& request) { return request.spec.sampling.top_logprobs >= 0; }

// Adds the forced tokens, for the listener to hear of once a plan has run. The last token of a
// choice is left to a draw, whose mask allows no other.
absl::Status AddUntold(Sequence& sequence) {
  while (sequence.untold_tokens < kMaxForcedInAStep &&
         std::ssize(sequence.tokens) + 1 < sequence.request->max_length) {
    const std::optional<Guide::Forced> forced = sequence.guide->Next();
    if (!forced || forced->ends) break;
    RETURN_IF_ERROR(sequence.guide->Accept(forced->token));
    sequence.tokens.push_back(forced->token);
    ++sequence.untold_tokens;
    if (WantsLogprobs(*sequence.request)) ++sequence.unscored_tokens;
  }
  return absl::OkStatus();
}

}  // namespace

Scheduler::Scheduler(const SchedulerOptions& options)
    : options_(options),
      memory_(options),
      pins_(QuotasOf(options), memory_.tree(), memory_.host()),
      mover_(options.limits, memory_),
      builder_(options.limits, options.mask_words, options.plans_are_run),
      budget_(cost_, options.limits.max_rows, options.max_token_gap),
      speculator_(options.limits, memory_.tree(), cost_) {}

absl::StatusOr<RequestId> Scheduler::Submit(RequestSpec spec, RequestListener& listener) {
  if (options_.plans_are_run) RETURN_IF_ERROR(CheckPictures(spec));
  const absl::StatusOr<int> in_pool = MaxLength(spec, options_.limits);
  // Another group began its answer, so one with a larger pool than this may go on with it.
  if (!in_pool.ok() && !spec.earlier_outputs.empty()) {
    return absl::ResourceExhaustedError(in_pool.status().message());
  }
  RETURN_IF_ERROR(in_pool.status());
  ASSIGN_OR_RETURN(const int max_length, FitBesidePins(spec, *in_pool));
  RETURN_IF_ERROR(CheckEarlierOutputs(spec, max_length));
  if (!spec.interrupted && open_requests_ - stats_.running_requests >= options_.max_queue) {
    return QueueFullError(options_.max_queue);
  }
  const RequestId id = next_id_++;
  Request& request = *(requests_[id] = std::make_unique<Request>());
  request.id = id;
  request.spec = std::move(spec);
  request.listener = &listener;
  request.max_length = max_length;
  request.next_scored =
      std::max(1, request.spec.score_prompt_from.value_or(request.spec.prompt_tokens()));
  request.arrival = rows_planned_;
  request.open_choices = request.spec.choices;
  request.sequences.resize(request.spec.choices);
  request.spec.earlier_outputs.resize(request.spec.choices);
  for (int choice = 0; choice < request.spec.choices; ++choice) {
    request.sequences[choice].request = &request;
    request.sequences[choice].choice = choice;
  }
  if (!options_.prefix_cache) {
    request.spec.cache_namespace = absl::StrCat(id);
    for (ModuleSpec& module : request.spec.modules)
      absl::StrAppend(&module.cache_namespace, "/", id);
  }
  deadlines_.emplace(request.spec.deadline, id);
  ++open_requests_;

  Begin(request.sequences.front());
  ForgetIfDone(request);
  return id;
}

void Scheduler::Abort(RequestId id, const absl::Status& status) {
  if (Request* request = FindOpen(id)) {
    End(*request, status);
    ForgetIfDone(*request);
  }
}

void Scheduler::Pause(RequestId id) {
  Request* request = FindOpen(id);
  if (request == nullptr || std::exchange(request->paused, true)) return;
  ++stats_.paused_requests;
  for (Sequence& sequence : request->sequences) {
    if (sequence.state == State::kWaiting || sequence.state == State::kRunning) {
      Move(sequence, State::kPaused);
    }
  }
}

void Scheduler::Resume(RequestId id) {
  Request* request = FindOpen(id);
  if (request == nullptr || !std::exchange(request->paused, false)) return;
  --stats_.paused_requests;
  for (Sequence& sequence : request->sequences) {
    if (sequence.state == State::kPaused) Move(sequence, State::kWaiting);
  }
}

std::span<const uint32_t> Scheduler::FillMasks() {
  masks_.clear();
  for (const Outcome& outcome : in_flight_.back().outcomes) {
    if (outcome.mask_begin < 0) continue;
    masks_.resize(outcome.mask_begin + options_.mask_words, ~0U);
    Sequence& sequence = *outcome.sequence;
    if (sequence.state == State::kEnded || sequence.void_draws > 0) continue;
    const std::span<uint32_t> mask = std::span(masks_).last(options_.mask_words);
    if (const absl::Status status = sequence.guide->FillMask(mask); !status.ok()) {
      std::ranges::fill(mask, ~0U);
      End(*sequence.request, status);
    }
  }
  return masks_;
}

int Scheduler::Finish(const StepResult& result, absl::Time now) {
  memory_.SetTime(now_ = now);
  const PlanInFlight& plan = in_flight_.front();
  if (options_.speculation || options_.max_token_gap < absl::InfiniteDuration()) {
    cost_.Learn(plan.work, now - std::max(plan.made, std::exchange(last_finish_, now)));
  }
  if (plan.encodes) options_.tower->Finish(result.features);
  for (const std::function<void()>& action : plan.copies.on_finish) action();
  const SampleResult* next = result.samples.data();
  for (const Outcome& outcome : plan.outcomes) {
    Deliver(outcome, outcome.kind == Outcome::Kind::kPromptDone ? nullptr : next++);
    Request& request = *outcome.sequence->request;
    --request.outcomes_in_flight;
    ForgetIfDone(request);
  }
  const int prompt_rows = plan.prompt_rows + plan.work.tower_rows;
  in_flight_.pop_front();
  return prompt_rows;
}

void Scheduler::Deliver(const Outcome& outcome, const SampleResult* sample) {
  Sequence& sequence = *outcome.sequence;
  Request& request = *sequence.request;
  // A draw can have been planned before the token that ended its choice was known.
  if (sequence.state == State::kEnded) return;
  if (sample == nullptr) {
    EndChoice(sequence);
  } else if (sequence.void_draws > 0) {
    --sequence.void_draws;
  } else if (outcome.kind == Outcome::Kind::kDrawAfterDraft) {
    DeliverAfterDraft(sequence, outcome.draft_index, *sample);
  } else if (sample->token < 0) {
    End(request, NotFinite());
  } else if (outcome.kind == Outcome::Kind::kScore) {
    request.listener->OnPromptToken(*sample);
  } else if (outcome.kind == Outcome::Kind::kScoreForced) {
    TellForced(sequence, *sample);
  } else {
    DeliverDraw(sequence, *sample);
  }
}

void Scheduler::DeliverDraw(Sequence& sequence, const SampleResult& sample) {
  Request& request = *sequence.request;
  --sequence.draws_in_flight;
  while (sequence.untold_tokens > 0) {
    if (!TellForced(sequence, {.token = sequence.tokens.end()[-sequence.untold_tokens]})) return;
  }
  if (!Emit(sequence, sample)) return;
  if (sequence.guide != nullptr && !FollowGuide(sequence)) return;
  Fork(request);
}

void Scheduler::DeliverAfterDraft(Sequence& sequence, int draft_index, const SampleResult& sample) {
  std::vector<int32_t>& draft = sequence.draft;
  if (draft.empty() || draft[draft_index] != sequence.tokens.back()) return draft.clear();
  ++stats_.accepted_tokens;
  // One that was paused meanwhile has given the row's slot back.
  if (sequence.state == State::kRunning) ++sequence.computed;
  if (draft_index + 1 == std::ssize(draft)) draft.clear();
  if (sample.token < 0) return End(*sequence.request, NotFinite());
  Emit(sequence, sample);
}

bool Scheduler::FollowGuide(Sequence& sequence) {
  if (WantsLogprobs(*sequence.request)) {
    const int last = static_cast<int>(sequence.tokens.size()) - 1;
    if (const absl::Status status = AddUntold(sequence); !status.ok()) {
      End(*sequence.request, status);
      return false;
    }
    if (sequence.untold_tokens == 0) return true;
    // If the last row is in flight, it is computed again, to score the first forced token.
    sequence.void_draws += std::exchange(sequence.draws_in_flight, 0);
    sequence.computed = std::min(sequence.computed, last);
    return true;
  }
  for (int count = 0; count < kMaxForcedInAStep; ++count) {
    const std::optional<Guide::Forced> forced = sequence.guide->Next();
    if (!forced) break;
    sequence.void_draws += std::exchange(sequence.draws_in_flight, 0);
    ++stats_.forced_tokens;
    if (!Emit(sequence, {.token = forced->token})) return false;
  }
  return true;
}

bool Scheduler::TellForced(Sequence& sequence, const SampleResult& sample) {
  --sequence.untold_tokens;
  ++stats_.generated_tokens;
  ++stats_.forced_tokens;
  const bool goes_on = sequence.request->listener->OnToken(sequence.choice, sample);
  if (!goes_on) EndChoice(sequence);
  return goes_on;
}

bool Scheduler::Emit(Sequence& sequence, const SampleResult& sample) {
  Request& request = *sequence.request;
  if (sequence.guide != nullptr) {
    if (const absl::Status status = sequence.guide->Accept(sample.token); !status.ok()) {
      End(request, status);
      return false;
    }
  }
  sequence.tokens.push_back(sample.token);
  ++stats_.generated_tokens;
  const bool goes_on = request.listener->OnToken(sequence.choice, sample) &&
                       std::ssize(sequence.tokens) < request.max_length;
  if (!goes_on) EndChoice(sequence);
  return goes_on;
}

void Scheduler::Begin(Sequence& sequence) {
  Request& request = *sequence.request;
  const EarlierOutput earlier = std::move(request.spec.earlier_outputs[sequence.choice]);
  const int length = request.prompt_size() + static_cast<int>(earlier.tokens.size());
  // With no token to draw, the first choice still runs, to cache and score the prompt.
  const bool only_prompt = sequence.choice == 0 && earlier.tokens.empty();
  if (earlier.stopped || (length >= request.max_length && !only_prompt)) {
    EndChoice(sequence);
    return;
  }
  sequence.tokens = request.spec.prompt;
  sequence.tokens.insert(sequence.tokens.end(), earlier.tokens.begin(), earlier.tokens.end());
  if (request.spec.guide != nullptr) {
    if (const absl::Status status = BeginGuide(sequence); !status.ok()) return End(request, status);
  }
  Move(sequence, request.paused ? State::kPaused : State::kWaiting);
}

absl::Status Scheduler::BeginGuide(Sequence& sequence) {
  const Request& request = *sequence.request;
  sequence.guide = request.spec.guide->Clone();
  for (const int32_t token : TokenSpan(sequence.tokens).subspan(request.prompt_size())) {
    RETURN_IF_ERROR(sequence.guide->Accept(token));
  }
  return AddUntold(sequence);
}

void Scheduler::Fork(Request& request) {
  if (std::exchange(request.forked, true)) return;
  for (Sequence& sequence : request.sequences) {
    if (sequence.state == State::kUnforked) Begin(sequence);
  }
}

void Scheduler::EndChoice(Sequence& sequence) {
  Request& request = *sequence.request;
  Move(sequence, State::kEnded);
  request.listener->OnChoiceEnd(sequence.choice);
  if (--request.open_choices == 0) {
    End(request, absl::OkStatus());
  } else {
    Fork(request);
  }
}

void Scheduler::End(Request& request, const absl::Status& status) {
  for (Sequence& sequence : request.sequences) Move(sequence, State::kEnded);
  request.ended = true;
  --open_requests_;
  if (request.paused) --stats_.paused_requests;
  deadlines_.erase({request.spec.deadline, request.id});
  for (const PinClaim& claim : std::exchange(request.claims, {})) pins_.Release(claim);
  if (request.started) pins_.Renew(request.spec.cache_namespace, request.spec.prompt, now_);
  if (!options_.prefix_cache) memory_.Flush();
  request.listener->OnEnd(status);
}

void Scheduler::Move(Sequence& sequence, State state) {
  Request& request = *sequence.request;
  if (sequence.state == State::kWaiting) waiting_.Remove(sequence);
  if (sequence.state == State::kRunning) {
    memory_.Detach(sequence);
    sequence.picture.Drop();
    if (state == State::kEnded) {
      ReportComputed(sequence);
      if (options_.speculation && options_.prefix_cache) speculator_.Remember(sequence);
    }
    running_.erase(std::ranges::find(running_, &sequence));
    if (--request.running_choices == 0) --stats_.running_requests;
  }
  sequence.state = state;
  if (state == State::kWaiting) waiting_.Add(sequence);
  if (state == State::kRunning) {
    running_.push_back(&sequence);
    if (request.running_choices++ == 0) ++stats_.running_requests;
  }
  if (state == State::kEnded) {
    sequence.tokens = std::vector<int32_t>();
    sequence.guide = nullptr;
    sequence.drafter = nullptr;
  }
}

Request* Scheduler::FindOpen(RequestId id) {
  const auto found = requests_.find(id);
  return found == requests_.end() || found->second->ended ? nullptr : found->second.get();
}

void Scheduler::ForgetIfDone(Request& request) {
  if (request.ended && request.outcomes_in_flight == 0) requests_.erase(requests_.find(request.id));
}

}  // namespace pando
