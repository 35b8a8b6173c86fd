#ifndef PANDO_TOOLS_SIM_FRONT_H_
#define PANDO_TOOLS_SIM_FRONT_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "router/policy/failover.h"
#include "router/policy/fair_queue.h"
#include "tools/sim/links.h"
#include "tools/sim/process.h"
#include "tools/sim/world.h"

namespace pando::sim {

// A router and its clients. The balancer, the queue and the decisions of failover are the real
// ones.
class Front {
 public:
  // `on_end` runs whenever a request has ended, in any way.
  Front(World& world, std::function<void()> on_end);

  Process& process() { return process_; }
  Links& links() { return links_; }

  // `request` is an index into the trace. The router must be alive.
  void Arrive(int request);

  // Faults. It starts again after `seconds`.
  void Kill(double seconds);
  // These two befall a random request, and return false if none is open.
  bool Cancel();
  bool StopReading(double seconds);

 private:
  // A group that was lost while it had a request, as it truly was.
  struct Loss {
    int group = 0;
    uint64_t epoch = 0;
    double seconds = 0;
    bool died = false;
  };
  struct Flight {
    explicit Flight(router::RetryBudget& budget)
        : failover(budget, toll, router::Failover::kDefaultPatience) {}

    std::shared_ptr<const router::HashedPrompt> prompt;
    router::DeathToll toll{router::Failover::kDefaultPatience};
    router::Failover failover;
    std::vector<int32_t> answer;
    bool paused = false;
    std::vector<Loss> losses;

    CallId call = 0;  // 0 between calls, when the rest means nothing.
    router::Route route;
    int group = 0;
    uint64_t epoch = 0;
  };

  void Start();
  // Places or queues a request, unless it has ended.
  void Offer(int request, bool behind_others);
  void PlaceWaiting();
  // Returns false if the request must wait in the queue.
  bool Place(int request);
  void Send(int request, router::Route route);
  bool IsOnCall(int request, CallId call) const;
  void Receive(int request, int cached_tokens, const std::vector<int32_t>& tokens);
  void Settle(int request, const absl::Status& status);
  void Lose(int group, const router::Suspect& suspect);
  void Retry(int request, router::Ending ending, const router::Suspect& suspect);
  void SetPaused(int request, bool paused);
  // Ends the request's call, if it has one.
  void HangUp(Flight& flight);
  // Why failover has given up, by what truly happened.
  RequestOutcome::End Excuse(const Flight& flight) const;
  void End(int request, RequestOutcome::End end);
  // The same, wherever the request is.
  void Drop(int request, RequestOutcome::End end);
  int AnyOpen();

  World& world_;
  const std::function<void()> on_end_;
  Process process_;
  uint64_t starts_ = 0;
  Links links_;
  std::optional<router::RetryBudget> budget_;
  router::FairQueue waiting_;
  std::map<int, Flight> flights_;
};

}  // namespace pando::sim

#endif  // PANDO_TOOLS_SIM_FRONT_H_
