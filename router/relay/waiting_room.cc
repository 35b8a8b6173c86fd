#include "router/relay/waiting_room.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/clock.h"
#include "base/format.h"
#include "router/request/refusal.h"

namespace pando::router {
namespace {

// How often limits of time are checked, and waiters tried though nothing has woken the room.
constexpr absl::Duration kTick = absl::Milliseconds(50);
// With its text, a waiting token takes about 12 bytes.
constexpr int64_t kMaxTenantTokens = 4'000'000;

// Enough that a tenant keeps its share of the groups.
constexpr int kShortQueue = 8;
// Prompts that are under way may fill this many times the room again.
constexpr int kSpareRooms = 3;
constexpr absl::Duration kLongestRetryDelay = absl::Seconds(30);

// In half the time that prompts wait, half of them have gone, and no group has run dry.
absl::Status NoRoom(std::string_view limit, std::string_view detail, absl::Duration recent_wait) {
  return Refusal(limit, absl::StrCat("every group is full, and ", detail),
                 std::clamp(recent_wait / 2, kUsualRetryDelay, kLongestRetryDelay));
}

absl::Status TooManyTokens(absl::Duration recent_wait) {
  return NoRoom(
      "waiting_tokens",
      absl::StrCat("at most ", WithCommas(kMaxTenantTokens), " tokens of one tenant can wait"),
      recent_wait);
}

}  // namespace

WaitingRoom::WaitingRoom(const WaitLimits& limits, Metrics& metrics)
    : limits_(limits), metrics_(metrics), thread_([this] { Serve(); }) {}

WaitingRoom::~WaitingRoom() {
  {
    const absl::MutexLock lock(mutex_);
    stopping_ = true;
  }
  thread_.join();
}

bool WaitingRoom::HasWaiters(const std::string& model) {
  const absl::MutexLock lock(mutex_);
  const auto line = lines_.find(model);
  return line != lines_.end() && !line->second.queue.empty();
}

int WaitingRoom::size() {
  const absl::MutexLock lock(mutex_);
  return static_cast<int>(waiters_.size());
}

absl::Status WaitingRoom::Admit(const std::string& model, const std::string& tenant) {
  const absl::MutexLock lock(mutex_);
  const auto found = lines_.find(model);
  if (found == lines_.end() || found->second.queue.empty()) return absl::OkStatus();
  Line& line = found->second;
  if (line.queue.IsFullFor(tenant)) return TooManyPrompts(line);
  if (line.queue.SizeOf(tenant) < kShortQueue) return absl::OkStatus();
  if (!line.patience[tenant].HasRunOut(SteadyNow())) return absl::OkStatus();
  return NoRoom("clients_leaving", "most of this tenant's clients give up before they are answered",
                line.recent_wait);
}

void WaitingRoom::NoteEnd(const std::string& model, const std::string& tenant, bool given_up) {
  const absl::MutexLock lock(mutex_);
  const auto line = lines_.find(model);
  if (line == lines_.end() || line->second.queue.SizeOf(tenant) < kShortQueue) return;
  line->second.patience[tenant].NoteEnd(given_up, SteadyNow());
}

std::function<void()> WaitingRoom::Join(Waiter waiter) {
  const absl::MutexLock lock(mutex_);
  const Id id = next_id_++;
  const Waiter& joined = *(waiters_[id] = std::make_shared<Waiter>(std::move(waiter)));
  metrics_.CountWaitStart();
  Line& line = lines_.try_emplace(joined.model, Line{FairQueue(limits_.prompts)}).first->second;
  if (line.queue.empty()) line.recent_wait /= 2;  // So that a past overload is forgotten.
  const int spare = joined.under_way ? kSpareRooms * std::min(limits_.prompts, 1 << 20) : 0;
  tenant_tokens_[joined.tenant] += joined.tokens;
  if (tenant_tokens_[joined.tenant] > kMaxTenantTokens * (joined.under_way ? 1 + kSpareRooms : 1)) {
    Dismiss(id, TooManyTokens(line.recent_wait));
  } else if (const auto refused = line.queue.Push(id, joined.tenant, joined.tokens, spare)) {
    Dismiss(*refused, TooManyPrompts(line));
  }
  return [this, id] {
    const absl::MutexLock lock(mutex_);
    Dismiss(id, absl::CancelledError());
  };
}

void WaitingRoom::Wake() {
  const absl::MutexLock lock(mutex_);
  woken_ |= !waiters_.empty();
}

void WaitingRoom::Serve() {
  const auto has_work = [this] { return stopping_ || !waiters_.empty() || !dismissed_.empty(); };
  const auto is_urgent = [this] { return stopping_ || woken_ || !dismissed_.empty(); };
  absl::Time next_check = absl::InfinitePast();
  while (true) {
    decltype(dismissed_) dismissed;
    std::vector<Line*> lines;
    {
      const absl::MutexLock lock(mutex_);
      mutex_.Await(absl::Condition(&has_work));
      mutex_.AwaitWithTimeout(absl::Condition(&is_urgent), kTick);
      if (stopping_) return;
      woken_ = false;
      if (SteadyNow() >= next_check) {
        next_check = SteadyNow() + kTick;
        DismissOverdue();
      }
      dismissed.swap(dismissed_);
      for (auto& [model, line] : lines_) lines.push_back(&line);
    }
    for (const auto& [waiter, reason] : dismissed) waiter->give_up(reason);
    for (Line* line : lines) StartWhatFits(*line);
  }
}

void WaitingRoom::StartWhatFits(Line& line) {
  FairQueue& queue = line.queue;
  // No more than wait now, since one that a group refuses comes back.
  for (int left = size(); left > 0; --left) {
    Id id = 0;
    std::shared_ptr<Waiter> waiter;
    {
      const absl::MutexLock lock(mutex_);
      if (queue.empty()) return;
      id = queue.Front();
      waiter = waiters_.at(id);
    }
    if (!waiter->try_start()) return;
    const absl::MutexLock lock(mutex_);
    if (!queue.empty() && queue.Front() == id) queue.Pop();
    line.recent_wait += (SteadyNow() - waiter->since - line.recent_wait) / 8;
    // It may have been dismissed while it started. That comes too late.
    if (Take(id) == nullptr) {
      std::erase_if(dismissed_, [&](const auto& entry) { return entry.first == waiter; });
    }
  }
}

absl::Status WaitingRoom::TooManyPrompts(const Line& line) const {
  return NoRoom(
      "max_waiting",
      absl::StrCat(WithCommas(limits_.prompts), " prompts wait at the router (--max-waiting)"),
      line.recent_wait);
}

void WaitingRoom::DismissOverdue() {
  const absl::Time oldest = SteadyNow() - limits_.time;
  const absl::Time now = absl::Now();
  std::vector<std::pair<Id, bool>> overdue;
  for (const auto& [id, waiter] : waiters_) {
    const bool past_deadline = waiter->deadline <= now;
    if (past_deadline || waiter->since <= oldest) overdue.emplace_back(id, past_deadline);
  }
  for (const auto& [id, past_deadline] : overdue) {
    Dismiss(id,
            past_deadline
                ? absl::DeadlineExceededError("the deadline passed while every group was full")
                : NoRoom("max_wait_seconds",
                         absl::StrCat("the prompt has waited ", absl::FormatDuration(limits_.time),
                                      " (--max-wait-seconds)"),
                         limits_.time));
  }
}

void WaitingRoom::Dismiss(Id id, absl::Status reason) {
  if (auto waiter = Take(id)) dismissed_.emplace_back(std::move(waiter), std::move(reason));
}

std::shared_ptr<WaitingRoom::Waiter> WaitingRoom::Take(Id id) {
  auto node = waiters_.extract(id);
  if (node.empty()) return nullptr;
  const Waiter& waiter = *node.mapped();
  lines_.at(waiter.model).queue.Remove(id);
  tenant_tokens_[waiter.tenant] -= waiter.tokens;
  if (tenant_tokens_[waiter.tenant] == 0) tenant_tokens_.erase(waiter.tenant);
  metrics_.CountWaitEnd(SteadyNow() - waiter.since);
  return std::move(node.mapped());
}

}  // namespace pando::router
