#include "router/relay/leg.h"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "router/relay/hit_account.h"
#include "router/request/errors.h"

namespace pando::router {
namespace {

using StepKind = Failover::Step::Kind;

constexpr absl::Duration kUndecidedPause = absl::Milliseconds(20);

bool WasTaken(Ending ending) {
  return ending == Ending::kStopped || ending == Ending::kFailed || ending == Ending::kLost;
}

// Of several groups' refusals, the client gets the one that tells it the most.
int Weight(const absl::Status& refusal) {
  if (absl::IsResourceExhausted(refusal)) return 2;
  return absl::IsNotFound(refusal) ? 1 : 0;
}

}  // namespace

Leg::Leg(const Services& services, std::shared_ptr<Job> job, int prompt, size_t bytes,
         Listener listener)
    : services_(services),
      job_(std::move(job)),
      prompt_(prompt),
      bytes_(bytes),
      listener_(std::move(listener)),
      failover_(services.fleet.retry_budget(), job_->toll(), services.fleet.patience()),
      transcript_(job_->request().sampling.n) {}

void Leg::Start() {
  // A prompt that has been sent has had its turn, and need not queue again.
  const bool must_queue =
      !retrying_ && services_.room.HasWaiters(job_->request().model) && job_->Tokens(prompt_).ok();
  if (must_queue || !TryStart()) Wait();
}

bool Leg::TryStart() {
  if (IsCancelled()) {
    End(absl::CancelledError());
    return true;
  }
  Failover::Step step = failover_.Next(SteadyNow());
  FailoverFailure failure =
      step.error.ok() ? FailoverFailure::kNoProgress : FailoverFailure::kTwoDeaths;
  absl::Status unplaced;
  if (step.kind == StepKind::kSend) {
    absl::StatusOr<Dispatch> dispatch = job_->Place(prompt_, failover_, begun_on_);
    if (dispatch.ok()) {
      Send(*std::move(dispatch));
      return true;
    }
    unplaced = dispatch.status();
    if (absl::IsResourceExhausted(unplaced)) return false;
    if (absl::IsAborted(unplaced)) {
      Pause(kUndecidedPause);
      return true;
    }
    step = absl::IsUnavailable(unplaced)
               ? failover_.NoGroup(SteadyNow(), job_->replicas().last_loss())
               : Failover::Step{StepKind::kGiveUp};
    failure = FailoverFailure::kNoGroup;
  }
  if (step.kind == StepKind::kQueue && services_.room.is_open()) return false;
  if (step.kind == StepKind::kPause) {
    Pause(step.pause);
  } else {
    if (failover_.interrupted()) services_.metrics.CountFailoverFailure(failure);
    End(step.error.ok() ? WhyUnanswered(unplaced, failure) : step.error);
  }
  return true;
}

void Leg::Send(Dispatch dispatch) {
  if (retrying_) services_.metrics.CountRetry();
  if (const std::optional<Ending> cause = std::exchange(uncounted_failover_, std::nullopt)) {
    services_.metrics.CountFailover(*cause);
    job_->CountFailover();
  }
  dispatch_ = std::move(dispatch);
  sent_at_ = SteadyNow();
  answering_ = false;
  prompt_logprobs_.clear();
  if (transcript_.empty()) {
    miss_.reset();
    calls_ = CallParser(dispatch_.encoded->tools);
  } else {
    dispatch_.order.resume = transcript_.Resume();
    dispatch_.order.sampling.prompt_logprobs_from.reset();  // They came with the first output.
  }

  // The call can end, and the next attempt begin, before Run returns.
  const int step = ++steps_;
  const std::shared_ptr<Leg> self = shared_from_this();
  const std::shared_ptr<WorkerClient> client = dispatch_.assignment.session->client;
  SetCancel(step, client->Run(dispatch_.order, {std::bind_front(&Leg::Receive, self),
                                                std::bind_front(&Leg::EndAttempt, self)}));
}

void Leg::Wait() {
  const absl::StatusOr<int> tokens = job_->Tokens(prompt_);
  if (!tokens.ok()) return Pause(absl::ZeroDuration());  // The groups have just changed.
  failover_.NoteQueued();
  if (!waiting_since_) waiting_since_ = SteadyNow();
  const int step = ++steps_;
  const std::shared_ptr<Leg> self = shared_from_this();
  SetCancel(step,
            services_.room.Join({.model = job_->request().model,
                                 .tenant = job_->request().tenant,
                                 .tokens = *tokens,
                                 .since = *waiting_since_,
                                 .deadline = job_->deadline(),
                                 .under_way = prompt_ > 0 || retrying_ || job_->request().continues,
                                 .try_start = std::bind_front(&Leg::TryStart, self),
                                 .give_up = std::bind_front(&Leg::End, self)}));
}

void Leg::Pause(absl::Duration time) {
  // The timer and a cancellation both wake it, and the later of them can outlive the relay.
  struct Sleeper {
    std::shared_ptr<Leg> leg;
    std::atomic<bool> woken = false;
  };
  const auto wake = [sleeper = std::make_shared<Sleeper>(shared_from_this())] {
    if (!sleeper->woken.exchange(true)) std::exchange(sleeper->leg, nullptr)->StartSoon();
  };
  const int step = ++steps_;
  services_.fleet.After(time, wake);
  SetCancel(step, wake);
}

void Leg::StartSoon() {
  services_.pool.Post(bytes_, std::bind_front(&Leg::Start, shared_from_this()));
}

void Leg::SetCancel(int step, const std::function<void()>& cancel) {
  {
    const absl::MutexLock lock(mutex_);
    if (step > cancel_step_) {
      cancel_step_ = step;
      cancel_ = cancel;
    }
    if (!cancelled_) return;
  }
  cancel();
}

void Leg::Cancel() {
  std::function<void()> cancel;
  {
    const absl::MutexLock lock(mutex_);
    cancelled_ = true;
    cancel = cancel_;
  }
  if (cancel) cancel();
}

bool Leg::IsCancelled() {
  const absl::MutexLock lock(mutex_);
  return cancelled_;
}

void Leg::Receive(Output output, Miss miss, ReadPause pause) {
  const bool first = transcript_.empty();
  if (first && miss != Miss::kNone) miss_ = miss;
  std::ranges::move(output.prompt_logprobs, std::back_inserter(prompt_logprobs_));
  transcript_.Add(output);
  if (output.choices.empty()) return;
  for (Choice& choice : output.choices) calls_.Parse(choice);
  output.prompt = prompt_;
  output.prompt_logprobs = std::exchange(prompt_logprobs_, {});
  if (!std::exchange(answering_, true)) {
    job_->replicas().MarkComputed(dispatch_.assignment);
    failover_.NoteOutput();
  }
  if (first) {
    begun_on_ = dispatch_.assignment.route;
    const Miss reported = std::exchange(miss_, std::nullopt).value_or(Miss::kNone);
    if (job_->request().layout.empty()) {
      miss_ = AccountForHit(services_, *job_, dispatch_, output.usage, reported, retrying_);
    }
    output.echo = std::move(dispatch_.echo);
  }
  listener_.on_output(dispatch_.assignment.session->address, miss_, std::move(output),
                      std::move(pause));
}

void Leg::EndAttempt(CallEnd end) {
  const Session& session = *dispatch_.assignment.session;
  if (end.ending == Ending::kLost && !answering_ && session.life->WasSilentAt(sent_at_)) {
    end.ending = Ending::kUnreached;
  }
  job_->Close(dispatch_, end.ending == Ending::kFinal || WasTaken(end.ending));
  if (end.ending == Ending::kFinal || transcript_.complete() || IsCancelled()) {
    return EndForGood(end);
  }
  retrying_ = true;
  failover_.NoteEnding(session.id, end.ending,
                       {session.address, session.identity.description.epoch,
                        std::bind_front(&Life::FateSince, session.life, end.at)},
                       SteadyNow());
  if (WasTaken(end.ending)) uncounted_failover_ = end.ending;
  if (end.ending != Ending::kQueueFull || !services_.room.is_open()) NoteRefusal(end.status);
  StartSoon();
}

void Leg::EndForGood(const CallEnd& end) {
  services_.room.Wake();
  Usage usage = transcript_.usage();
  // Or a client could have prompts computed for nothing, by leaving before the first token.
  const bool left = absl::IsCancelled(end.status) || absl::IsDeadlineExceeded(end.status);
  if (left && transcript_.empty()) {
    const EncodedPrompt& encoded = *dispatch_.encoded;
    usage = {static_cast<int>(encoded.tokens().size()),
             encoded.TokensOf(dispatch_.assignment.route.predicted_cached_tokens)};
  }
  const bool only_status_is_lost = end.ending != Ending::kFinal && transcript_.complete();
  listener_.on_end(only_status_is_lost ? absl::OkStatus() : end.status, usage);
}

void Leg::NoteRefusal(absl::Status status) {
  if (absl::IsNotFound(status)) {
    status = absl::NotFoundError(absl::StrCat(
        "layout \"", Excerpt(job_->request().layout),
        "\" is not known under this key and cache_salt, or has been forgotten; register it again"));
  } else if (!absl::IsResourceExhausted(status)) {
    status = absl::UnavailableError(absl::StrCat("group ", dispatch_.assignment.session->address,
                                                 " is unavailable: ", status.message()));
  }
  if (Weight(status) >= Weight(refusal_)) refusal_ = std::move(status);
}

absl::Status Leg::WhyUnanswered(const absl::Status& unplaced, FailoverFailure failure) const {
  if (refusal_.ok()) return unplaced;
  if (!failover_.interrupted() || absl::IsNotFound(refusal_)) return refusal_;
  if (failure == FailoverFailure::kNoProgress) {
    return absl::UnavailableError(absl::StrCat("the request was cut off ", Failover::kMaxAttempts,
                                               " times with no output between; ",
                                               refusal_.message()));
  }
  return absl::UnavailableError(
      absl::StrCat("no group took the request over within ",
                   absl::FormatDuration(services_.fleet.patience()), " (--failover-seconds)",
                   begun_on_ || job_->request().candidates
                       ? ", of those with the weights, tokenizer and template that it began on; "
                       : "; ",
                   refusal_.message()));
}

void Leg::End(const absl::Status& status) { listener_.on_end(status, transcript_.usage()); }

}  // namespace pando::router
