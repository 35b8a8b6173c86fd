#ifndef PANDO_WORKER_SCHEDULER_PICTURE_FEED_H_
#define PANDO_WORKER_SCHEDULER_PICTURE_FEED_H_

#include <memory>

#include "absl/status/status.h"
#include "kernels/step.h"
#include "worker/scheduler/pictures.h"
#include "worker/scheduler/request.h"

namespace pando {

// A running sequence's claim on the next picture that it has uncomputed rows of. It counts tokens,
// not keys.
class PictureFeed {
 public:
  // Moves the claim on past the `computed` tokens, and asks whether its rows are ready.
  absl::Status Update(const RequestSpec& spec, int computed);
  void Drop() { *this = {}; }

  bool claims() const { return claim_ != nullptr; }
  bool waits() const { return claims() && !ready_; }
  // The first token that the sequence cannot compute before another Update.
  int Limit(const RequestSpec& spec) const;
  // Gives embeddings to those of the plan's last rows, which are the tokens from `begin` to `end`,
  // that belong to the picture.
  void Embed(const RequestSpec& spec, int begin, int end, ForwardPlan& plan);

 private:
  std::unique_ptr<PictureRows> claim_;
  int index_ = 0;  // Into RequestSpec::media.
  bool ready_ = false;
};

}  // namespace pando

#endif  // PANDO_WORKER_SCHEDULER_PICTURE_FEED_H_
