#include "kernels/cuda/embedded_rows.h"

#include "base/status_macros.h"
#include "kernels/cuda/step_sampler.h"

namespace pando::cuda {

EmbeddedRows::EmbeddedRows(Stream& stream, DType dtype) : stream_(stream), dtype_(dtype) {
  for (int i = 0; i < kStepsInFlight; ++i) buffers_.emplace_back(stream);
}

absl::Status EmbeddedRows::Stage(const ForwardPlan& plan) {
  rows_.clear();
  if (plan.embedded_rows.empty()) return absl::OkStatus();
  current_ = (current_ + 1) % kStepsInFlight;
  const int64_t count = std::ssize(plan.embeddings);
  ASSIGN_OR_RETURN(char* pinned, buffers_[current_].Acquire(count * SizeOf(dtype_)));
  Convert(DType::kF32, plan.embeddings.data(), dtype_, pinned, count);
  pinned_ = pinned;
  rows_ = plan.embedded_rows;
  return absl::OkStatus();
}

void EmbeddedRows::CopyInto(Rows out) {
  if (rows_.empty() || stream_.failed()) return;
  const int64_t row_bytes = int64_t{out.cols} * SizeOf(dtype_);
  for (int64_t first = 0, end = 1; first < std::ssize(rows_); first = end++) {
    while (end < std::ssize(rows_) && rows_[end] == rows_[end - 1] + 1) ++end;
    stream_.Copy(pinned_ + first * row_bytes, (end - first) * row_bytes,
                 static_cast<char*>(out.data) + rows_[first] * row_bytes);
  }
  buffers_[current_].Release();
}

}  // namespace pando::cuda
