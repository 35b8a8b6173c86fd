#include "router/fleet/follower.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/clock.h"

namespace pando::router {
namespace {

// The pause before reconnecting is this share of the time that the group has been away, so one that
// starts quickly is found quickly, and one that loads for minutes is left in peace.
constexpr int kPauseDivisor = 20;
constexpr absl::Duration kShortestPause = absl::Milliseconds(25);
constexpr absl::Duration kLongestPause = absl::Milliseconds(500);
constexpr absl::Duration kPauseIfUnusable = absl::Seconds(10);
// Silence is counted in ticks, so that a router that was frozen itself blames no group.
constexpr int kTicksOfSilence = 10;

std::atomic<GroupId> next_session_id = 1;

}  // namespace

Follower::Follower(std::string address, ChannelOptions channel, absl::Duration silence,
                   std::shared_ptr<FollowerThreads> threads, Listener listener)
    : address_(std::move(address)),
      channel_(std::move(channel)),
      silence_(silence),
      threads_(std::move(threads)),
      listener_(std::move(listener)),
      away_since_(SteadyNow()) {}

void Follower::Start() {
  Connect();
  Tick();
}

void Follower::Retire() {
  retired_ = true;
  if (session_ == nullptr || !HasRuns()) Stop();
}

void Follower::Stop() {
  stopped_ = true;
  cancel_();
}

void Follower::Connect() {
  if (stopped_) return;
  // A new channel each time, so that neither gRPC's backoff nor its DNS cache delays us.
  session_ = std::make_shared<Session>(
      Session{.id = next_session_id++,
              .address = address_,
              .opened = SteadyNow(),
              .client = std::make_shared<WorkerClient>(address_, channel_)});
  std::erase_if(clients_, [](const auto& client) { return client.expired(); });
  clients_.push_back(session_->client);
  const auto on_report = [self = shared_from_this()](Report report, ReadPause pause) {
    self->threads_->reports.Post(
        [self, report = std::move(report), pause = std::move(pause)]() mutable {
          self->Receive(std::move(report), std::move(pause));
        });
  };
  const auto on_end = [self = shared_from_this()](const CallEnd& end) {
    self->threads_->reports.Post([self, end] { self->Lose(end); });
  };
  cancel_ = session_->client->Watch(on_report, on_end);
}

void Follower::Identify(Report report, ReadPause pause) {
  threads_->identities.Post([self = shared_from_this(), client = session_->client,
                             report = std::move(report), pause = std::move(pause)]() mutable {
    if (self->stopped_) return;
    self->threads_->reports.Post([self, identity = self->threads_->texts.Identify(*client),
                                  report = std::move(report), pause = std::move(pause)]() mutable {
      if (!identity.ok()) return self->Fail(identity.status());
      self->Adopt(*std::move(identity));
      self->Receive(std::move(report), std::move(pause));
    });
  });
}

void Follower::Adopt(Identity identity) {
  if (identity.description.epoch != last_identity_.description.epoch) {
    std::exchange(life_, std::make_shared<Life>())->NoteGone();
  }
  last_identity_ = identity;
  session_->identity = std::move(identity);
  session_->life = life_;
}

void Follower::Receive(Report report, ReadPause pause) {
  if (stopped_ || !failure_.ok()) return;
  const Identity& identity = session_->identity;
  if (identity.text == nullptr) return Identify(std::move(report), std::move(pause));
  if (report.cache.epoch != identity.description.epoch) {
    return Fail(absl::UnavailableError("the group has restarted"));
  }
  silent_ticks_ = 0;
  life_->NoteReport(report, session_->opened, SteadyNow());
  if (retired_) return;
  if (const absl::Status status = listener_.on_report(session_, report); !status.ok()) Fail(status);
}

void Follower::Tick() {
  if (retired_ && !HasRuns()) Stop();
  if (stopped_) return;
  const bool expects_reports = session_ != nullptr && session_->identity.text != nullptr;
  if (expects_reports && ++silent_ticks_ == kTicksOfSilence + 1) {
    const absl::Status silent = absl::UnavailableError(absl::StrCat(
        "it has been silent for ", absl::FormatDuration(silence_), " (--silence-seconds)"));
    Fail(silent);
    for (const std::weak_ptr<WorkerClient>& weak : clients_) {
      if (const auto client = weak.lock()) client->AbandonRuns(silent);
    }
  }
  After(silence_ / kTicksOfSilence, &Follower::Tick);
}

bool Follower::HasRuns() const {
  return std::ranges::any_of(clients_, [](const std::weak_ptr<WorkerClient>& weak) {
    const auto client = weak.lock();
    return client != nullptr && client->HasRuns();
  });
}

void Follower::Fail(const absl::Status& reason) {
  failure_ = reason;
  cancel_();
}

void Follower::Lose(const CallEnd& end) {
  if (stopped_) return;
  absl::Status failure = std::exchange(failure_, absl::OkStatus());
  if (failure.ok()) {
    if (end.ending == Ending::kLost) session_->client->NoteBreak(end.at);
    if (end.ending == Ending::kStopped) life_->NoteEnd(Fate::kSurvived);
    if (end.ending == Ending::kFailed) life_->NoteEnd(Fate::kDied);
    const bool is_loading = end.ending == Ending::kRefused && absl::IsUnavailable(end.status);
    if (is_loading || absl::StrContains(end.status.message(), "Connection refused"))
      life_->NoteGone();
    failure = ExplainConnectFailure(end.status, channel_);
  }
  if (std::exchange(session_, nullptr)->identity.text != nullptr) away_since_ = SteadyNow();
  if (retired_) return Stop();
  listener_.on_lost(failure);
  After(
      absl::IsFailedPrecondition(failure)
          ? kPauseIfUnusable
          : std::clamp((SteadyNow() - away_since_) / kPauseDivisor, kShortestPause, kLongestPause),
      &Follower::Connect);
}

void Follower::After(absl::Duration delay, void (Follower::*method)()) {
  threads_->reports.Post(
      [weak = weak_from_this(), method] {
        if (const auto self = weak.lock()) std::invoke(method, *self);
      },
      delay);
}

}  // namespace pando::router
