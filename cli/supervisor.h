#ifndef PANDO_CLI_SUPERVISOR_H_
#define PANDO_CLI_SUPERVISOR_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/files.h"
#include "base/pulse.h"

namespace pando {

// Where this is set, pando writes the error that ends it to standard output, for its supervisor to
// report. A cause that ends several children is then told once. It also keeps a Pulse.
inline constexpr const char* kSupervisedVariable = "PANDO_SUPERVISED";

// Keeps `pando` commands running as children. Destroying it kills them. Not thread-safe.
class Supervisor {
 public:
  // A child that is frozen for `hang_limit` is killed, and so counts as ended.
  explicit Supervisor(absl::Duration hang_limit) : hang_limit_(hang_limit) {}

  // `name` is for messages.
  absl::Status Start(std::string name, ChildOptions options);

  // The error that ended a child, if one has ended.
  absl::Status CheckAllRunning();

  // Logs each child that has ended, and starts it again after a pause that grows while it keeps
  // failing. Call it often.
  void RestartEnded();

  // Sends SIGTERM to the first child and waits for it, then does the same to all the others.
  void Stop();

 private:
  struct Child {
    absl::Status Launch(absl::Duration hang_limit);
    // Nothing while it runs.
    std::optional<absl::Status> Outcome() const;

    std::string name;
    ChildOptions options;
    FileDescriptor last_words{-1};
    std::unique_ptr<WatchedChild> running;  // Null during a pause.
    absl::Time start_time;                  // During a pause, in the future.
    absl::Duration pause;
  };

  const absl::Duration hang_limit_;
  std::vector<Child> children_;
};

}  // namespace pando

#endif  // PANDO_CLI_SUPERVISOR_H_
