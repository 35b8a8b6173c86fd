#include "worker/service/step_meter.h"

#include <cmath>
#include <utility>

namespace pando {
namespace {

// A shorter prefill costs little more than a step of decoding, so it says little of the speed.
constexpr int kLongPrefillRows = 32;
constexpr double kRowsRemembered = 4096;
constexpr double kWeightOfNewDecodeStep = 0.1;

}  // namespace

void StepMeter::AddStep(absl::Duration duration, int prefill_rows, int64_t cached_prompt_tokens) {
  const double seconds = absl::ToDoubleSeconds(duration);
  stats_.step_seconds += seconds;
  if (prefill_rows == 0) {
    double& average = stats_.decode_step_seconds;
    average = average == 0 ? seconds : std::lerp(average, seconds, kWeightOfNewDecodeStep);
  } else if (seconds > 0) {
    AddPrefill(seconds, prefill_rows);
  }
  if (stats_.prefill_tokens_per_second > 0) {
    const int64_t tokens =
        cached_prompt_tokens - std::exchange(valued_tokens_, cached_prompt_tokens);
    stats_.prefill_seconds_saved += static_cast<double>(tokens) / stats_.prefill_tokens_per_second;
  }
}

void StepMeter::AddScheduling(absl::Duration duration) {
  stats_.scheduler_seconds += absl::ToDoubleSeconds(duration);
}

void StepMeter::AddEncoding(absl::Duration duration) {
  stats_.encoder_seconds += absl::ToDoubleSeconds(duration);
}

void StepMeter::AddPrefill(double seconds, int rows) {
  if (rows < kLongPrefillRows && has_seen_long_prefill_) return;
  // Short prefills stand in only until there is a long one.
  const bool first_long = rows >= kLongPrefillRows && !std::exchange(has_seen_long_prefill_, true);
  const double kept = first_long ? 0 : std::exp(-rows / kRowsRemembered);
  recent_rows_ = recent_rows_ * kept + rows;
  recent_seconds_ = recent_seconds_ * kept + seconds;
  stats_.prefill_tokens_per_second = recent_rows_ / recent_seconds_;
}

}  // namespace pando
