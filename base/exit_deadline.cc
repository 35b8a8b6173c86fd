#include "base/exit_deadline.h"

#include <cstdlib>
#include <thread>

#include "absl/time/clock.h"
#include "base/awake_timer.h"
#include "base/log.h"

namespace pando {

void SetExitDeadline(absl::Duration limit) {
  std::thread([limit] {
    for (AwakeTimer timer; timer.Elapsed() <= limit;) absl::SleepFor(AwakeTimer::kPeriod);
    LogLastWords("the process ends without finishing its shutdown",
                 {{"after", absl::FormatDuration(limit)}});
    std::_Exit(EXIT_FAILURE);
  }).detach();
}

}  // namespace pando
