#ifndef PANDO_WORKER_SCHEDULER_FAKE_VISION_H_
#define PANDO_WORKER_SCHEDULER_FAKE_VISION_H_

#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "worker/scheduler/pictures.h"
#include "worker/scheduler/request.h"

namespace pando {

// Pictures for FakeExecutor, known by a digit. It has room for few, in the order of their claims,
// and keeps none that is not claimed.
class FakeVision : public TowerSteps {
 public:
  static constexpr int kStages = 3;
  static constexpr int kStageRows = 4;
  static constexpr char kCorrupt = '9';
  static constexpr int32_t kPlaceholder = '@';

  static int RowsOf(char digit) { return 1 + 3 * (digit - '0'); }
  // A prompt as it was before Attach.
  static std::string Spell(const RequestSpec& spec);
  // For each token of a prompt, its id, or the one number of its embedding.
  static std::vector<int32_t> Inputs(const RequestSpec& spec);

  // Makes each digit of a prompt a picture. Their digests differ only in the middle.
  void Attach(RequestSpec& spec);
  // Does what threads would, unless `stalled`. Returns whether there was anything.
  bool Decode();

  int Plan(int rows, EncodePlan& plan) override;
  void Finish(std::span<const float> features) override;

  bool idle() const { return claimed_.empty(); }

  int room = 2;
  bool stalled = false;
  int claims = 0;  // In all.

 private:
  class Claim;
  class Album;
  struct Picture {
    char digit;
    bool decoded = false;
    int stages_planned = 0;
    bool ready = false;
  };

  std::list<std::weak_ptr<Picture>> claimed_;
  std::deque<std::weak_ptr<Picture>> in_flight_;
};

}  // namespace pando

#endif  // PANDO_WORKER_SCHEDULER_FAKE_VISION_H_
