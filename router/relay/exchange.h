#ifndef PANDO_ROUTER_RELAY_EXCHANGE_H_
#define PANDO_ROUTER_RELAY_EXCHANGE_H_

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "router/relay/answer.h"
#include "router/relay/call.h"
#include "router/relay/job.h"
#include "router/relay/leg.h"

namespace pando::router {

std::string NewRequestId();

// In memory, where a short string or a map's entry takes ten times what it does in a request.
size_t SamplingBytes(const Sampling& sampling);

// One call from arrival to end: runs a leg for each prompt, merges their outputs, and counts and
// logs the result. The first failure cancels the rest. Thread-safe.
class Exchange : public std::enable_shared_from_this<Exchange> {
 public:
  // `on_ended` runs after the call's own on_end.
  Exchange(const Services& services, Call call, std::string tenant,
           std::function<void(Exchange*)> on_ended);

  // Call one of these, once: Start on the pool, or Refuse anywhere.
  void Start();
  void Refuse(const absl::Status& reason);

  // Ends the call with `reason`, unless it has ended or failed already.
  void Fail(const absl::Status& reason);

 private:
  absl::Status Read(Request& request);
  void Begin(Request request);
  bool HasFailed();
  void StartLegs();
  void Receive(const std::string& worker, std::optional<Miss> miss, Output output, ReadPause pause);
  void DeliverNext();
  void EndLeg(int prompt, const absl::Status& status, const Usage& usage);
  void End();

  const Services services_;
  Call call_;
  const std::string tenant_;
  const std::function<void(Exchange*)> on_ended_;
  const absl::Time arrival_;
  std::shared_ptr<Job> job_;
  size_t max_running_legs_ = 0;

  absl::Mutex mutex_;
  Receipt receipt_;
  absl::Status failure_;
  std::optional<absl::Duration> first_output_;
  std::optional<Miss> miss_;  // Of the first prompt to be answered.
  int started_legs_ = 0;
  std::map<int, std::shared_ptr<Leg>> legs_;  // The running ones.
  bool ended_ = false;
  Answer answer_;
  // At most one for each leg. The first is with the client.
  std::deque<std::pair<Output, ReadPause>> undelivered_;
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_RELAY_EXCHANGE_H_
