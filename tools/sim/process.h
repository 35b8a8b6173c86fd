#ifndef PANDO_TOOLS_SIM_PROCESS_H_
#define PANDO_TOOLS_SIM_PROCESS_H_

#include <cstdint>
#include <limits>
#include <utility>

#include "tools/sim/timeline.h"

namespace pando::sim {

// What a router or a group does on the timeline. Its actions die with it, and wait in order while
// it is frozen. It is dead at first.
class Process {
 public:
  explicit Process(Timeline& timeline) : timeline_(timeline) {}

  // `epoch` names this run, and is not 0.
  void Start(uint64_t epoch) {
    epoch_ = epoch;
    runs_from_ = timeline_.seconds();
  }
  void Kill() {
    epoch_ = 0;
    runs_from_ = kNever;
  }
  // It must be running.
  void Freeze(double seconds) { runs_from_ = timeline_.seconds() + seconds; }

  uint64_t epoch() const { return epoch_; }
  bool alive() const { return epoch_ != 0; }
  bool runs() const { return runs_from_ <= timeline_.seconds(); }
  // When it last started or thawed, or when it will thaw. Infinite while it is dead.
  double runs_from() const { return runs_from_; }

  template <typename Action>
  void At(double seconds, Action action) {
    if (!alive()) return;
    timeline_.At(seconds, [this, epoch = epoch_, action = std::move(action)]() mutable {
      if (epoch != epoch_) return;
      if (!runs()) return At(runs_from_, std::move(action));
      action();
    });
  }
  template <typename Action>
  void After(double seconds, Action action) {
    At(timeline_.seconds() + seconds, std::move(action));
  }

 private:
  static constexpr double kNever = std::numeric_limits<double>::infinity();

  Timeline& timeline_;
  uint64_t epoch_ = 0;
  double runs_from_ = kNever;
};

}  // namespace pando::sim

#endif  // PANDO_TOOLS_SIM_PROCESS_H_
