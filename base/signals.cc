#include "base/signals.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <ctime>

#include "base/clock.h"

namespace pando {
namespace {

// `timeout` signals its child and then its own process group, which is one request.
constexpr int64_t kEchoMilliseconds = 100;

struct FirstSignal {
  std::atomic<int> number;
  std::atomic<int64_t> milliseconds;
};
// From another sender, and from the parent. A service manager signals every process and a
// supervisor passes its own signal on, which is one request too.
std::array<FirstSignal, 2> first_signals;

// Readable from the first request on, since nothing reads it.
int StopEvent() {
  static const int kEvent = eventfd(0, EFD_CLOEXEC);
  return kEvent;
}

void OnSignal(int number, siginfo_t* sender, void* /*context*/) {
  timespec time = {};
  clock_gettime(CLOCK_MONOTONIC, &time);
  const int64_t now = time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
  FirstSignal& first = first_signals[sender->si_pid == getppid() ? 1 : 0];
  int64_t since = 0;
  if (first.milliseconds.compare_exchange_strong(since, now)) since = now;
  const int earlier = first.number.exchange(number);
  if (earlier != 0 && (earlier != number || now - since > kEchoMilliseconds)) _exit(1);
  const int interrupted_errno = errno;
  RequestStop();
  errno = interrupted_errno;
}

}  // namespace

void CatchStopSignals() {
  StopEvent();  // A handler must not be the first to call it.
  struct sigaction action = {};
  action.sa_sigaction = OnSignal;
  action.sa_flags = SA_RESTART | SA_SIGINFO;
  sigaction(SIGTERM, &action, nullptr);
  sigaction(SIGINT, &action, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
}

void RequestStop() { eventfd_write(StopEvent(), 1); }

bool WaitForStop(absl::Duration timeout) {
  const absl::Time deadline = SteadyNow() + timeout;
  pollfd event = {.fd = StopEvent(), .events = POLLIN};
  do {
    const timespec wait =
        absl::ToTimespec(std::clamp(deadline - SteadyNow(), absl::ZeroDuration(), absl::Hours(1)));
    if (ppoll(&event, 1, &wait, nullptr) > 0) return true;
  } while (SteadyNow() < deadline);
  return false;
}

}  // namespace pando
