#ifndef PANDO_WORKER_SERVICE_STEP_METER_H_
#define PANDO_WORKER_SERVICE_STEP_METER_H_

#include <cstdint>

#include "absl/time/time.h"

namespace pando {

struct StepStats {
  // Recent speeds. 0 until they have been measured.
  double prefill_tokens_per_second = 0;
  double decode_step_seconds = 0;
  // Totals.
  double step_seconds = 0;
  double scheduler_seconds = 0;      // The part of step_seconds spent planning and delivering.
  double encoder_seconds = 0;        // The part in steps that ran stages of a vision tower.
  double prefill_seconds_saved = 0;  // Cached prompt tokens, at the speed of their time.
};

// Measures a group's speed from its steps. Not thread-safe.
class StepMeter {
 public:
  // `cached_prompt_tokens` is the total so far.
  void AddStep(absl::Duration duration, int prefill_rows, int64_t cached_prompt_tokens);
  void AddScheduling(absl::Duration duration);
  void AddEncoding(absl::Duration duration);

  const StepStats& stats() const { return stats_; }

 private:
  void AddPrefill(double seconds, int rows);

  StepStats stats_;
  double recent_rows_ = 0;
  double recent_seconds_ = 0;
  bool has_seen_long_prefill_ = false;
  int64_t valued_tokens_ = 0;
};

}  // namespace pando

#endif  // PANDO_WORKER_SERVICE_STEP_METER_H_
