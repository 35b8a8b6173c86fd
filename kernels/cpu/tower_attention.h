#ifndef PANDO_KERNELS_CPU_TOWER_ATTENTION_H_
#define PANDO_KERNELS_CPU_TOWER_ATTENTION_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "kernels/cpu/arena.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/operands.h"

namespace pando::cpu {

// Backend::AttendAll: the rows of `qkv` stand in for a cache.
class TowerAttention {
 public:
  absl::Status Prepare(const TowerWorkload& tower, int threads, Arena& arena);
  void Run(Rows qkv, Rows out, ThreadPool& pool) const;

 private:
  TowerWorkload tower_;
  std::vector<int32_t> slots_;
  std::vector<float*> scratch_;  // By thread.
};

}  // namespace pando::cpu

#endif  // PANDO_KERNELS_CPU_TOWER_ATTENTION_H_
