#ifndef PANDO_ROUTER_RELAY_WAITING_ROOM_H_
#define PANDO_ROUTER_RELAY_WAITING_ROOM_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "router/policy/fair_queue.h"
#include "router/relay/metrics.h"
#include "router/relay/patience.h"

namespace pando::router {

struct WaitLimits {
  int prompts = 0;  // For each model. 0: none waits.
  absl::Duration time;
};

// Where prompts wait while every group of their model is full, fairly between tenants. Thread-safe.
// It must be empty when it is destroyed.
class WaitingRoom {
 public:
  // The callbacks run on the room's thread, until `try_start` returns true or `give_up` has run.
  struct Waiter {
    std::string model;
    std::string tenant;
    int tokens = 0;
    absl::Time since;     // By SteadyNow.
    absl::Time deadline;  // The client's, by absl::Now.
    // Part of work that has begun. It may overfill the room, or that work would be wasted.
    bool under_way = false;
    std::function<bool()> try_start;
    std::function<void(const absl::Status&)> give_up;
  };

  WaitingRoom(const WaitLimits& limits, Metrics& metrics);
  ~WaitingRoom();

  bool is_open() const { return limits_.prompts > 0; }
  // If so, a new prompt must not pass them.
  bool HasWaiters(const std::string& model);
  int size();

  // Refuses a new request that would find no place here, before any work is spent on it.
  absl::Status Admit(const std::string& model, const std::string& tenant);
  // Tells the room that a request has been answered, or that its client has given up.
  void NoteEnd(const std::string& model, const std::string& tenant, bool given_up);

  // The result cancels the wait, and is harmless once that has ended.
  std::function<void()> Join(Waiter waiter);
  // A group may have gained room.
  void Wake();

 private:
  using Id = FairQueue::Id;

  struct Line {
    FairQueue queue;
    absl::Duration recent_wait;                // Of the prompts that got their turn.
    std::map<std::string, Patience> patience;  // By tenant.
  };

  void Serve();
  void StartWhatFits(Line& line);
  // These need the mutex.
  absl::Status TooManyPrompts(const Line& line) const;
  void DismissOverdue();
  void Dismiss(Id id, absl::Status reason);
  std::shared_ptr<Waiter> Take(Id id);

  const WaitLimits limits_;
  Metrics& metrics_;

  absl::Mutex mutex_;
  bool stopping_ = false;
  bool woken_ = false;
  Id next_id_ = 1;
  std::map<std::string, Line> lines_;  // By model.
  absl::flat_hash_map<Id, std::shared_ptr<Waiter>> waiters_;
  absl::flat_hash_map<std::string, int64_t> tenant_tokens_;
  std::vector<std::pair<std::shared_ptr<Waiter>, absl::Status>> dismissed_;
  std::thread thread_;
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_RELAY_WAITING_ROOM_H_
