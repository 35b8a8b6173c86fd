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
  std::set<std::pair<std::string_view, uint64_t>> suspected;
  std::set<std::pair<std::string_view, uint64_t>> dead;
  for (const auto& [suspect, dead_at] : entries_) {
    suspected.emplace(suspect.address, suspect.epoch);
    if (now >= dead_at || suspect.fate() == Fate::kDied) {
      dead.emplace(suspect.address, suspect.epoch);
    }
  }
  if (suspected.size() < 2) return absl::OkStatus();
  if (dead.size() < 2) return absl::UnavailableError("two groups may have died");
  return absl::FailedPreconditionError(absl::StrCat(
      "two groups died or went silent while they ran this request (", dead.begin()->first, " and ",
      dead.rbegin()->first, "); it may be the cause, so it is not passed on to a third"));
}

}  // namespace pando::router
