#ifndef PANDO_BASE_PROCESS_H_
#define PANDO_BASE_PROCESS_H_

#include <sys/types.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace pando {

struct ChildOptions {
  std::string program;                 // A path. Empty: this same program.
  std::vector<std::string> arguments;  // Without the program's name.
  // Changes to this process's environment. No value removes the variable.
  std::map<std::string, std::optional<std::string>> environment;
  bool inherit_environment = true;  // If not, the changes are all of it.
  // Descriptors for the child's standard input, output and error. The default input is /dev/null.
  int input = -1;
  int output = 1;
  int error = 2;
  // In a process group of its own, it gets no Ctrl-C or Ctrl-Z from a terminal.
  bool own_group = true;
  // The last thing that the child does before the program starts. It shares this process's memory,
  // so it may only make system calls. False, with errno set, makes Start fail.
  std::function<bool()> prepare;
};

// A child that is killed when this process ends, however it ends. Not thread-safe, but any thread
// may start one.
class ChildProcess {
 public:
  static absl::StatusOr<std::unique_ptr<ChildProcess>> Start(const ChildOptions& options);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  // Kills the child if it still runs, and waits for it.
  ~ChildProcess();

  pid_t pid() const { return pid_; }

  // Does nothing once the child has ended.
  void Signal(int number);

  // The exit status, or 128 plus the signal that ended it. Nothing if it runs on after `timeout`.
  std::optional<int> Wait(absl::Duration timeout = absl::InfiniteDuration());

 private:
  explicit ChildProcess(pid_t pid) : pid_(pid) {}

  pid_t pid_;
  std::optional<int> exit_status_;
};

}  // namespace pando

#endif  // PANDO_BASE_PROCESS_H_
