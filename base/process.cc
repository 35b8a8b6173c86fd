#include "base/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <future>
#include <string_view>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/clock.h"
#include "base/files.h"

namespace pando {
namespace {

// The real path gives the child its name in `ps`. The link still works if the file is replaced.
std::string ThisProgram() {
  std::error_code error;
  const std::string path = std::filesystem::canonical("/proc/self/exe", error);
  return error ? "/proc/self/exe" : path;
}

std::vector<std::string> Environment(const ChildOptions& options) {
  std::vector<std::string> entries;
  for (char** entry = environ; options.inherit_environment && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string name(text.substr(0, text.find('=')));
    if (!options.environment.contains(name)) entries.emplace_back(text);
  }
  for (const auto& [name, value] : options.environment) {
    if (value) entries.push_back(absl::StrCat(name, "=", *value));
  }
  return entries;
}

std::vector<char*> Pointers(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Runs between fork and exec, where only system calls are safe. Writes errno to `failure`.
[[noreturn]] void BecomeChild(const ChildOptions& options, pid_t parent, char** arguments,
                              char** environment, int failure) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  if (options.own_group) {
    setpgid(0, 0);
    std::signal(SIGTTOU, SIG_IGN);  // Its group may write to the terminal from the background.
  }
  // A handler of the parent's would change the parent's memory.
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action = {};
    sigaction(number, nullptr, &action);
    if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN) std::signal(number, SIG_DFL);
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  dup2(options.input >= 0 ? options.input : open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(options.output, STDOUT_FILENO);
  dup2(options.error, STDERR_FILENO);
  if (!options.prepare || options.prepare()) execve(arguments[0], arguments, environment);
  const int error = errno;
  _exit(write(failure, &error, sizeof(error)) > 0 ? 127 : 126);
}

// Gives the child's id, or minus errno. Unlike fork, vfork copies no page tables, which would stall
// every thread of a process that holds a model.
[[gnu::noinline]] pid_t Spawn(const ChildOptions& options, char** arguments, char** environment,
                              int failure) {
  const pid_t parent = getpid();
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, nullptr);
  // NOLINTNEXTLINE(bugprone-unsafe-functions): posix_spawn cannot confine the child.
  const pid_t pid = vfork();
  if (pid == 0) BecomeChild(options, parent, arguments, environment, failure);
  return pid < 0 ? -errno : pid;
}

}  // namespace

absl::StatusOr<std::unique_ptr<ChildProcess>> ChildProcess::Start(const ChildOptions& options) {
  std::vector<std::string> arguments = {options.program.empty() ? ThisProgram() : options.program};
  arguments.insert(arguments.end(), options.arguments.begin(), options.arguments.end());
  std::vector<std::string> environment = Environment(options);
  std::vector<char*> argv = Pointers(arguments);
  std::vector<char*> envp = Pointers(environment);
  const std::string context = absl::StrCat("cannot start ", arguments[0]);

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return absl::ErrnoToStatus(errno, context);
  const FileDescriptor failure(ends[0]);

  // The kernel kills the child when the thread that forked it ends, so that thread is one that
  // lasts as long as the child.
  std::promise<pid_t> forked;
  std::future<pid_t> result = forked.get_future();
  std::thread([&, forked = std::move(forked)]() mutable {
    const pid_t pid = Spawn(options, argv.data(), envp.data(), ends[1]);
    forked.set_value(pid);
    siginfo_t info;
    if (pid > 0) TEMP_FAILURE_RETRY(waitid(P_PID, pid, &info, WEXITED | WNOWAIT));
  }).detach();
  const pid_t pid = result.get();
  close(ends[1]);
  if (pid < 0) return absl::ErrnoToStatus(-pid, context);

  std::unique_ptr<ChildProcess> child(new ChildProcess(pid));
  int error = 0;
  if (TEMP_FAILURE_RETRY(read(failure.get(), &error, sizeof(error))) > 0) {
    return absl::ErrnoToStatus(error, context);
  }
  return child;
}

ChildProcess::~ChildProcess() {
  Signal(SIGKILL);
  Wait();
}

void ChildProcess::Signal(int number) {
  if (!exit_status_) kill(pid_, number);
}

std::optional<int> ChildProcess::Wait(absl::Duration timeout) {
  const absl::Time deadline = SteadyNow() + timeout;
  while (!exit_status_) {
    int status = 0;
    const pid_t ended = waitpid(pid_, &status, WNOHANG);
    if (ended == pid_) {
      exit_status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    } else if (ended < 0) {
      exit_status_ = 1;  // SIGCHLD is ignored, so the kernel has discarded the status.
    } else if (SteadyNow() >= deadline) {
      break;
    } else {
      absl::SleepFor(absl::Milliseconds(5));
    }
  }
  return exit_status_;
}

}  // namespace pando
