#ifndef PANDO_WORKER_STORE_DISK_TIER_H_
#define PANDO_WORKER_STORE_DISK_TIER_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "worker/store/disk_cache.h"
#include "worker/store/kv_port.h"
#include "worker/store/rate_meter.h"

namespace pando {

// Joins an engine to a disk cache: writes behind what requests compute, on a thread of its own,
// and reads it back. A cache that is off is tried again after each `hang_limit`. Thread-safe.
class DiskTier {
 public:
  // `port` must outlive it.
  DiskTier(const KvPort& port, const DiskOptions& options);
  // Waits for the write under way, and drops the others.
  ~DiskTier();

  const DiskCache& cache() const { return cache_; }
  const RateMeter& rate() const { return rate_; }

  // For SchedulerOptions::on_computed. If the disk is far behind, the prefix is written later or
  // not at all.
  std::optional<KvMove> Offer(const PrefixView& prefix);
  // Waits until all that was offered is written, or for `timeout`.
  void AwaitWrites(absl::Duration timeout);

  int Stored(const PrefixView& prefix) const;
  // Whether it has more than the first `cached` tokens, and reads that sooner than it is computed.
  bool WorthReading(const PrefixView& prefix, int cached) const;
  // Brings that into the cache, unless the disk fails or turns out too slow, and returns where the
  // cached prefix ends.
  int Read(const PrefixView& prefix, int cached);
  void Clear();

 private:
  struct Write {
    PrefixView prefix() const { return {cache_namespace, tokens}; }

    std::string cache_namespace;
    std::vector<int32_t> tokens;
    int generation = 0;
    int first = 0;  // Of `exported`, which may be null.
    std::shared_ptr<Exported> exported;
    int64_t held_bytes = 0;
  };

  void Run();
  void Store(const Write& write);
  void Publish();

  const KvPort& port_;
  const absl::Duration hang_limit_;
  DiskCache cache_;
  RateMeter rate_;
  absl::Mutex publishing_;  // Keeps events in order. Taken before the engine's lock.

  absl::Mutex mutex_;         // Taken after the engine's lock.
  std::deque<Write> writes_;  // The first stays until it is done.
  int64_t held_bytes_ = 0;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace pando

#endif  // PANDO_WORKER_STORE_DISK_TIER_H_
