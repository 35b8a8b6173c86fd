#ifndef PANDO_ROUTER_RELAY_RELAY_H_
#define PANDO_ROUTER_RELAY_RELAY_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "router/fleet/fleet.h"
#include "router/policy/death_toll.h"
#include "router/relay/api_keys.h"
#include "router/relay/byte_budget.h"
#include "router/relay/call.h"
#include "router/relay/media_fetcher.h"
#include "router/relay/metrics.h"
#include "router/relay/quotas.h"
#include "router/relay/request_history.h"
#include "router/relay/text_pool.h"
#include "router/relay/waiting_room.h"
#include "router/request/model_text.h"

namespace pando::router {

class Exchange;

// A client's request that is not one Call: a question about text or the cache, or a program.
struct Errand {
  // Those that need no group have a budget of bytes of their own, so answers do not hold them up.
  enum class Needs { kText, kGroups };

  Caller caller;
  // Call it just before the client is answered. While a copy lives, the relay is not idle, and the
  // request's bytes count as in flight.
  std::function<void()> conclude;
};

// Where every API brings its requests. It admits a bounded number, and none holds a thread while it
// waits. One that it has no room for is refused before it is parsed. Thread-safe. Every call must
// have ended before it is destroyed.
class Relay {
 public:
  Relay(Fleet& fleet, Metrics& metrics, const ApiKeys& keys, int max_requests,
        int max_flight_mebibytes, const WaitLimits& wait_limits, FetchRules fetch_rules);
  ~Relay();

  // Start and StartErrand check keys themselves. Every other way in must ask here first.
  const ApiKeys& keys() const { return keys_; }

  // A refused call ends before this returns. The result cancels the call, and is always safe to
  // run.
  std::function<void()> Start(Call call);

  // Checks the key, and has `work` run on the pool. An error means that it will not.
  absl::Status StartErrand(const std::string& api_key, size_t bytes, Errand::Needs needs,
                           std::function<void(const Errand&)> work);

  // For an errand that is about to make calls: refuses it if `model`'s queue is full.
  absl::Status CheckRoom(const std::string& model, const Errand& errand);

  // As MediaFetcher::Fetch, for an errand; a call fetches its own. Call it on the pool.
  void FetchMedia(const std::string& model, std::vector<Media*> media,
                  std::function<bool()> cancelled, std::function<void(absl::Status)> done);

  // The tokens of a request's first prompt. Call it on the pool. The callbacks are as FetchMedia's.
  void Tokenize(Request request, std::function<bool()> cancelled,
                std::function<void(absl::StatusOr<std::vector<int32_t>>)> done);

  // The tokenizer of one of the model's ready groups.
  absl::StatusOr<std::shared_ptr<const ModelText>> TextOf(const std::string& model);

  // For calls that count the groups that die under them together.
  std::shared_ptr<DeathToll> NewToll() const {
    return std::make_shared<DeathToll>(fleet_.patience());
  }

  RequestHistory& history() { return history_; }

  // Refuses calls from now on.
  void Close();
  // Whether all calls have ended, waiting for up to `limit`.
  bool WaitUntilIdle(absl::Duration limit);
  // Ends the calls that are left, as Unavailable.
  void Abort();

 private:
  // What a request holds while it runs.
  struct Ticket;

  // These two need the mutex. `queue` is what the waiting room has said.
  absl::Status AdmitCall(const Caller& caller, const Call& call, const absl::Status& queue,
                         Ticket& ticket);
  absl::Status Admit(const Caller& caller, size_t bytes, int running, Ticket& ticket);
  void Settle(const Caller& caller, const Ticket& ticket, const Receipt& receipt,
              const absl::Status& status);
  // Counts and logs `status` if it is a Refusal, and returns it.
  absl::Status Noted(const std::string& tenant, absl::Status status);

  Fleet& fleet_;
  Metrics& metrics_;
  const ApiKeys& keys_;
  const int max_requests_;
  const ByteBudget budget_;
  const ByteBudget text_budget_;

  absl::Mutex mutex_;
  bool closed_ = false;
  bool aborted_ = false;
  int errands_ = 0;
  int64_t unlogged_refusals_ = 0;
  absl::Time next_refusal_log_ = absl::InfinitePast();
  absl::flat_hash_map<Exchange*, std::shared_ptr<Exchange>> running_;
  Quotas quotas_;
  RequestHistory history_;
  // Last, so that their threads stop first.
  WaitingRoom room_;
  TextPool pool_;
  MediaFetcher fetcher_;
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_RELAY_RELAY_H_
