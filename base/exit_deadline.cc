#include "base/exit_deadline.h"

#include <cstdlib>

#include "base/awake_timer.h"
#include "base/log.h"

namespace pando {

ExitDeadline::ExitDeadline(absl::Duration limit)
    : thread_([this, limit] {
        for (AwakeTimer timer; timer.Elapsed() <= limit;) {
          if (met_.WaitForNotificationWithTimeout(AwakeTimer::kPeriod)) return;
        }
        LogLastWords("the process ends without finishing its shutdown",
                     {{"after", absl::FormatDuration(limit)}});
        std::_Exit(EXIT_FAILURE);
      }) {}

ExitDeadline::~ExitDeadline() {
  met_.Notify();
  thread_.join();
}

}  // namespace pando
