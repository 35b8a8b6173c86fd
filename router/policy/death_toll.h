#ifndef PANDO_ROUTER_POLICY_DEATH_TOLL_H_
#define PANDO_ROUTER_POLICY_DEATH_TOLL_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace pando::router {

// What has become of a group since a call to it broke off.
enum class Fate {
  kUnknown,
  kSurvived,  // The same epoch has answered since, or it stopped cleanly.
  kDied,      // It said that it had failed, or another epoch has answered in its place.
};

struct Suspect {
  std::string address;
  uint64_t epoch = 0;
  std::function<Fate()> fate;  // As of the moment when it is called.
};

// The groups that may have died under one request. Thread-safe.
class DeathToll {
 public:
  // A group whose fate is still unknown after `patience` counts as dead.
  explicit DeathToll(absl::Duration patience) : patience_(patience) {}

  void Add(Suspect suspect, absl::Time now);

  // OK if the request may be passed on. FailedPrecondition, for the client, if two groups have
  // died. Unavailable while two may have: ask again.
  absl::Status Judge(absl::Time now);

 private:
  struct Entry {
    Suspect suspect;
    absl::Time dead_at;
  };

  const absl::Duration patience_;
  absl::Mutex mutex_;
  std::vector<Entry> entries_;
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_POLICY_DEATH_TOLL_H_
