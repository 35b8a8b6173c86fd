#ifndef PANDO_WORKER_SCHEDULER_KV_MEMORY_H_
#define PANDO_WORKER_SCHEDULER_KV_MEMORY_H_

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

#include "worker/cache/loss_history.h"
#include "worker/cache/radix_tree.h"
#include "worker/cache/slot_pool.h"
#include "worker/scheduler/copy_batch.h"
#include "worker/scheduler/host_tier.h"
#include "worker/scheduler/options.h"
#include "worker/scheduler/sequence.h"

namespace pando {

// The longest prefix of some tokens that each tier holds.
struct CachedPrefix {
  int tokens() const { return std::max(device.tokens, host.tokens); }

  RadixTree::Prefix device;
  RadixTree::Prefix host;
};

// Moves slots between the pool, running sequences and the tree, and KV to and from the host tier.
//
// Plans run in order. So a slot can enter the tree, or be freed, as soon as the plans that use it
// have been made: whatever reads or overwrites it is in a later plan.
class KvMemory {
 public:
  // A growing sequence takes this many slots at a time, which keeps them neighbours.
  static constexpr int kGrowth = 16;

  enum class Attached : uint8_t {
    kYes,
    kNotYet,  // What it would evict is still being copied to the host.
    kNoRoom,
  };

  explicit KvMemory(const SchedulerOptions& options);

  CachedPrefix Peek(std::string_view cache_namespace, TokenSpan key) const;
  CachedPrefix Peek(const Sequence& sequence) const;
  Miss WhyNoMore(std::string_view cache_namespace, TokenSpan key, const CachedPrefix& cached) const;

  // Gives a sequence and its modules their cached prefixes, and slots for their other tokens,
  // unless that would leave fewer than `headroom` to be had.
  Attached Attach(Sequence& sequence, int headroom);
  // Goes on copying its prefixes from the host. Returns whether they are all on their way.
  bool Restore(Sequence& sequence);
  // Gives it slots for its backlog and draft, as far as they can be had. Returns whether it has
  // one.
  bool Grow(Sequence& sequence);
  // Puts what is computed of its modules, and its first `count` tokens, in the tree.
  void Publish(Sequence& sequence, int count);
  // Leaves all that the sequence computed in the tree, and takes its slots away.
  void Detach(Sequence& sequence);

  int available() const { return pool_.free() + tree_.evictable(); }
  // Evicts until `count` slots, which must be available, are free. It stops short, and returns
  // false, if the batch has no room to copy the next victim to the host.
  bool MakeRoom(int count);
  // Lengthens a path into free slots, which it returns. The tree must not have `tokens` there.
  std::vector<int32_t> Extend(RadixTree::Lease& path, TokenSpan tokens);
  void SetTime(absl::Time now);
  // Drops all that no lease holds, from both tiers. Returns how many tokens that was.
  int Flush();

  // The copies of the plan that is being made, and then the start of the next.
  CopyBatch& batch() { return batch_; }
  CopyBatch TakeBatch();
  // Of both tiers, in order within each.
  std::vector<BlockEvent> TakeEvents();

  const SlotPool& pool() const { return pool_; }
  RadixTree& tree() { return tree_; }
  const RadixTree& tree() const { return tree_; }
  HostTier& host() { return host_; }
  const HostTier& host() const { return host_; }
  int64_t evicted_tokens() const { return evicted_tokens_; }

 private:
  void Publish(Stretch& stretch, TokenSpan tokens);
  void CollectEvents(Miss why_removed);

  uint64_t model_fingerprint_;
  SlotPool pool_;
  RadixTree tree_;
  HostTier host_;
  LossHistory losses_;
  CopyBatch batch_;
  std::vector<BlockEvent> events_;
  int64_t evicted_tokens_ = 0;
};

}  // namespace pando

#endif  // PANDO_WORKER_SCHEDULER_KV_MEMORY_H_
