#ifndef PANDO_KERNELS_CPU_SAMPLER_H_
#define PANDO_KERNELS_CPU_SAMPLER_H_

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/operands.h"
#include "kernels/step.h"

namespace pando::cpu {

// Draws tokens as SampleRequest describes. One for each thread.
class Sampler {
 public:
  explicit Sampler(int vocabulary);

  // `previous` is what pending tokens in the plan's history stand for.
  SampleResult Sample(const SampleRequest& request, const SamplePlan& plan, const Logits& logits,
                      std::span<const int32_t> previous);

 private:
  struct Candidate {
    float score;
    int32_t token;
    bool operator<(const Candidate& other) const {
      return score > other.score || (score == other.score && token < other.token);
    }
  };

  void ListTop(int count, int tokens, float log_total, SampleResult& result) const;
  void Adjust(const SampleRequest& request, const SamplePlan& plan, int tokens,
              std::span<const int32_t> previous);
  void Mask(const uint32_t* words, int tokens);
  int32_t Draw(const SampleRequest& request, int tokens);
  int32_t Pick(double share, int tokens) const;
  double ListCandidates(float lightest, int tokens);
  Candidate LastKept(const SampleRequest& request, int tokens, double total);

  std::vector<float> scores_;
  std::vector<float> weights_;
  std::vector<int32_t> counts_;  // All zero between calls.
  std::vector<Candidate> candidates_;
  std::vector<float> block_sums_;
};

}  // namespace pando::cpu

#endif  // PANDO_KERNELS_CPU_SAMPLER_H_
