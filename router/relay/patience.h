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

  // Whether a new request should be refused rather than join a long queue. Ask only when one would.
  // Clients are answered while it is true, so only a long queue can show that they have changed:
  // it is true for a term, which doubles if they then give up again, or until nobody asks.
  bool HasRunOut(absl::Time now);

 private:
  absl::Time round_start_ = absl::InfinitePast();
  absl::Time last_end_ = absl::InfinitePast();
  int answered_ = 0;
  int given_up_ = 0;
  int bad_rounds_ = 0;  // In a row.
  absl::Duration term_;
  absl::Time term_end_ = absl::InfinitePast();
  absl::Time last_asked_ = absl::InfinitePast();
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_RELAY_PATIENCE_H_
