#ifndef PANDO_KERNELS_CPU_ATTENTION_PLAN_H_
#define PANDO_KERNELS_CPU_ATTENTION_PLAN_H_

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/cpu/attention.h"
#include "kernels/operands.h"
#include "kernels/step.h"

namespace pando::cpu {

// Cuts a step's attention into tasks, once for all layers. Sequences whose slot tables start alike
// go to one task, which reads their common keys once. A long sequence with few rows is shared
// between threads by its keys.
class AttentionPlan {
 public:
  // Enough queries to a task that unpacking its keys costs little, and few enough to stay in cache.
  static constexpr int kQueriesPerTask = 96;
  // Room for the tiles' results of the bundles that are cut in parts.
  static constexpr int64_t kTileFloats = int64_t{1} << 23;

  // The runs of one task, for each KV head.
  struct Bundle {
    std::span<const AttentionRun> runs;
    int tokens = 0;
    int64_t cost = 0;
    int parts = 1;
    // With several parts: where the first head's tiles go, and how many floats each head has.
    int64_t first_float = 0;
    int64_t floats = 0;
  };

  struct Task {
    const Bundle* bundle;
    int head;
    int part;
  };

  // `plan` must outlive the tasks.
  void Make(const ForwardPlan& plan, const Workload& workload, int threads);

  // Head by head, since a head's tasks read the same keys. The longest of each come first.
  std::span<const Task> tasks() const { return tasks_; }
  // One for each head of a bundle that has several parts. They come after all tasks.
  std::span<const Task> merges() const { return merges_; }

 private:
  void ListRuns(const ForwardPlan& plan, int most_tokens, bool share);
  void ListBundles(int most_tokens, int group);
  void ListTasks(const Workload& workload, int threads);

  std::vector<AttentionRun> runs_;
  std::vector<Bundle> bundles_;
  std::vector<Task> tasks_;
  std::vector<Task> merges_;
};

}  // namespace pando::cpu

#endif  // PANDO_KERNELS_CPU_ATTENTION_PLAN_H_
