#include "router/relay/text_pool.h"

#include <algorithm>
#include <utility>

#include "base/host_limits.h"

namespace pando::router {
namespace {

constexpr size_t kLongBytes = 64 << 10;
constexpr size_t kMaxQueuedBytes = 256 << 20;

}  // namespace

TextPool::TextPool() {
  const int threads = std::clamp(UsableCpus() / 2, 1, 4);
  for (Lane& lane : lanes_) {
    for (int i = 0; i < threads; ++i) threads_.emplace_back([this, &lane] { Serve(lane); });
  }
}

TextPool::~TextPool() {
  {
    const absl::MutexLock lock(mutex_);
    stopping_ = true;
    for (Lane& lane : lanes_) lane.changed.SignalAll();
  }
  for (std::thread& thread : threads_) thread.join();
}

bool TextPool::HasRoom(size_t bytes) {
  const absl::MutexLock lock(mutex_);
  return LaneFor(bytes).queued_bytes < kMaxQueuedBytes;
}

void TextPool::Post(size_t bytes, std::function<void()> work) {
  const absl::MutexLock lock(mutex_);
  Lane& lane = LaneFor(bytes);
  lane.queued_bytes += bytes;
  lane.queue.push_back({bytes, std::move(work)});
  lane.changed.Signal();
}

TextPool::Lane& TextPool::LaneFor(size_t bytes) { return lanes_[bytes >= kLongBytes ? 1 : 0]; }

void TextPool::Serve(Lane& lane) {
  while (true) {
    Task task;
    {
      const absl::MutexLock lock(mutex_);
      while (lane.queue.empty() && !stopping_) lane.changed.Wait(&mutex_);
      if (lane.queue.empty()) return;
      task = std::move(lane.queue.front());
      lane.queue.pop_front();
      lane.queued_bytes -= task.bytes;
    }
    task.work();
  }
}

}  // namespace pando::router
