#ifndef PANDO_WORKER_SCHEDULER_WAITING_QUEUE_H_
#define PANDO_WORKER_SCHEDULER_WAITING_QUEUE_H_

#include <cstdint>
#include <set>

#include "worker/scheduler/kv_memory.h"
#include "worker/scheduler/sequence.h"

namespace pando {

// Sequences in the order in which they should start.
//
// Those of requests that have started before, here or on another group, come first, oldest first.
// The others rank by their arrival plus kPatience times their uncached tokens, with time counted in
// rows planned. So cache hits pass cold requests, but nothing passes a request of U uncached tokens
// unless it arrives within kPatience * U rows of it.
class WaitingQueue {
 private:
  struct ByAge {
    bool operator()(const Sequence* a, const Sequence* b) const;
  };
  struct ByRank {
    bool operator()(const Sequence* a, const Sequence* b) const;
  };
  using Order = std::set<Sequence*, ByRank>;

 public:
  static constexpr int kPatience = 8;

  explicit WaitingQueue(const KvMemory& memory) : memory_(memory) {}

  void Add(Sequence& sequence);
  // Iterators to other sequences stay valid.
  void Remove(Sequence& sequence);
  // Ranks a few sequences anew, in turn, since the cache changes while they wait. Ranking them all
  // in every step would cost more than all else that the scheduler does.
  void Refresh();

  Order::const_iterator begin() const { return order_.begin(); }
  Order::const_iterator end() const { return order_.end(); }
  int size() const { return static_cast<int>(order_.size()); }
  // As of each sequence's last ranking.
  int64_t uncached_tokens() const { return uncached_tokens_; }

 private:
  void Rank(Sequence& sequence, int uncached);
  int Uncached(const Sequence& sequence) const;

  const KvMemory& memory_;
  Order order_;
  std::set<Sequence*, ByAge> by_age_;
  std::set<Sequence*, ByAge>::iterator next_refreshed_ = by_age_.end();
  int64_t uncached_tokens_ = 0;
};

}  // namespace pando

#endif  // PANDO_WORKER_SCHEDULER_WAITING_QUEUE_H_
