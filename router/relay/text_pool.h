#ifndef PANDO_ROUTER_RELAY_TEXT_POOL_H_
#define PANDO_ROUTER_RELAY_TEXT_POOL_H_

#include <array>
#include <cstddef>
#include <deque>
#include <functional>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"

namespace pando::router {

// Threads for parsing, rendering and tokenizing, away from those that move streams. Long texts have
// threads of their own, so that they delay no short one. Thread-safe. Finishes its queue when
// destroyed.
class TextPool {
 public:
  TextPool();
  ~TextPool();

  // A Refusal if a new request of this size should not be taken.
  absl::Status CheckRoom(size_t bytes);

  // Never refuses.
  void Post(size_t bytes, std::function<void()> work);

 private:
  struct Task {
    size_t bytes = 0;
    std::function<void()> work;
  };
  struct Lane {
    std::deque<Task> queue;
    size_t queued_bytes = 0;
    size_t running_bytes = 0;
    absl::CondVar changed;

    bool CanRun() const;
  };

  Lane& LaneFor(size_t bytes);
  void Serve(Lane& lane);

  absl::Mutex mutex_;
  bool stopping_ = false;
  std::array<Lane, 2> lanes_;
  std::vector<std::thread> threads_;
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_RELAY_TEXT_POOL_H_
