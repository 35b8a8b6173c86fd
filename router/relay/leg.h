#ifndef PANDO_ROUTER_RELAY_LEG_H_
#define PANDO_ROUTER_RELAY_LEG_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "router/fleet/worker_client.h"
#include "router/policy/failover.h"
#include "router/relay/job.h"
#include "router/relay/transcript.h"
#include "router/request/call_parser.h"
#include "router/request/request.h"

namespace pando::router {

// Takes one prompt of a job to a group, and on to others if that one refuses it or is lost, as its
// Failover decides. The listener sees one unbroken answer. It keeps itself alive until it has
// ended.
class Leg : public std::enable_shared_from_this<Leg> {
 public:
  struct Listener {
    // Every output has a choice. There is no `miss` for a prompt with a layout.
    std::function<void(const std::string& worker, std::optional<Miss> miss, Output, ReadPause)>
        on_output;
    // Once, after the last pause has been released.
    std::function<void(const absl::Status&, const Usage&)> on_end;
  };

  // `bytes` is the request's size, for the pool.
  Leg(const Services& services, std::shared_ptr<Job> job, int prompt, size_t bytes,
      Listener listener);

  // Call it once, on the pool.
  void Start();

  // From any thread, at any time.
  void Cancel();

 private:
  // False if the prompt should wait with the new ones.
  bool TryStart();
  void Send(Dispatch dispatch);
  void Wait();
  void Pause(absl::Duration time);
  void StartSoon();
  void SetCancel(int step, const std::function<void()>& cancel);
  bool IsCancelled();
  void Receive(Output output, Miss miss, ReadPause pause);
  void EndAttempt(CallEnd end);
  void EndForGood(const CallEnd& end);
  void NoteRefusal(absl::Status status);
  absl::Status WhyUnanswered(const absl::Status& unplaced, FailoverFailure failure) const;
  void End(const absl::Status& status);

  const Services services_;
  const std::shared_ptr<Job> job_;
  const int prompt_;
  const size_t bytes_;
  const Listener listener_;

  // Used by one attempt or wait at a time.
  int steps_ = 0;
  Failover failover_;
  Transcript transcript_;
  Dispatch dispatch_;
  absl::Time sent_at_;
  bool answering_ = false;  // Whether this attempt has had output.
  std::optional<Route> begun_on_;
  std::optional<Ending> uncounted_failover_;
  CallParser calls_;
  std::vector<TokenLogprob> prompt_logprobs_;
  std::optional<Miss> miss_;
  absl::Status refusal_;
  bool retrying_ = false;
  std::optional<absl::Time> waiting_since_;

  absl::Mutex mutex_;
  bool cancelled_ = false;
  int cancel_step_ = 0;  // The attempt or wait that `cancel_` ends.
  std::function<void()> cancel_;
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_RELAY_LEG_H_
