#include "router/policy/work_ledger.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace pando::router {

int64_t WorkLedger::Report(const GroupLoad& load, double weight) {
  const GroupLoad last = std::exchange(load_, load).value_or(load);
  own_unread_ = std::max(0, own_answering_ - load.active_requests());
  others_requests_ = std::max(0, load.active_requests() - own_requests_);
  others_pending_tokens_ = std::max<int64_t>(0, load.pending_prompt_tokens - own_pending_tokens_);

  const int64_t started = load.prompt_tokens - last.prompt_tokens;
  if (started <= 0) return 0;
  const int64_t own = std::min(started, own_unstarted_tokens_);
  own_unstarted_tokens_ -= own;
  const int64_t cached = std::min(started, load.cached_prompt_tokens - last.cached_prompt_tokens);
  const double others_share = static_cast<double>(started - own) / static_cast<double>(started);
  recent_work_ += weight * others_share * static_cast<double>(started - cached);
  return started - own;
}

void WorkLedger::Open(const Work& work, double weight) {
  ++own_requests_;
  own_pending_tokens_ += work.uncached_tokens;
  own_unstarted_tokens_ += work.prompt_tokens;
  recent_work_ += weight * (static_cast<double>(work.uncached_tokens) + work.output_tokens);
}

void WorkLedger::MarkComputed(Work& work) {
  work.computed = true;
  ++own_answering_;
  own_pending_tokens_ -= work.uncached_tokens;
}

void WorkLedger::Close(const Work& work) {
  --own_requests_;
  if (work.computed) {
    --own_answering_;
    own_unread_ = std::max(0, own_unread_ - 1);
    return;
  }
  own_pending_tokens_ -= work.uncached_tokens;
  own_unstarted_tokens_ = std::max<int64_t>(0, own_unstarted_tokens_ - work.prompt_tokens);
}

void WorkLedger::Fill(Pressure& pressure) const {
  if (!load_) return;
  pressure.requests = own_requests_ - own_unread_ + others_requests_;
  pressure.pending_tokens = static_cast<double>(own_pending_tokens_ + others_pending_tokens_);
  // What has come since the report is taken to wait, and what has ended to have made room.
  const int added = pressure.requests - load_->active_requests();
  pressure.waiting_requests = std::max(0, load_->queued_requests() + added);
  pressure.refuses = load_->queue_room && *load_->queue_room <= added;
  pressure.free_kv_tokens = static_cast<double>(load_->free_kv_tokens);
  const double idle = load_->eviction_idle_seconds;
  pressure.eviction_idle_seconds = std::isfinite(idle) ? std::max(0.0, idle) : 0;
  pressure.recent_work = recent_work_;
}

}  // namespace pando::router
