#include "router/policy/failover.h"

#include <algorithm>
#include <utility>

namespace pando::router {
namespace {

// A short outage is noticed to have ended soon, and a long one costs little.
Failover::Step PauseAfter(absl::Duration waited) {
  return {Failover::Step::Kind::kPause,
          std::clamp(waited / 4, absl::Milliseconds(25), absl::Milliseconds(500))};
}

}  // namespace

void Failover::NoteOutput() {
  fruitless_ = 0;
  excluded_.clear();
  full_.clear();
}

void Failover::NoteEnding(GroupId group, Ending ending, Suspect suspect, absl::Time now) {
  excluded_.push_back(group);
  if (ending == Ending::kQueueFull) full_.push_back(group);
  if (ending == Ending::kQueueFull || ending == Ending::kRefused) return;

  if (!std::exchange(interrupted_, true)) interrupted_at_ = now;
  if (ending == Ending::kUnreached) return;
  interrupted_at_ = now;
  stranded_at_ = absl::InfiniteFuture();
  ++fruitless_;
  retry_at_ = budget_.Book(now, own_retry_due_);
  if (ending == Ending::kFailed) suspect.fate = [] { return Fate::kDied; };
  if (ending != Ending::kStopped) toll_.Add(std::move(suspect), now);
}

void Failover::NoteQueued() {
  stranded_at_ = absl::InfiniteFuture();
  for (const GroupId group : std::exchange(full_, {})) std::erase(excluded_, group);
}

Failover::Step Failover::Next(absl::Time now) {
  absl::Status verdict = toll_.Judge(now);
  if (absl::IsUnavailable(verdict)) return PauseAfter(now - interrupted_at_);
  if (!verdict.ok() || fruitless_ >= kMaxAttempts) {
    return {.kind = Step::Kind::kGiveUp, .error = std::move(verdict)};
  }
  if (now < retry_at_) return {Step::Kind::kPause, retry_at_ - now};
  return {};
}

Failover::Step Failover::NoGroup(absl::Time now, absl::Time last_loss) {
  if (!interrupted_ && !full_.empty()) {
    NoteQueued();
    return {Step::Kind::kQueue};
  }
  // A group that is only full will have room, however long that takes.
  stranded_at_ = full_.empty() ? std::min(stranded_at_, now) : now;
  const absl::Time limit = interrupted_ ? stranded_at_ + patience_
                                        : std::min(last_loss + kBlip, stranded_at_ + patience_);
  if (now >= limit) return {Step::Kind::kGiveUp};
  excluded_.clear();
  full_.clear();
  return PauseAfter(now - (interrupted_ ? interrupted_at_ : stranded_at_));
}

}  // namespace pando::router
