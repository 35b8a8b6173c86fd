#include "cli/supervisor.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "cli/command.h"

namespace pando {
namespace {

constexpr absl::Duration kShortestPause = absl::Milliseconds(250);
constexpr absl::Duration kLongestPause = absl::Seconds(30);
// A child that has lived this long is not failing in a loop.
constexpr absl::Duration kSoundLife = absl::Minutes(1);

}  // namespace

absl::Status Supervisor::Child::Launch(absl::Duration hang_limit) {
  last_words = FileDescriptor(memfd_create("pando-error", MFD_CLOEXEC));
  if (last_words.get() < 0) return absl::ErrnoToStatus(errno, "cannot start " + name);
  options.output = last_words.get();
  options.environment[kSupervisedVariable] = "1";
  start_time = SteadyNow();
  ASSIGN_OR_RETURN(running, WatchedChild::Start(options, hang_limit));
  return absl::OkStatus();
}

std::optional<absl::Status> Supervisor::Child::Outcome() const {
  const std::optional<int> status = running->process().Wait(absl::ZeroDuration());
  if (!status) return std::nullopt;
  std::string message(8192, '\0');
  message.resize(std::max<ssize_t>(0, pread(last_words.get(), message.data(), message.size(), 0)));
  if (const std::optional<std::string> frozen = running->FrozenReport()) {
    message = name + *frozen;
  } else if (*status > 128) {
    message =
        absl::StrCat(name, " was ended by signal ", *status - 128, " (", strsignal(*status - 128),
                     ")", *status - 128 == SIGKILL ? "; memory may have run out" : "");
  } else if (message.empty()) {
    message = absl::StrCat(name, " exited with status ", *status);
  }
  return *status == 2 ? UsageError(message) : absl::UnknownError(message);
}

absl::Status Supervisor::Start(std::string name, ChildOptions options) {
  Child child = {std::move(name), std::move(options)};
  RETURN_IF_ERROR(child.Launch(hang_limit_));
  children_.push_back(std::move(child));
  return absl::OkStatus();
}

absl::Status Supervisor::CheckAllRunning() {
  for (const Child& child : children_) {
    if (const std::optional<absl::Status> outcome = child.Outcome()) return *outcome;
  }
  return absl::OkStatus();
}

void Supervisor::RestartEnded() {
  for (Child& child : children_) {
    const absl::Time now = SteadyNow();
    absl::Status failure;
    if (child.running != nullptr) {
      failure = child.Outcome().value_or(absl::OkStatus());
    } else if (now >= child.start_time) {
      failure = child.Launch(hang_limit_);
    }
    if (failure.ok()) continue;
    child.running = nullptr;
    child.pause = now - child.start_time >= kSoundLife
                      ? kShortestPause
                      : std::clamp(2 * child.pause, kShortestPause, kLongestPause);
    child.start_time = now + child.pause;
    Log(Severity::kWarning, "restarting " + child.name,
        {{"cause", failure.message()}, {"after", absl::FormatDuration(child.pause)}});
  }
}

void Supervisor::Stop() {
  const std::span<Child> all = children_;
  for (const std::span<Child> batch : {all.first(all.empty() ? 0 : 1), all}) {
    for (const Child& child : batch) {
      if (child.running != nullptr) child.running->process().Signal(SIGTERM);
    }
    for (const Child& child : batch) {
      if (child.running != nullptr) child.running->process().Wait();
    }
  }
  children_.clear();
}

}  // namespace pando
