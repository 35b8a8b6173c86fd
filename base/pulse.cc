#include "base/pulse.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/awake_timer.h"
#include "base/status_macros.h"

namespace pando {
namespace {

// A program's libraries can take long to load from a slow disk.
constexpr absl::Duration kFirstBeatLimit = absl::Minutes(2);

}  // namespace

Pulse::Pulse(FileDescriptor socket, absl::Duration limit, std::function<void()> on_silence)
    : socket_(std::move(socket)), thread_([this, limit, on_silence = std::move(on_silence)] {
        if (BeatUntilSilence(limit)) on_silence();
      }) {}

Pulse::~Pulse() {
  stop_.Notify();
  thread_.join();
}

bool Pulse::BeatUntilSilence(absl::Duration limit) const {
  absl::Duration allowed = std::max(limit, kFirstBeatLimit);
  AwakeTimer silence;
  std::array<char, 1024> beats = {};
  do {
    send(socket_.get(), beats.data(), 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    const ssize_t heard = recv(socket_.get(), beats.data(), beats.size(), MSG_DONTWAIT);
    if (heard > 0) {
      silence = {};
      allowed = limit;
    } else if (heard == 0 || errno != EAGAIN) {
      return false;
    } else if (silence.Elapsed() > allowed) {
      return true;
    }
  } while (!stop_.WaitForNotificationWithTimeout(AwakeTimer::kPeriod));
  return false;
}

absl::StatusOr<std::unique_ptr<WatchedChild>> WatchedChild::Start(ChildOptions options,
                                                                  absl::Duration limit) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return absl::ErrnoToStatus(errno, "cannot connect to a child");
  }
  FileDescriptor ours(ends[0]);
  const FileDescriptor theirs(ends[1]);
  options.input = theirs.get();
  ASSIGN_OR_RETURN(auto process, ChildProcess::Start(options));
  return std::unique_ptr<WatchedChild>(
      new WatchedChild(std::move(process), std::move(ours), limit));
}

// A child that has ended has closed its end, so its id is never used after it is reaped.
WatchedChild::WatchedChild(std::unique_ptr<ChildProcess> process, FileDescriptor socket,
                           absl::Duration limit)
    : process_(std::move(process)), limit_(limit), pulse_(std::move(socket), limit, [this] {
        frozen_ = true;
        kill(process_->pid(), SIGKILL);
      }) {}

std::optional<std::string> WatchedChild::FrozenReport() const {
  // One that crashed is silent too while it dumps core, and keeps its own signal.
  constexpr int kKilled = 128 + SIGKILL;
  if (!frozen_ || process_->Wait(absl::Seconds(1)).value_or(kKilled) != kKilled) {
    return std::nullopt;
  }
  return absl::StrCat(" was frozen for ", absl::FormatDuration(limit_),
                      " (--hang-seconds), and was killed");
}

}  // namespace pando
