#ifndef PANDO_ROUTER_POLICY_FAIR_QUEUE_H_
#define PANDO_ROUTER_POLICY_FAIR_QUEUE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace pando::router {

// Requests that wait at the router. Each tenant's leave in the order in which they came, and the
// tenants that wait get equal shares of the cost. The caller names the requests. Not thread-safe.
class FairQueue {
 public:
  using Id = uint64_t;

  explicit FairQueue(int capacity) : capacity_(capacity) {}

  // `cost` is the request's work, such as its tokens. If the queue was full, returns the request to
  // refuse: the newest of the tenant that has the most waiting, which may be this one. With
  // `spare`, this request is refused, now or later, only once the queue has that many more than its
  // capacity.
  std::optional<Id> Push(Id id, std::string_view tenant, int64_t cost, int spare = 0);
  // Whether Push, with no spare, would refuse the request that it is given.
  bool IsFullFor(std::string_view tenant) const;

  // The request whose turn it is. The queue must not be empty.
  Id Front() const;
  void Pop();
  // Takes out a request that was not served. Returns whether it was there.
  bool Remove(Id id);

  bool empty() const { return waiting_.empty(); }
  int size() const { return static_cast<int>(waiting_.size()); }
  int SizeOf(std::string_view tenant) const;

 private:
  // When a request would finish if all tenants were served at once, then its order of arrival.
  using Turn = std::pair<int64_t, uint64_t>;
  using Tenants = std::map<std::string, std::set<Turn>, std::less<>>;
  struct Waiting {
    Turn turn;
    Tenants::iterator tenant;
    int spare = 0;
  };

  int capacity_;
  Tenants tenants_;  // Only those that wait.
  std::map<Turn, Id> order_;
  absl::flat_hash_map<Id, Waiting> waiting_;
  int64_t served_ = 0;  // The cost that each tenant has been offered so far.
  uint64_t arrivals_ = 0;
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_POLICY_FAIR_QUEUE_H_
