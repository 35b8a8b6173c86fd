#ifndef PANDO_BASE_SIGNALS_H_
#define PANDO_BASE_SIGNALS_H_

#include "absl/time/time.h"

// The request to stop this process. Thread-safe.

namespace pando {

// From now on SIGTERM or SIGINT requests a stop, and a second one ends the process at once, with
// status 1. The same signal again within 0.1 s is not a second one. SIGPIPE is ignored. Until it is
// called the signals end the process as usual, so call it after slow start-up work and before
// taking requests. Any thread may call it, more than once.
void CatchStopSignals();

// Requests a stop as a first signal would: for a failure that another thread has found.
void RequestStop();

// Whether a stop has been requested, waiting for up to `timeout`. Once true it stays true.
bool WaitForStop(absl::Duration timeout = absl::InfiniteDuration());

}  // namespace pando

#endif  // PANDO_BASE_SIGNALS_H_
