#include "router/relay/leg.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "router/relay/explanation.h"
#include "router/request/errors.h"

namespace pando::router {
namespace {

// Enough to get past the groups that one step of an upgrade replaces, and few enough that a full
// fleet is not asked by every request.
constexpr size_t kMaxAttempts = 8;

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
      listener_(std::move(listener)) {}

void Leg::Start() {
  // A prompt that a group has refused has had its turn, and need not queue again.
  const bool must_queue = !retrying_ && services_.room.HasWaiters(job_->request().model);
  if (must_queue || !TryStart()) Wait();
}

bool Leg::TryStart() {
  absl::StatusOr<Dispatch> dispatch = absl::CancelledError();
  if (refused_.size() < kMaxAttempts && !IsCancelled()) dispatch = job_->Place(prompt_, refused_);
  if (!dispatch.ok()) {
    if (!IsCancelled() && (absl::IsResourceExhausted(dispatch.status()) || !full_.empty()))
      return false;
    listener_.on_end(refusal_.ok() ? dispatch.status() : refusal_, {});
    return true;
  }
  if (retrying_) services_.metrics.CountRetry();
  dispatch_ = *std::move(dispatch);
  prompt_logprobs_.clear();
  miss_.reset();
  calls_ = CallParser(dispatch_.encoded->tools);

  // The call can end, and the next attempt begin, before Run returns.
  const int step = ++steps_;
  const std::shared_ptr<Leg> self = shared_from_this();
  const std::shared_ptr<WorkerClient> client = dispatch_.assignment.session->client;
  SetCancel(step, client->Run(dispatch_.order, {std::bind_front(&Leg::Receive, self),
                                                std::bind_front(&Leg::EndAttempt, self)}));
  return true;
}

void Leg::Wait() {
  const absl::StatusOr<int> tokens = job_->Tokens(prompt_);
  if (!tokens.ok()) return listener_.on_end(tokens.status(), {});
  for (const GroupId group : std::exchange(full_, {})) std::erase(refused_, group);
  if (!waiting_since_) waiting_since_ = SteadyNow();
  const int step = ++steps_;
  const std::shared_ptr<Leg> self = shared_from_this();
  SetCancel(step, services_.room.Join({.model = job_->request().model,
                                       .tenant = job_->request().tenant,
                                       .tokens = *tokens,
                                       .since = *waiting_since_,
                                       .deadline = job_->deadline(),
                                       .try_start = std::bind_front(&Leg::TryStart, self),
                                       .give_up = [self](const absl::Status& reason) {
                                         self->listener_.on_end(reason, {});
                                       }}));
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
  const bool first = !usage_;
  if (!first || !output.choices.empty()) usage_ = output.usage;
  if (first && miss != Miss::kNone) miss_ = miss;
  std::ranges::move(output.prompt_logprobs, std::back_inserter(prompt_logprobs_));
  if (output.choices.empty()) return;
  for (Choice& choice : output.choices) calls_.Parse(choice);
  output.prompt = prompt_;
  output.prompt_logprobs = std::exchange(prompt_logprobs_, {});
  if (first) {
    job_->replicas().MarkComputed(dispatch_.assignment);
    const Miss reported = std::exchange(miss_, std::nullopt).value_or(Miss::kNone);
    if (job_->request().layout.empty()) Account(output.usage, reported);
    output.echo = std::move(dispatch_.echo);
  }
  listener_.on_output(dispatch_.assignment.session->address, miss_, std::move(output),
                      std::move(pause));
}

// Works out why no more was cached, and keeps that and the hit for whoever asks.
void Leg::Account(const Usage& usage, Miss reported) {
  const Session& session = *dispatch_.assignment.session;
  const Route& route = dispatch_.assignment.route;
  const EncodedPrompt& encoded = *dispatch_.encoded;
  const int predicted = encoded.TokensOf(route.predicted_cached_tokens);
  Miss miss = job_->replicas().Reconsider(*route.prompt, encoded.KeysOf(usage.cached_tokens),
                                          session, reported);
  const bool held_elsewhere =
      route.best.group != route.group && encoded.TokensOf(route.best.tokens) > usage.cached_tokens;
  // A group that refused the prompt was left out of `best`, and need not have evicted it.
  const bool holder_refused = retrying_ && miss == Miss::kEvicted && reported != miss;
  if (miss != Miss::kNone && (held_elsewhere || holder_refused)) miss = Miss::kRoutedAway;
  miss_ = miss;
  job_->replicas().RecordHolder(*route.prompt, session);

  services_.fleet.Count(session, {usage.prompt_tokens, usage.cached_tokens, predicted});
  services_.metrics.CountMiss(miss);
  Explanation explanation{.model = job_->request().model,
                          .prompt_tokens = usage.prompt_tokens,
                          .cached_tokens = usage.cached_tokens,
                          .miss = miss,
                          .worker = session.address,
                          .prediction = Prediction{predicted, route.reason}};
  explanation.Locate(encoded.parts);
  services_.history.Record(dispatch_.order.request_id, job_->request().tenant,
                           std::move(explanation));
}

void Leg::EndAttempt(absl::Status status) {
  job_->replicas().Close(dispatch_.assignment);
  // A group that stops cancels its calls.
  if (absl::IsUnavailable(status) || (absl::IsCancelled(status) && !IsCancelled())) {
    status = absl::UnavailableError(absl::StrCat("group ", dispatch_.assignment.session->address,
                                                 " is unavailable: ", status.message()));
  }
  const bool lacks_layout = absl::IsNotFound(status) && !job_->request().layout.empty();
  if (usage_ ||
      !(absl::IsUnavailable(status) || absl::IsResourceExhausted(status) || lacks_layout)) {
    services_.room.Wake();
    return listener_.on_end(status, usage_.value_or(Usage()));
  }
  NoteRefusal(std::move(status));
  services_.pool.Post(bytes_, std::bind_front(&Leg::Start, shared_from_this()));
}

void Leg::NoteRefusal(absl::Status status) {
  retrying_ = true;
  refused_.push_back(dispatch_.assignment.route.group);
  if (IsQueueFull(status) && services_.room.is_open()) return full_.push_back(refused_.back());
  if (absl::IsNotFound(status)) {
    status = absl::NotFoundError(absl::StrCat(
        "layout \"", Excerpt(job_->request().layout),
        "\" is not known under this key and cache_salt, or has been forgotten; register it again"));
  }
  if (Weight(status) >= Weight(refusal_)) refusal_ = std::move(status);
}

}  // namespace pando::router
