#ifndef PANDO_ROUTER_POLICY_GROUP_LOAD_H_
#define PANDO_ROUTER_POLICY_GROUP_LOAD_H_

#include <cstdint>
#include <optional>

namespace pando::router {

// A group's own report. admin.proto describes the fields.
struct GroupLoad {
  int running_requests = 0;
  int waiting_requests = 0;
  int64_t pending_prompt_tokens = 0;
  int64_t free_kv_tokens = 0;
  int64_t evictable_kv_tokens = 0;
  int64_t locked_kv_tokens = 0;
  double prefill_tokens_per_second = 0;
  double decode_step_seconds = 0;
  int64_t prompt_tokens = 0;
  int64_t cached_prompt_tokens = 0;
  int64_t generated_tokens = 0;
  int64_t forward_steps = 0;
  double step_seconds = 0;
  double scheduler_seconds = 0;
  int64_t pinned_kv_tokens = 0;
  int64_t host_kv_tokens = 0;
  int64_t disk_kv_tokens = 0;
  double disk_tokens_per_second = 0;
  double pull_tokens_per_second = 0;
  double eviction_idle_seconds = 0;
  std::optional<int> queue_room;
  int paused_requests = 0;

  // Those that wait for room in the group.
  int queued_requests() const { return waiting_requests - paused_requests; }
  int active_requests() const { return running_requests + queued_requests(); }
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_POLICY_GROUP_LOAD_H_
