#include "tools/sim/front.h"

#include <iterator>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tools/sim/model.h"

namespace pando::sim {
namespace {

// A router does not know how long an answer will be.
constexpr int kAssumedOutputTokens = 128;

uint64_t SeedOf(int request) { return request; }

}  // namespace

Front::Front(World& world, std::function<void()> on_end)
    : world_(world),
      on_end_(std::move(on_end)),
      process_(world.timeline),
      links_(world, process_, {[this] { PlaceWaiting(); }, std::bind_front(&Front::Lose, this)}),
      waiting_(world.setup.max_waiting) {
  Start();
}

void Front::Start() {
  process_.Start(++starts_);
  budget_.emplace();
  links_.Reset();
}

void Front::Arrive(int request) {
  const TraceRequest& given = world_.trace.requests[request];
  world_.outcome.requests[request].arrival = world_.last_progress = world_.timeline.seconds();
  if (given.prompt_tokens + given.output_tokens > world_.setup.kv_tokens) {
    return End(request, RequestOutcome::End::kRefused);
  }
  auto prompt =
      std::make_shared<router::HashedPrompt>(kFingerprint, "", world_.trace.Tokens(given));
  prompt->output_tokens = kAssumedOutputTokens;
  flights_.try_emplace(request, *budget_).first->second.prompt = std::move(prompt);
  if (process_.runs()) return Offer(request, /*behind_others=*/true);
  process_.After(0, [=, this] { Offer(request, /*behind_others=*/true); });
}

void Front::Offer(int request, bool behind_others) {
  if (!flights_.contains(request)) return;
  if ((!behind_others || waiting_.empty()) && Place(request)) return;
  flights_.at(request).failover.NoteQueued();
  const TraceRequest& given = world_.trace.requests[request];
  if (const auto refused = waiting_.Push(request, given.tenant, given.prompt_tokens)) {
    End(static_cast<int>(*refused), RequestOutcome::End::kRefused);
  }
}

void Front::PlaceWaiting() {
  while (!waiting_.empty() && Place(static_cast<int>(waiting_.Front()))) waiting_.Pop();
}

bool Front::Place(int request) {
  using enum router::Failover::Step::Kind;
  Flight& flight = flights_.at(request);
  router::Failover& failover = flight.failover;
  const absl::Time now = world_.timeline.now();
  router::Failover::Step step = failover.Next(now);
  if (step.kind == kSend && failover.may_ask_more()) {
    absl::StatusOr<router::Route> route =
        links_.balancer().Place({.prompts = {&flight.prompt, 1},
                                 .excluded = failover.excluded(),
                                 .may_wait = !failover.interrupted()},
                                now);
    if (absl::IsResourceExhausted(route.status())) return false;
    if (route.ok()) {
      Send(request, *std::move(route));
      return true;
    }
  }
  if (step.kind == kSend) step = failover.NoGroup(now, links_.last_loss());
  if (step.kind == kGiveUp) End(request, Excuse(flight));
  if (step.kind == kPause) {
    process_.After(absl::ToDoubleSeconds(step.pause) + kLatencySeconds,
                   [=, this] { Offer(request, /*behind_others=*/false); });
  }
  return step.kind != kQueue;
}

void Front::Send(int request, router::Route route) {
  Flight& flight = flights_.at(request);
  const CallId call = flight.call = ++world_.last_call;
  const int group = flight.group = links_.GroupOf(route.group);
  flight.epoch = links_.epoch(group);
  if (!flight.answer.empty()) ++world_.outcome.counts.resumed;
  Group::Order order{.prompt = route.prompt,
                     .output_tokens = world_.trace.requests[request].output_tokens,
                     .seed = SeedOf(request),
                     .earlier_output = flight.answer,
                     .interrupted = flight.failover.interrupted(),
                     .paused = flight.paused,
                     .recurrence = {route.seen.tokens, route.seen.times}};
  if (route.pull) {
    order.pull_from = &world_.groups[links_.GroupOf(route.pull->group)];
    order.pull_tokens = route.pull->tokens;
  }
  order.on_output = [=, this](int cached_tokens, std::vector<int32_t> tokens) {
    links_.ToRouter(group, [=, this, tokens = std::move(tokens)] {
      if (IsOnCall(request, call)) Receive(request, cached_tokens, tokens);
    });
  };
  order.on_end = [=, this](const absl::Status& status) {
    links_.ToRouter(group, [=, this] {
      if (IsOnCall(request, call)) Settle(request, status);
    });
  };
  flight.route = std::move(route);
  links_.ToGroup(group, [call, order = std::move(order)](Group& target) mutable {
    target.Run(call, std::move(order));
  });
}

bool Front::IsOnCall(int request, CallId call) const {
  const auto flight = flights_.find(request);
  return flight != flights_.end() && flight->second.call == call;
}

void Front::Receive(int request, int cached_tokens, const std::vector<int32_t>& tokens) {
  Flight& flight = flights_.at(request);
  flight.answer.insert(flight.answer.end(), tokens.begin(), tokens.end());
  flight.failover.NoteOutput();
  links_.balancer().MarkComputed(flight.route, world_.timeline.now());
  world_.last_progress = world_.timeline.seconds();
  RequestOutcome& outcome = world_.outcome.requests[request];
  if (outcome.first_token >= 0) return;
  outcome.first_token = world_.timeline.seconds();
  outcome.group = flight.group;
  outcome.cached_tokens = cached_tokens;
  outcome.predicted_cached_tokens = flight.route.predicted_cached_tokens;
}

void Front::Settle(int request, const absl::Status& status) {
  using enum RequestOutcome::End;
  Flight& flight = flights_.at(request);
  flight.call = 0;
  links_.balancer().Close(flight.route);
  if (absl::IsUnavailable(status)) {
    Retry(request, router::Ending::kFailed, {absl::StrCat(flight.group), flight.epoch});
  } else if (absl::IsResourceExhausted(status)) {
    Retry(request, router::Ending::kQueueFull, {});
  } else if (!status.ok()) {
    End(request, absl::IsInvalidArgument(status) ? kRefused : kFailed);
  } else {
    const bool wrong = world_.setup.faults > 0 &&
                       flight.answer != Model::Answer(flight.prompt->tokens, SeedOf(request),
                                                      world_.trace.requests[request].output_tokens);
    End(request, wrong ? kWrong : kAnswered);
  }
  PlaceWaiting();
}

void Front::Lose(int group, const router::Suspect& suspect) {
  for (auto next = flights_.begin(); next != flights_.end();) {
    auto& [request, flight] = *next++;
    if (flight.call == 0 || flight.group != group) continue;
    HangUp(flight);
    Retry(request, router::Ending::kLost, suspect);
  }
  PlaceWaiting();
}

void Front::Retry(int request, router::Ending ending, const router::Suspect& suspect) {
  Flight& flight = flights_.at(request);
  if (ending != router::Ending::kQueueFull) {
    flight.losses.push_back(
        {.group = flight.group,
         .epoch = flight.epoch,
         .seconds = world_.timeline.seconds(),
         .died = world_.groups[flight.group].process().epoch() != flight.epoch});
  }
  flight.failover.NoteEnding(flight.route.group, ending, suspect, world_.timeline.now());
  process_.After(0, [=, this] { Offer(request, /*behind_others=*/false); });
}

void Front::HangUp(Flight& flight) {
  const CallId call = std::exchange(flight.call, 0);
  if (call == 0) return;
  links_.balancer().Close(flight.route);
  links_.ToGroup(flight.group, [call](Group& target) { target.Cancel(call); });
}

RequestOutcome::End Front::Excuse(const Flight& flight) const {
  const double patience = absl::ToDoubleSeconds(router::Failover::kDefaultPatience);
  std::set<uint64_t> dead;
  std::set<uint64_t> gone;
  for (const Loss& loss : flight.losses) {
    if (loss.died) dead.insert(loss.epoch);
    if (world_.groups[loss.group].process().epoch() != loss.epoch ||
        links_.ReachableFrom(loss.group) > loss.seconds + patience) {
      gone.insert(loss.epoch);
    }
  }
  if (dead.size() >= 2) return RequestOutcome::End::kTwoDeaths;
  for (int group = 0; group < world_.setup.groups; ++group) {
    if (links_.ReachableFrom(group) > world_.timeline.seconds()) continue;
    return gone.size() >= 2 ? RequestOutcome::End::kTwoLosses : RequestOutcome::End::kFailed;
  }
  return RequestOutcome::End::kNoGroup;
}

void Front::End(int request, RequestOutcome::End end) {
  RequestOutcome& outcome = world_.outcome.requests[request];
  outcome.end = end;
  outcome.last_token = world_.last_progress = world_.timeline.seconds();
  flights_.erase(request);
  on_end_();
}

void Front::Drop(int request, RequestOutcome::End end) {
  HangUp(flights_.at(request));
  waiting_.Remove(request);
  End(request, end);
}

void Front::Kill(double seconds) {
  while (!flights_.empty()) Drop(flights_.begin()->first, RequestOutcome::End::kRouterDied);
  process_.Kill();
  world_.timeline.After(seconds, [this] { Start(); });
}

bool Front::Cancel() {
  if (flights_.empty()) return false;
  Drop(AnyOpen(), RequestOutcome::End::kCancelled);
  return true;
}

bool Front::StopReading(double seconds) {
  if (flights_.empty()) return false;
  const int request = AnyOpen();
  SetPaused(request, true);
  process_.After(seconds, [=, this] { SetPaused(request, false); });
  return true;
}

void Front::SetPaused(int request, bool paused) {
  if (!flights_.contains(request)) return;
  Flight& flight = flights_.at(request);
  flight.paused = paused;
  if (flight.call == 0) return;
  links_.ToGroup(flight.group,
                 [call = flight.call, paused](Group& target) { target.SetPaused(call, paused); });
}

int Front::AnyOpen() {
  return std::next(flights_.begin(), world_.random.Below(static_cast<int>(flights_.size())))->first;
}

}  // namespace pando::sim
