#include "router/relay/text_pool.h"

#include <algorithm>
#include <utility>

#include "base/host_limits.h"
#include "router/request/refusal.h"

namespace pando::router {
namespace {

constexpr size_t kLongBytes = 64 << 10;
constexpr size_t kMaxQueuedBytes = 256 << 20;
// Parsing takes several times a request's size, so the largest take turns.
constexpr size_t kMaxRunningBytes = 64 << 20;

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

absl::Status TextPool::CheckRoom(size_t bytes) {
  const absl::MutexLock lock(mutex_);
  if (LaneFor(bytes).queued_bytes < kMaxQueuedBytes) return absl::OkStatus();
  return Refusal("unread_bytes", "the router has too many large requests to read");
}

void TextPool::Post(size_t bytes, std::function<void()> work) {
  const absl::MutexLock lock(mutex_);
  Lane& lane = LaneFor(bytes);
  lane.queued_bytes += bytes;
  lane.queue.push_back({bytes, std::move(work)});
  lane.changed.Signal();
}

TextPool::Lane& TextPool::LaneFor(size_t bytes) { return lanes_[bytes >= kLongBytes ? 1 : 0]; }

bool TextPool::Lane::CanRun() const {
  return !queue.empty() &&
         (running_bytes == 0 || running_bytes + queue.front().bytes <= kMaxRunningBytes);
}

void TextPool::Serve(Lane& lane) {
  while (true) {
    Task task;
    {
      const absl::MutexLock lock(mutex_);
      while (!lane.CanRun() && !stopping_) lane.changed.Wait(&mutex_);
      if (!lane.CanRun()) return;  // A thread that is still working takes what is left.
      task = std::move(lane.queue.front());
      lane.queue.pop_front();
      lane.queued_bytes -= task.bytes;
      lane.running_bytes += task.bytes;
      if (lane.CanRun()) lane.changed.Signal();
    }
    std::exchange(task.work, nullptr)();
    const absl::MutexLock lock(mutex_);
    lane.running_bytes -= task.bytes;
  }
}

}  // namespace pando::router
