#ifndef PANDO_ROUTER_RELAY_RELAY_H_
#define PANDO_ROUTER_RELAY_RELAY_H_

#include <cstddef>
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
#include "router/relay/api_keys.h"
#include "router/relay/byte_budget.h"
#include "router/relay/call.h"
#include "router/relay/media_fetcher.h"
#include "router/relay/metrics.h"
#include "router/relay/request_history.h"
#include "router/relay/text_pool.h"
#include "router/relay/waiting_room.h"
#include "router/request/model_text.h"

namespace pando::router {

class Exchange;

// A client's call that asks groups about its cache, and generates nothing.
struct Errand {
  std::string api_key;
  std::string tenant;
  std::shared_ptr<void> hold;  // Keep a copy until the client has been answered.
};

// Where every API brings its requests. It admits a bounded number, and none holds a thread while it
// waits. Thread-safe. Every call must have ended before it is destroyed.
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

  // For work that makes several calls. While the result lives, the relay is not idle, and
  // `bytes` count as in flight.
  absl::StatusOr<std::shared_ptr<void>> Hold(size_t bytes);

  // Checks the key, and has `work` run on the pool. An error means that it will not.
  absl::Status StartErrand(const std::string& api_key, size_t bytes,
                           std::function<void(const Errand&)> work);

  // For work on a request's text that needs no group. An error means that `work` will not run.
  absl::Status Post(size_t bytes, std::function<void()> work);

  // As MediaFetcher::Fetch, for work other than a call, which fetches its own. Call it on the pool.
  void FetchMedia(const std::string& model, std::vector<Media*> media,
                  std::function<bool()> cancelled, std::function<void(absl::Status)> done);

  // The tokens of a request's first prompt. Call it on the pool. The callbacks are as FetchMedia's.
  void Tokenize(Request request, std::function<bool()> cancelled,
                std::function<void(absl::StatusOr<std::vector<int32_t>>)> done);

  // The tokenizer of one of the model's ready groups.
  absl::StatusOr<std::shared_ptr<const ModelText>> TextOf(const std::string& model);

  RequestHistory& history() { return history_; }

  // Refuses calls from now on.
  void Close();
  // Whether all calls have ended, waiting for up to `limit`.
  bool WaitUntilIdle(absl::Duration limit);
  // Ends the calls that are left, as Unavailable.
  void Abort();

 private:
  absl::Status Admit(size_t bytes, bool continues = false);  // Needs the mutex.

  Fleet& fleet_;
  Metrics& metrics_;
  const ApiKeys& keys_;
  const int max_requests_;
  const ByteBudget budget_;

  absl::Mutex mutex_;
  bool closed_ = false;
  bool aborted_ = false;
  int holds_ = 0;
  absl::flat_hash_map<Exchange*, std::shared_ptr<Exchange>> running_;
  RequestHistory history_;
  // Last, so that their threads stop first.
  WaitingRoom room_;
  TextPool pool_;
  MediaFetcher fetcher_;
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_RELAY_RELAY_H_
