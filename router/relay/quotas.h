#ifndef PANDO_ROUTER_RELAY_QUOTAS_H_
#define PANDO_ROUTER_RELAY_QUOTAS_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "router/relay/key_file.h"

namespace pando::router {

// Holds each tenant to its limits. A minute's allowance may be used at once, and comes back evenly.
// Thread-safe. Times are by SteadyNow.
class Quotas {
 public:
  // One of a tenant's concurrent requests, until it is released or destroyed. It must not outlive
  // the Quotas.
  class Place {
   public:
    explicit Place(std::atomic<int>& count) : count_(&count) { ++count; }
    ~Place() { Release(); }

    // Call it before answering, so that the client's next request finds the place free.
    void Release() {
      if (std::atomic<int>* count = count_.exchange(nullptr)) --*count;
    }

   private:
    std::atomic<std::atomic<int>*> count_;
  };

  // Counts a request, unless it is refused.
  absl::StatusOr<std::shared_ptr<Place>> Admit(const Caller& caller, absl::Time now);

  // For a request that was admitted here, and then refused for the router's own reasons.
  void Refund(const std::string& tenant);

  // Tokens are known only afterwards, so a tenant can overspend, and then waits the longer.
  void Spend(const Caller& caller, int64_t tokens, absl::Time now);

 private:
  struct Account {
    double requests = 0;  // What has been used, and has yet to come back.
    double tokens = 0;
    absl::Time updated = absl::UnixEpoch();
    std::atomic<int> running = 0;
  };

  Account& AccountOf(const Caller& caller, absl::Time now);  // Needs the mutex.

  absl::Mutex mutex_;
  std::map<std::string, Account> accounts_;
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_RELAY_QUOTAS_H_
