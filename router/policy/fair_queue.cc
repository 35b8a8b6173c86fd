#include "router/policy/fair_queue.h"

#include <algorithm>

namespace pando::router {

std::optional<FairQueue::Id> FairQueue::Push(Id id, std::string_view tenant, int64_t cost,
                                             int spare) {
  const auto own = tenants_.try_emplace(std::string(tenant)).first;
  const int64_t start = own->second.empty() ? served_ : own->second.rbegin()->first;
  const Turn turn(start + std::max<int64_t>(cost, 1), arrivals_++);
  own->second.insert(turn);
  order_.emplace(turn, id);
  waiting_.emplace(id, Waiting{turn, own, spare});
  if (size() - spare <= capacity_) return std::nullopt;

  const std::set<Turn>* longest = &own->second;
  for (const auto& [name, turns] : tenants_) {
    if (turns.size() > longest->size()) longest = &turns;
  }
  for (auto newest = longest->rbegin(); newest != longest->rend(); ++newest) {
    const Id refused = order_.at(*newest);
    if (size() - waiting_.at(refused).spare <= capacity_) continue;
    Remove(refused);
    return refused;
  }
  return std::nullopt;
}

bool FairQueue::IsFullFor(std::string_view tenant) const {
  if (size() < capacity_) return false;
  const int own = SizeOf(tenant) + 1;
  return std::ranges::none_of(tenants_,
                              [own](const auto& other) { return std::ssize(other.second) > own; });
}

int FairQueue::SizeOf(std::string_view tenant) const {
  const auto found = tenants_.find(tenant);
  return found == tenants_.end() ? 0 : static_cast<int>(found->second.size());
}

FairQueue::Id FairQueue::Front() const { return order_.begin()->second; }

void FairQueue::Pop() {
  served_ = order_.begin()->first.first;
  Remove(Front());
}

bool FairQueue::Remove(Id id) {
  const auto found = waiting_.find(id);
  if (found == waiting_.end()) return false;
  const auto [turn, tenant, spare] = found->second;
  waiting_.erase(found);
  order_.erase(turn);
  tenant->second.erase(turn);
  if (tenant->second.empty()) tenants_.erase(tenant);
  return true;
}

}  // namespace pando::router
