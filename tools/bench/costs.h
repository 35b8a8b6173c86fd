#ifndef PANDO_TOOLS_BENCH_COSTS_H_
#define PANDO_TOOLS_BENCH_COSTS_H_

#include "absl/status/statusor.h"
#include "kernels/cuda/device.h"
#include "tools/bench/bench.h"

// What a model must read and compute, and what the hardware can do at best. On GPUs both are of one
// rank, and on CPUs of all ranks together.

namespace pando::bench {

struct Costs {
  // For a cold prompt: the layers' matmuls and causal attention.
  double PrefillFlops(double tokens) const {
    return prompt_share * tokens * (layer_flops + attention_flops * (tokens + 1) / 2);
  }
  // For one new token behind `context` tokens.
  double DecodeFlops(double context) const {
    return layer_flops + head_flops + attention_flops * context;
  }
  double DecodeBytes(double context) const { return read_bytes + kv_bytes_per_token * context; }

  double weight_bytes = 0;
  double read_bytes = 0;  // Of the weights, by one token.
  double kv_bytes_per_token = 0;
  double layer_flops = 0;
  double head_flops = 0;
  double attention_flops = 0;  // For each pair of a query and a key.
  double prompt_share = 1;     // Of the layers. A CPU runs little of the last one on a prompt.
};

inline bool IsGpu(const Facts& facts) { return !facts.device.starts_with("cpu"); }

absl::StatusOr<Costs> CostsOf(const Options& options, const Facts& facts);

absl::StatusOr<GpuLimits> MeasureLimits(const Options& options, const Facts& facts);
absl::StatusOr<double> MeasurePeakFlops(const Options& options, const Facts& facts);

}  // namespace pando::bench

#endif  // PANDO_TOOLS_BENCH_COSTS_H_
