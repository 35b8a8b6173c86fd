#ifndef PANDO_BASE_EXIT_DEADLINE_H_
#define PANDO_BASE_EXIT_DEADLINE_H_

#include <thread>

#include "absl/synchronization/notification.h"
#include "absl/time/time.h"

namespace pando {

// Ends the process, with status 1 and a line in the log, unless it is destroyed within `limit`.
class ExitDeadline {
 public:
  explicit ExitDeadline(absl::Duration limit);
  ~ExitDeadline();

 private:
  absl::Notification met_;
  std::thread thread_;
};

}  // namespace pando

#endif  // PANDO_BASE_EXIT_DEADLINE_H_
