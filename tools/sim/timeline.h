#ifndef PANDO_TOOLS_SIM_TIMELINE_H_
#define PANDO_TOOLS_SIM_TIMELINE_H_

#include <algorithm>
#include <cstdint>
#include <functional>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/time/time.h"

namespace pando::sim {

// Runs actions in the order of their simulated times, and those of one time as they were added.
class Timeline {
 public:
  double seconds() const { return seconds_; }
  absl::Time now() const { return absl::UnixEpoch() + absl::Seconds(seconds_); }

  void After(double delay_seconds, std::function<void()> action) {
    At(seconds_ + delay_seconds, std::move(action));
  }

  void At(double seconds, std::function<void()> action) {
    if (unused_.empty()) {
      unused_.push_back(actions_.size());
      actions_.emplace_back();
    }
    actions_[unused_.back()] = std::move(action);
    due_.push_back({std::max(seconds_, seconds), added_++, unused_.back()});
    unused_.pop_back();
    std::ranges::push_heap(due_, std::greater());
  }

  // There must be one.
  void RunNext() {
    std::ranges::pop_heap(due_, std::greater());
    const auto [seconds, order, place] = due_.back();
    due_.pop_back();
    seconds_ = seconds;
    const std::function<void()> action = std::exchange(actions_[place], nullptr);
    unused_.push_back(place);
    action();
  }

 private:
  std::vector<std::tuple<double, uint64_t, size_t>> due_;
  std::vector<std::function<void()>> actions_;
  std::vector<size_t> unused_;
  double seconds_ = 0;
  uint64_t added_ = 0;
};

}  // namespace pando::sim

#endif  // PANDO_TOOLS_SIM_TIMELINE_H_
