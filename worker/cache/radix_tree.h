#ifndef PANDO_WORKER_CACHE_RADIX_TREE_H_
#define PANDO_WORKER_CACHE_RADIX_TREE_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "worker/cache/eviction_order.h"
#include "worker/cache/radix_node.h"
#include "worker/cache/slot_pool.h"

namespace pando {

using TokenSpan = std::span<const int32_t>;

enum class CacheTier : uint8_t { kDevice, kHost, kDisk };

// A block, named as in base/prefix_hash.h, entered or left a tier.
struct BlockEvent {
  uint64_t hash;
  bool stored;
  CacheTier tier = CacheTier::kDevice;
};

struct OutlineNode {
  int parent = -1;  // An earlier node of the outline, or -1 for its root.
  int tokens = 0;
  int64_t hits = 0;
  absl::Duration idle;
  bool locked = false;
  int64_t omitted_tokens = 0;  // In descendants that the outline leaves out.
};

// Maps token sequences to the KV slots that hold them. Namespaces share nothing. Not thread-safe.
//
// Invariants: each slot has one owner; a lease locks its whole path; only unlocked leaves are
// evicted; and the events so far add up to Blocks().
class RadixTree {
 public:
  // Keeps a path's slots from eviction. It must not outlive the tree.
  class Lease {
   public:
    Lease() = default;
    Lease(Lease&& other) noexcept
        : tree_(other.tree_),
          node_(std::exchange(other.node_, nullptr)),
          recurrence_(other.recurrence_) {}
    Lease& operator=(Lease&& other) noexcept {
      std::swap(tree_, other.tree_);
      std::swap(node_, other.node_);
      std::swap(recurrence_, other.recurrence_);
      return *this;
    }
    ~Lease() {
      if (node_ != nullptr) tree_->Unlock(node_, recurrence_);
    }

    // What the path is judged by, beside the tree's own counts, when this lease ends.
    void set_recurrence(Recurrence recurrence) { recurrence_ = recurrence; }
    int size() const { return node_ == nullptr ? 0 : node_->end(); }
    // The path's tokens, and the slot of each.
    std::vector<int32_t> Tokens() const { return Join(&RadixNode::tokens); }
    std::vector<int32_t> Slots() const { return Join(&RadixNode::slots); }
    // These three need a lease that came from a tree.
    const std::string& cache_namespace() const;
    Lease Share() const { return {tree_, node_}; }
    // A name for each place on the path where a lease can end, its own end first. A name stays the
    // same while a lease ends there.
    std::vector<const void*> Places() const;

   private:
    friend class RadixTree;
    Lease(RadixTree* tree, RadixNode* node) : tree_(tree), node_(node) { tree_->Lock(node_); }
    std::vector<int32_t> Join(std::vector<int32_t> RadixNode::* part) const;

    RadixTree* tree_ = nullptr;
    RadixNode* node_ = nullptr;
    Recurrence recurrence_;
  };

  struct Prefix {
    int tokens = 0;
    int evictable = 0;     // How many of them no lease holds.
    bool goes_on = false;  // The tree has a longer path that starts so.
  };

  // Slots come to the tree through Insert, and go back to `pool`, which must outlive it.
  RadixTree(SlotPool& pool, uint64_t model_fingerprint, Eviction eviction = Eviction::kLru)
      : pool_(pool), model_fingerprint_(model_fingerprint), eviction_order_(eviction) {}
  RadixTree(const RadixTree&) = delete;
  RadixTree& operator=(const RadixTree&) = delete;
  ~RadixTree() { Flush(); }

  // The longest cached prefix of `key`, which may be empty. To cap a match, shorten the key.
  Lease Match(std::string_view cache_namespace, TokenSpan key);
  // The same, but it counts as no use: the path is evicted no later for it.
  Lease Hold(std::string_view cache_namespace, TokenSpan key);
  // What Match would find.
  Prefix Peek(std::string_view cache_namespace, TokenSpan key) const;
  // Up to `most` tokens that follow the whole of `key`, by a recently used branch at each fork.
  std::vector<int32_t> Continuation(std::string_view cache_namespace, TokenSpan key,
                                    int most) const;

  // Lengthens the lease's path by `tokens`, and takes over their `slots`. Where the tree has a
  // token already, it frees the given slot and writes its own into `slots`.
  void Insert(Lease& lease, TokenSpan tokens, std::span<int32_t> slots);

  // Frees `count` slots, or as many as it can, from the ends of the leaves that are worth least.
  // Returns how many it freed.
  int Evict(int count);
  // Holds the path that Evict would shorten first, and says how many of its tokens would go before
  // any other's. Something must be evictable.
  std::pair<Lease, int> HoldNextVictim();
  // How long a path has gone unused. Zero for one in use, or if there is no victim.
  absl::Duration Idle(const Lease& path) const;
  absl::Duration NextVictimIdle() const;
  int Flush() { return Evict(evictable_); }

  int evictable() const { return evictable_; }
  int locked() const { return size_ - evictable_; }

  // What changed since the last call, in order.
  std::vector<BlockEvent> TakeEvents() { return std::exchange(events_, {}); }
  // Every whole block that the tree holds.
  std::vector<uint64_t> Blocks() const;
  // Holds paths that have about `max_tokens` distinct tokens in all, the most often hit first.
  std::vector<Lease> HoldHottest(int64_t max_tokens);

  // The time that an outline's `idle` goes by. Eviction does not depend on it.
  void SetTime(absl::Time now) { now_ = now; }
  // At most `max_nodes` nodes, the heaviest branches first, under one root of no tokens.
  std::vector<OutlineNode> Outline(int max_nodes) const;

  // For tests. `other_slots` are all those that are neither free nor the tree's.
  absl::Status CheckInvariants(std::span<const int32_t> other_slots) const;

 private:
  // Follows `key` down from `node` as far as it matches, and splits an edge to end there.
  RadixNode* Descend(RadixNode* node, TokenSpan key);
  // Cuts an edge after `length` tokens, and returns the upper part.
  RadixNode* Split(RadixNode* node, int length);
  void Append(RadixNode* leaf, TokenSpan tokens, std::span<const int32_t> slots);
  void Trim(RadixNode* leaf, int count);
  void Lock(RadixNode* node);
  void Unlock(RadixNode* node, Recurrence recurrence);
  // Follows a node's loss of its last lock or of a child.
  void OfferForEviction(RadixNode* node);
  // Roots too. Parents come before their children.
  std::vector<const RadixNode*> AllNodes() const;

  SlotPool& pool_;
  uint64_t model_fingerprint_;
  absl::flat_hash_map<std::string, std::unique_ptr<RadixNode>> roots_;
  EvictionOrder eviction_order_;
  int size_ = 0;
  int evictable_ = 0;
  std::vector<BlockEvent> events_;
  absl::Time now_;
};

}  // namespace pando

#endif  // PANDO_WORKER_CACHE_RADIX_TREE_H_
