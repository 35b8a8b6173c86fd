#ifndef PANDO_WORKER_EXECUTOR_COUNTED_COLLECTIVE_H_
#define PANDO_WORKER_EXECUTOR_COUNTED_COLLECTIVE_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "kernels/collective.h"

namespace pando {

// Counts another collective's sums. A model makes two a layer, even on one rank, so the count tells
// a slow step from one that is stuck.
class CountedCollective final : public Collective {
 public:
  explicit CountedCollective(std::unique_ptr<Collective> inner) : inner_(std::move(inner)) {}

  // For any thread.
  uint64_t sums() const { return sums_.load(std::memory_order_relaxed); }

  Partials Stage(Rows sum, LeafRange leaves) override { return inner_->Stage(sum, leaves); }
  void AllReduce(Rows sum, LeafRange leaves) override {
    inner_->AllReduce(sum, leaves);
    sums_.fetch_add(1, std::memory_order_relaxed);
  }
  void AllGather(float* all, int64_t count) override { inner_->AllGather(all, count); }
  absl::Status status() const override { return inner_->status(); }

 private:
  const std::unique_ptr<Collective> inner_;
  std::atomic<uint64_t> sums_ = 0;
};

}  // namespace pando

#endif  // PANDO_WORKER_EXECUTOR_COUNTED_COLLECTIVE_H_
