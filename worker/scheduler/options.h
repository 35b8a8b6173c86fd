#ifndef PANDO_WORKER_SCHEDULER_OPTIONS_H_
#define PANDO_WORKER_SCHEDULER_OPTIONS_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "absl/time/time.h"
#include "worker/cache/radix_tree.h"
#include "worker/executor/executor.h"
#include "worker/scheduler/kv_path.h"
#include "worker/scheduler/pictures.h"

namespace pando {

struct SchedulerOptions {
  StepLimits limits;
  int max_queue = 1024;      // Requests that may wait.
  bool prefix_cache = true;  // If not, only the choices of one request share KV.
  uint64_t model_fingerprint = 0;
  Eviction eviction = Eviction::kLru;
  // Of the pool: what all pins may hold, and one tenant's.
  double pin_share = 0.5;
  double tenant_pin_share = 0.25;
  int mask_words = 0;           // Of one Guide's mask.
  TowerSteps* tower = nullptr;  // If the model has one. It must outlive the scheduler.
  // These two learn what steps cost from the times that Plan and Finish are given.
  bool speculation = false;
  // What a step may take while sequences are decoding, as far as work on prompts decides that.
  absl::Duration max_token_gap = absl::InfiniteDuration();
  // If not, plans have table_starts but no slot tables, and losses are not remembered.
  bool plans_are_run = true;
  // Hears of each path that a sequence leaves in the cache, and may answer with an export of it,
  // which no eviction can then overtake. It must not call the scheduler.
  std::function<std::optional<KvMove>(std::string_view cache_namespace, TokenSpan tokens)>
      on_computed;
};

}  // namespace pando

#endif  // PANDO_WORKER_SCHEDULER_OPTIONS_H_
