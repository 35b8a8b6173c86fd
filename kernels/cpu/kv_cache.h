#ifndef PANDO_KERNELS_CPU_KV_CACHE_H_
#define PANDO_KERNELS_CPU_KV_CACHE_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "kernels/backend.h"
#include "kernels/cpu/arena.h"
#include "kernels/cpu/attention_plan.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/operands.h"
#include "kernels/step.h"

namespace pando::cpu {

// The KV pool, and the operations of Backend that touch it. It is laid out as
// [chunk of slots][layer][keys or values][head][slot][dimension], so that it can have huge pages
// and still become resident only as slots are used.
class KvCache {
 public:
  absl::Status Allocate(const Workload& workload, int slots, int threads, Arena& arena);

  // `plan` must outlive the step's operations.
  void BeginStep(const ForwardPlan& plan, ThreadPool& pool);
  void RotateAndStore(int layer, const NormWeights& query_norm, const NormWeights& key_norm,
                      Rows qkv, ThreadPool& pool);
  void Attend(int layer, bool windowed, Rows qkv, Rows out, ThreadPool& pool);
  void Copy(std::span<const KvCopy> copies, bool to_host, const HostKv& host, ThreadPool& pool);

 private:
  // `head` counts the key heads and then the value heads.
  char* HeadAt(int layer, int head, int64_t slot) const;

  Workload workload_;
  int64_t chunk_bytes_ = 0;
  char* pool_ = nullptr;
  std::vector<float*> scratch_;  // By thread.

  AttentionPlan attention_;
  float* tiles_ = nullptr;
  std::vector<int32_t> row_slots_;
  float* rotations_ = nullptr;  // For each row, its cosines and then its sines.
};

}  // namespace pando::cpu

#endif  // PANDO_KERNELS_CPU_KV_CACHE_H_
