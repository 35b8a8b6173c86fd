#include "worker/scheduler/picture_feed.h"

#include <algorithm>
#include <limits>

#include "base/status_macros.h"

namespace pando {

absl::Status PictureFeed::Update(const RequestSpec& spec, int computed) {
  for (; index_ < std::ssize(spec.media); ++index_) {
    const MediaSpan& picture = spec.media[index_];
    if (computed < picture.offset + picture.tokens) break;
    claim_ = nullptr;
    ready_ = false;
  }
  if (ready_ || index_ == std::ssize(spec.media)) return absl::OkStatus();
  if (claim_ == nullptr) claim_ = spec.pictures->Claim(index_);
  ASSIGN_OR_RETURN(ready_, claim_->Ready());
  return absl::OkStatus();
}

int PictureFeed::Limit(const RequestSpec& spec) const {
  const int first_missing = ready_ ? index_ + 1 : index_;
  return first_missing < std::ssize(spec.media) ? spec.media[first_missing].offset
                                                : std::numeric_limits<int>::max();
}

void PictureFeed::Embed(const RequestSpec& spec, int begin, int end, ForwardPlan& plan) {
  if (!ready_) return;
  const MediaSpan& picture = spec.media[index_];
  const int first = std::max(begin, picture.offset);
  const int last = std::min(end, picture.offset + picture.tokens);
  if (first >= last) return;
  for (int token = first; token < last; ++token) {
    const int row = plan.rows() - (end - token);
    plan.tokens[row] = 0;
    plan.embedded_rows.push_back(row);
  }
  claim_->Append(first - picture.offset, last - first, plan.embeddings);
}

}  // namespace pando
