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
  kDied,      // It said that it had failed, or its process is known to be gone.
};

struct Suspect {
  std::string address;
  uint64_t epoch = 0;
  std::function<Fate()> fate;  // As of the moment when it is called.
};

// The groups that may have died under one request. Thread-safe.
class DeathToll {
 public:
  // So many groups that died or stay unheard condemn a request too, or one that brings down whole
  // hosts would never be stopped.
  static constexpr int kMostLost = 4;

  // A group's fate is awaited for `patience`.
  explicit DeathToll(absl::Duration patience) : patience_(patience) {}

  void Add(Suspect suspect, absl::Time now);

  // OK if the request may be passed on. FailedPrecondition, for the client, if two groups have
  // died or kMostLost are lost. Unavailable while an awaited fate could decide that: ask again.
  absl::Status Judge(absl::Time now);

 private:
  struct Entry {
    Suspect suspect;
    absl::Time awaited_until;
  };

  const absl::Duration patience_;
  absl::Mutex mutex_;
  std::vector<Entry> entries_;
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_POLICY_DEATH_TOLL_H_
