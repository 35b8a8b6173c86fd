#include "worker/scheduler/waiting_queue.h"

#include <algorithm>
#include <utility>

namespace pando {
namespace {

constexpr int kRefreshedPerStep = 8;

}  // namespace

bool WaitingQueue::ByAge::operator()(const Sequence* a, const Sequence* b) const {
  return std::pair(a->request->id, a->choice) < std::pair(b->request->id, b->choice);
}

bool WaitingQueue::ByRank::operator()(const Sequence* a, const Sequence* b) const {
  return a->rank != b->rank ? a->rank < b->rank : ByAge()(a, b);
}

void WaitingQueue::Add(Sequence& sequence) {
  by_age_.insert(&sequence);
  Rank(sequence, Uncached(sequence));
}

void WaitingQueue::Remove(Sequence& sequence) {
  const auto place = by_age_.find(&sequence);
  if (place == next_refreshed_) ++next_refreshed_;
  by_age_.erase(place);
  order_.erase(&sequence);
  uncached_tokens_ -= std::exchange(sequence.uncached, 0);
}

void WaitingQueue::Refresh() {
  for (int left = std::min(size(), kRefreshedPerStep); left > 0; --left) {
    if (next_refreshed_ == by_age_.end()) next_refreshed_ = by_age_.begin();
    Sequence& sequence = **next_refreshed_++;
    const int uncached = Uncached(sequence);
    if (uncached == sequence.uncached) continue;
    order_.erase(&sequence);
    Rank(sequence, uncached);
  }
}

void WaitingQueue::Rank(Sequence& sequence, int uncached) {
  const Request& request = *sequence.request;
  uncached_tokens_ += uncached - std::exchange(sequence.uncached, uncached);
  const bool goes_first = request.started || request.spec.interrupted;
  sequence.rank = goes_first ? 0 : request.arrival + int64_t{kPatience} * uncached;
  order_.insert(&sequence);
}

int WaitingQueue::Uncached(const Sequence& sequence) const {
  const Request& request = *sequence.request;
  return request.RowsOf(sequence.length()) - request.RowsOf(memory_.Peek(sequence).tokens());
}

}  // namespace pando
