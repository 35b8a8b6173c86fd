#ifndef PANDO_WORKER_STORE_KV_STORE_H_
#define PANDO_WORKER_STORE_KV_STORE_H_

#include <cstdint>
#include <memory>
#include <string>

#include "worker/store/disk_tier.h"
#include "worker/store/fetcher.h"
#include "worker/store/kv_port.h"
#include "worker/store/peers.h"

namespace pando {

struct StoreStats {
  bool has_disk = false;  // Whether one was asked for, even if it is off.
  bool disk_on = false;
  int64_t disk_tokens = 0;
  // 0 until they have been measured.
  double disk_tokens_per_second = 0;
  double pull_tokens_per_second = 0;
};

// All that moves one engine's KV to and from the disk and other groups. Thread-safe. The engine
// must be drained before this is destroyed, and must outlive it.
class KvStore {
 public:
  // With an empty `disk.root` there is no disk tier.
  KvStore(Engine& engine, KvPort::Model model, DiskOptions disk, ChannelOptions to_peers);
  ~KvStore() { peers_.Stop(); }

  const KvPort& port() const { return port_; }
  DiskTier* disk() const { return disk_.get(); }  // May be null.
  Peers& peers() { return peers_; }
  Fetcher& fetcher() { return fetcher_; }
  StoreStats Stats() const;

 private:
  const KvPort port_;
  const std::unique_ptr<DiskTier> disk_;
  Peers peers_;
  Fetcher fetcher_{port_, disk_.get(), peers_};
};

}  // namespace pando

#endif  // PANDO_WORKER_STORE_KV_STORE_H_
