#ifndef PANDO_BASE_PULSE_H_
#define PANDO_BASE_PULSE_H_

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "absl/synchronization/notification.h"
#include "absl/time/time.h"
#include "base/files.h"
#include "base/process.h"

namespace pando {

// One end of a socket on which two processes show each other that they still run, however busy
// they are. It beats on a thread of its own until either end is closed.
class Pulse {
 public:
  // `on_silence` runs once, on that thread, if the other end has not beaten for `limit`.
  explicit Pulse(FileDescriptor socket, absl::Duration limit = absl::InfiniteDuration(),
                 std::function<void()> on_silence = {});
  ~Pulse();

 private:
  bool BeatUntilSilence(absl::Duration limit) const;

  const FileDescriptor socket_;
  absl::Notification stop_;
  std::thread thread_;
};

// A child that is killed if it freezes. It must keep a Pulse on its standard input.
class WatchedChild {
 public:
  static absl::StatusOr<std::unique_ptr<WatchedChild>> Start(ChildOptions options,
                                                             absl::Duration limit);

  ChildProcess& process() { return *process_; }
  // Nothing unless it was killed for its silence. Then words to follow its name in a message.
  std::optional<std::string> FrozenReport() const;

 private:
  WatchedChild(std::unique_ptr<ChildProcess> process, FileDescriptor socket, absl::Duration limit);

  const std::unique_ptr<ChildProcess> process_;
  const absl::Duration limit_;
  std::atomic<bool> frozen_ = false;
  Pulse pulse_;
};

}  // namespace pando

#endif  // PANDO_BASE_PULSE_H_
