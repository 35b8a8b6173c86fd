#ifndef PANDO_ROUTER_RELAY_PATIENCE_H_
#define PANDO_ROUTER_RELAY_PATIENCE_H_

#include "absl/time/time.h"

namespace pando::router {

// Notices that a tenant's queue is longer than its clients will wait. Each prompt then reaches a
// group just before its client leaves, so the groups are busy and hardly anyone is answered.
// Not thread-safe.
class Patience {
 public:
  // For each of the tenant's requests that was answered or given up while it had a long queue.
  void NoteEnd(bool given_up, absl::Time now);

  // Whether new requests should be refused rather than join a long queue. Ask only when one would:
  // the answer stays true for as long as it keeps being needed.
  bool HasRunOut(absl::Time now);

 private:
  absl::Time round_start_ = absl::InfinitePast();
  absl::Time last_end_ = absl::InfinitePast();
  int answered_ = 0;
  int given_up_ = 0;
  int bad_rounds_ = 0;  // In a row.
  absl::Time run_out_until_ = absl::InfinitePast();
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_RELAY_PATIENCE_H_
