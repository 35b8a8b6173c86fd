#ifndef PANDO_ROUTER_RELAY_MEDIA_FETCHER_H_
#define PANDO_ROUTER_RELAY_MEDIA_FETCHER_H_

#include <atomic>
#include <functional>
#include <list>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "media/media.h"
#include "net/host_list.h"
#include "router/fleet/fleet.h"
#include "router/relay/byte_budget.h"
#include "router/relay/text_pool.h"

namespace pando::router {

struct FetchRules {
  HostList hosts;
  absl::Duration time_limit = absl::Seconds(30);  // For all of a request's URLs.
};

// Fetches the pictures and clips that requests name by URL. Each such request has a thread, so a
// slow host delays no other, and those beyond a bound are refused. Thread-safe.
class MediaFetcher {
 public:
  MediaFetcher(Fleet& fleet, TextPool& pool, ByteBudget budget, FetchRules rules);
  ~MediaFetcher();

  // Sets the bytes of those of `media` that have none, if `model` takes their kinds. They must live
  // until `done` runs: before this returns if nothing is fetched, and otherwise on the pool. It
  // gives up within a second of `cancelled` holding, which is asked on another thread.
  void Fetch(const std::string& model, std::vector<Media*> media, std::function<bool()> cancelled,
             std::function<void(absl::Status)> done);

  // Ends all fetches, now and later, as Unavailable.
  void Abort() { aborted_ = true; }

 private:
  struct Task {
    std::atomic<bool> ended = false;
    std::jthread thread;
  };

  absl::Status Check(const std::string& model, const std::vector<Media*>& media);
  absl::Status Spawn(std::function<void()> work);

  Fleet& fleet_;
  TextPool& pool_;
  const ByteBudget budget_;
  const FetchRules rules_;
  std::atomic<bool> aborted_ = false;

  absl::Mutex mutex_;
  std::list<Task> tasks_;
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_RELAY_MEDIA_FETCHER_H_
