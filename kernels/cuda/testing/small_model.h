#ifndef PANDO_KERNELS_CUDA_TESTING_SMALL_MODEL_H_
#define PANDO_KERNELS_CUDA_TESTING_SMALL_MODEL_H_

#include <span>
#include <vector>

#include "kernels/cuda/device.h"
#include "worker/model/config.h"

namespace pando::cuda {

ModelConfig SmallLlama(int head_dim);
ModelConfig SmallMixtral(int head_dim);  // With a sliding window in one layer.

// Prompts in chunks beside decoding, a cache hit, scattered slots, and graphs of several sizes.
std::vector<StepPlan> MixedSteps();
// A prompt with given rows, and many sequences behind it that decode and verify drafts. With heads
// of 128, a cascade pays in all but the last of their steps.
std::vector<StepPlan> ForkedSteps();

// Runs the steps on the ranks, a thread each, with two in flight. Expects the log-probabilities
// that the CPU backend gives for the same tokens.
void ExpectSameAsCpu(const ModelConfig& config, std::span<GpuRank> ranks,
                     std::vector<StepPlan> plans = MixedSteps());

}  // namespace pando::cuda

#endif  // PANDO_KERNELS_CUDA_TESTING_SMALL_MODEL_H_
