#ifndef PANDO_ROUTER_RELAY_JOB_H_
#define PANDO_ROUTER_RELAY_JOB_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "router/fleet/fleet.h"
#include "router/fleet/worker_client.h"
#include "router/policy/failover.h"
#include "router/relay/media_fetcher.h"
#include "router/relay/metrics.h"
#include "router/relay/request_history.h"
#include "router/relay/text_pool.h"
#include "router/relay/waiting_room.h"
#include "router/request/model_text.h"
#include "router/request/request.h"

namespace pando::router {

// What all requests use. It outlives them.
struct Services {
  Fleet& fleet;
  Metrics& metrics;
  TextPool& pool;
  WaitingRoom& room;
  RequestHistory& history;
  MediaFetcher& fetcher;
};

// Validates a request and makes it `tenant`'s: its model becomes a served name, or empty if that
// fails, and its salt becomes the whole cache namespace.
absl::Status Adopt(Fleet& fleet, const std::string& tenant, Request& request);

// A prompt that has been given to a group.
struct Dispatch {
  Assignment assignment;
  const EncodedPrompt* encoded = nullptr;  // The job's.
  RunOrder order;
  std::optional<std::string> echo;
};

// Turns the prompts of one valid request into orders for groups. The groups of a model can differ
// in their tokenizers, as during an upgrade, so the request is encoded once for each fingerprint.
// Thread-safe.
class Job {
 public:
  // `request` has been adopted. `order` has what is the same for all prompts.
  Job(const Services& services, Request request, RunOrder order);

  const Request& request() const { return request_; }
  absl::Time deadline() const { return order_.deadline; }
  Replicas& replicas() const { return replicas_; }
  // How many prompts or candidates there are.
  int size() const { return static_cast<int>(seeds_.size()); }

  DeathToll& toll() { return *toll_; }
  void CountFailover() { ++failovers_; }
  int failovers() const { return failovers_; }

  // These may tokenize. They fail if no ready group can take the prompt.
  absl::StatusOr<int> Tokens(int prompt);
  // ResourceExhausted if the prompt should wait, since all groups that `failover` allows are full.
  // An answer that has begun stays within that route's fingerprint, and its arithmetic if it can.
  // So do all candidates, once a group has taken one. Aborted: ask again when that is known.
  absl::StatusOr<Dispatch> Place(int prompt, const Failover& failover,
                                 const std::optional<Route>& begun_on);
  // Once for each dispatch. `taken` is false if the group surely did none of its work.
  void Close(const Dispatch& dispatch, bool taken);

 private:
  const absl::StatusOr<std::vector<EncodedPrompt>>& EncodedFor(const ModelText& text);
  absl::StatusOr<std::vector<std::shared_ptr<const HashedPrompt>>> Spellings(
      int prompt, const std::optional<Route>& anchor);
  void WriteOrder(int prompt, Dispatch& dispatch);

  const Services services_;
  const Request request_;
  const RunOrder order_;
  Replicas& replicas_;
  std::vector<uint64_t> seeds_;
  const std::shared_ptr<DeathToll> toll_;
  std::atomic<int> failovers_ = 0;

  absl::Mutex mutex_;
  std::map<uint64_t, absl::StatusOr<std::vector<EncodedPrompt>>> encoded_;  // By fingerprint.
  std::optional<Route> last_scoring_;  // None while no candidate is, or has been, with a group.
  int open_scorings_ = 0;
  bool scored_ = false;
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_RELAY_JOB_H_
