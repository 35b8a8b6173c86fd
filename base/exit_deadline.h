#ifndef PANDO_BASE_EXIT_DEADLINE_H_
#define PANDO_BASE_EXIT_DEADLINE_H_

#include "absl/time/time.h"

namespace pando {

// Ends the process, with status 1 and a line in the log, unless it has ended within `limit`.
// There is no way to call it off, since the last message and exit itself can block too.
void SetExitDeadline(absl::Duration limit);

}  // namespace pando

#endif  // PANDO_BASE_EXIT_DEADLINE_H_
