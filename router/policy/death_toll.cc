#include "router/policy/death_toll.h"

#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"

namespace pando::router {

void DeathToll::Add(Suspect suspect, absl::Time now) {
  const absl::MutexLock lock(mutex_);
  entries_.push_back({std::move(suspect), now + patience_});
}

absl::Status DeathToll::Judge(absl::Time now) {
  const absl::MutexLock lock(mutex_);
  std::erase_if(entries_,
                [](const Entry& entry) { return entry.suspect.fate() == Fate::kSurvived; });
  // Several prompts of a request can have been on one group.
  using Groups = std::set<std::pair<std::string_view, uint64_t>>;
  Groups lost;
  Groups dead;
  Groups awaited;
  for (const auto& [suspect, awaited_until] : entries_) {
    lost.emplace(suspect.address, suspect.epoch);
    if (suspect.fate() == Fate::kDied) {
      dead.emplace(suspect.address, suspect.epoch);
    } else if (now < awaited_until) {
      awaited.emplace(suspect.address, suspect.epoch);
    }
  }
  for (const auto& group : dead) awaited.erase(group);
  if (dead.size() >= 2) {
    return absl::FailedPreconditionError(absl::StrCat(
        "two groups died while they ran this request (", dead.begin()->first, " and ",
        dead.rbegin()->first, "); it may be the cause, so it is not passed on to a third"));
  }
  if (std::ssize(lost) - std::ssize(awaited) >= kMostLost) {
    return absl::FailedPreconditionError(
        absl::StrCat(lost.size(),
                     " groups died or went silent while they ran this request; it may be the "
                     "cause, so it is not passed on"));
  }
  if (dead.size() + awaited.size() < 2 && std::ssize(lost) < kMostLost) return absl::OkStatus();
  return absl::UnavailableError("two groups may have died");
}

}  // namespace pando::router
