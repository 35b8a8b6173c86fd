#ifndef PANDO_BASE_AWAKE_TIMER_H_
#define PANDO_BASE_AWAKE_TIMER_H_

#include <algorithm>
#include <utility>

#include "absl/time/time.h"
#include "base/clock.h"

namespace pando {

// Measures time without this process's own pauses, so that one that was frozen does not blame
// others when it thaws. A long gap between two readings is taken for a pause. Not thread-safe.
class AwakeTimer {
 public:
  // Read it about this often, or more.
  static constexpr absl::Duration kPeriod = absl::Milliseconds(100);

  absl::Duration Elapsed() {
    const absl::Time now = SteadyNow();
    return elapsed_ += std::min(now - std::exchange(last_, now), 2 * kPeriod);
  }

 private:
  absl::Time last_ = SteadyNow();
  absl::Duration elapsed_;
};

}  // namespace pando

#endif  // PANDO_BASE_AWAKE_TIMER_H_
