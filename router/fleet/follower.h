#ifndef PANDO_ROUTER_FLEET_FOLLOWER_H_
#define PANDO_ROUTER_FLEET_FOLLOWER_H_

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "router/fleet/group.h"
#include "router/fleet/task_thread.h"
#include "router/fleet/text_cache.h"
#include "router/fleet/worker_client.h"

namespace pando::router {

// What the followers of a fleet share, however many they are.
struct FollowerThreads {
  TextCache texts;
  TaskThread reports;
  TaskThread identities;  // Fetches and parses tokenizers, so that no report waits for that.
};

// Follows whatever runs at one address, reconnecting until it is stopped. If that sends no report
// for `silence`, its runs are given up. The methods and callbacks run on the `reports` thread.
class Follower : public std::enable_shared_from_this<Follower> {
 public:
  struct Listener {
    // An error ends the session.
    std::function<absl::Status(const std::shared_ptr<const Session>&, const Report&)> on_report;
    // A session has ended, or could not begin.
    std::function<void(const absl::Status&)> on_lost;
  };

  Follower(std::string address, ChannelOptions channel, absl::Duration silence,
           std::shared_ptr<FollowerThreads> threads, Listener listener);

  // Call it once.
  void Start();
  // No callback runs after either of these. The first goes on listening while the group has runs.
  void Retire();
  void Stop();

 private:
  void Connect();
  void Identify(Report report, ReadPause pause);
  void Adopt(Identity identity);
  void Receive(Report report, ReadPause pause);
  void Tick();
  bool HasRuns() const;
  void Fail(const absl::Status& reason);
  void Lose(const CallEnd& end);
  void After(absl::Duration delay, void (Follower::*method)());

  const std::string address_;
  const ChannelOptions channel_;
  const absl::Duration silence_;
  const std::shared_ptr<FollowerThreads> threads_;
  const Listener listener_;
  std::atomic<bool> stopped_ = false;
  bool retired_ = false;
  std::shared_ptr<Session> session_;
  std::vector<std::weak_ptr<WorkerClient>> clients_;  // Runs outlive their session.
  std::function<void()> cancel_;
  absl::Status failure_;  // Why this side has ended the session.
  int silent_ticks_ = 0;
  absl::Time away_since_;
  Identity last_identity_;  // Holding its text spares parsing that again after a restart.
  std::shared_ptr<Life> life_ = std::make_shared<Life>();
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_FLEET_FOLLOWER_H_
