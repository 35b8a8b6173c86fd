#include "kernels/cpu/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "kernels/cpu/rowwise.h"

namespace pando::cpu {
namespace {

constexpr float kLargest = std::numeric_limits<float>::max();
constexpr float kInfinity = std::numeric_limits<float>::infinity();
// A draw finds its block of tokens first.
constexpr int kBlock = 256;

// The first index from `from` on whose element is at least `bound`, or `end`.
int NextAtLeast(const std::vector<float>& values, int from, int end, float bound) {
  return from + FindAtLeast(values.data() + from, end - from, bound);
}

const float* LogitAt(const Logits& logits, int row, int token) {
  const int64_t shard = token / logits.shard_cols;
  return logits.data + (shard * logits.rows + row) * logits.shard_cols + token % logits.shard_cols;
}

}  // namespace

Sampler::Sampler(int vocabulary) : scores_(vocabulary), weights_(vocabulary), counts_(vocabulary) {
  candidates_.reserve(vocabulary);
  block_sums_.reserve(vocabulary / kBlock + 1);
}

SampleResult Sampler::Sample(const SampleRequest& request, const SamplePlan& plan,
                             const Logits& logits, std::span<const int32_t> previous) {
  for (int first = 0; first < logits.vocabulary; first += logits.shard_cols) {
    std::copy_n(LogitAt(logits, request.logit_row, first),
                std::min(logits.shard_cols, logits.vocabulary - first), scores_.begin() + first);
  }
  const float maximum = Maximum(scores_.data(), logits.vocabulary);
  if (!std::isfinite(maximum)) return {.token = -1};

  SampleResult result = {.token = request.scored_token};
  float log_total = 0;
  if (request.top_logprobs >= 0) {
    log_total = maximum + std::log(Exponentiate(scores_.data(), maximum, 1, logits.vocabulary,
                                                weights_.data()));
    ListTop(request.top_logprobs, logits.sampleable, log_total, result);
  }
  if (result.token < 0) {
    Adjust(request, plan, logits.sampleable, previous);
    result.token = Draw(request, logits.sampleable);
  }
  if (request.top_logprobs >= 0 && result.token >= 0) {
    result.logprob = *LogitAt(logits, request.logit_row, result.token) - log_total;
  }
  return result;
}

void Sampler::ListTop(int count, int tokens, float log_total, SampleResult& result) const {
  count = std::min({count, tokens, kMaxTopLogprobs});
  if (count == 0) return;
  std::array<Candidate, kMaxTopLogprobs + 1> top;
  int size = 0;
  for (int token = 0; token < tokens; ++token) {
    if (size == count) token = NextAtLeast(scores_, token, tokens, top[count - 1].score);
    if (token == tokens) break;
    const Candidate next = {scores_[token], token};
    if (size == count && !(next < top[count - 1])) continue;
    int at = size;
    for (; at > 0 && next < top[at - 1]; --at) top[at] = top[at - 1];
    top[at] = next;
    size = std::min(size + 1, count);
  }
  result.top_count = count;
  for (int i = 0; i < count; ++i) {
    result.top_tokens[i] = top[i].token;
    result.top_logprobs[i] = top[i].score - log_total;
  }
}

void Sampler::Adjust(const SampleRequest& request, const SamplePlan& plan, int tokens,
                     std::span<const int32_t> previous) {
  const auto token_at = [&](int i) {
    const int32_t token = plan.history[i];
    return token < 0 ? previous[PendingSampleIndex(token)] : token;
  };
  // A count's low bit marks a token as seen, and the rest counts it in the output.
  for (int i = request.history_begin; i < request.history_end; ++i) {
    int32_t& count = counts_[token_at(i)];
    count = (count | 1) + (i >= request.output_begin ? 2 : 0);
  }
  for (int i = request.history_begin; i < request.history_end; ++i) {
    const int32_t token = token_at(i);
    if (counts_[token] == 0) continue;
    const int in_output = std::exchange(counts_[token], 0) / 2;
    float& score = scores_[token];
    score = score > 0 ? score / request.repetition_penalty : score * request.repetition_penalty;
    score = std::clamp(score, -kLargest, kLargest);
    if (in_output == 0) continue;
    score -= request.presence_penalty + request.frequency_penalty * static_cast<float>(in_output);
  }
  for (int i = request.bias_begin; i < request.bias_end; ++i) {
    scores_[plan.biases[i].token] += plan.biases[i].bias;
  }
  if (request.mask_begin >= 0) Mask(&plan.masks[request.mask_begin], tokens);
}

// Most words of a mask allow all of their tokens or none.
void Sampler::Mask(const uint32_t* words, int tokens) {
  for (int first = 0; first < tokens; first += 32) {
    uint32_t forbidden = ~words[first / 32];
    const int count = std::min(32, tokens - first);
    if (forbidden == ~0U) {
      std::fill_n(&scores_[first], count, -kInfinity);
      continue;
    }
    for (; std::countr_zero(forbidden) < count; forbidden &= forbidden - 1) {
      scores_[first + std::countr_zero(forbidden)] = -kInfinity;
    }
  }
}

int32_t Sampler::Draw(const SampleRequest& request, int tokens) {
  const float maximum = Maximum(scores_.data(), tokens);
  if (!std::isfinite(maximum)) return -1;
  if (request.temperature == 0) return NextAtLeast(scores_, 0, tokens, maximum);

  const float all =
      Exponentiate(scores_.data(), maximum, request.temperature, tokens, weights_.data());
  const Candidate last = LastKept(request, tokens, all);
  // Tokens that tie with the last one are kept only if they come before it.
  for (int token = last.token + 1; token < tokens; ++token) {
    token = NextAtLeast(scores_, token, tokens, last.score);
    if (token < tokens && scores_[token] == last.score) weights_[token] = 0;
  }
  block_sums_.clear();
  for (int first = 0; first < tokens; first += kBlock) {
    // The likeliest token's weight is 1, so min-p is a bound on weights.
    block_sums_.push_back(DropBelow(&scores_[first], last.score, request.min_p,
                                    std::min(kBlock, tokens - first), &weights_[first]));
  }
  return Pick(request.uniform, tokens);
}

// The token at which the weights' running sum passes this share of their total.
int32_t Sampler::Pick(double share, int tokens) const {
  double rest = share * std::accumulate(block_sums_.begin(), block_sums_.end(), 0.0);
  int32_t picked = -1;
  for (int first = 0; first < tokens; first += kBlock) {
    const float sum = block_sums_[first / kBlock];
    if (sum == 0) continue;
    picked = first;
    if (sum > rest) break;
    rest -= sum;
  }
  // Rounding may leave a little over, which goes to the block's last token that has a weight.
  const int end = std::min(picked + kBlock, tokens);
  for (int token = picked; token >= 0 && token < end && rest >= 0; ++token) {
    if (weights_[token] > 0) picked = token;
    rest -= weights_[token];
  }
  return picked;
}

// Those that weigh at least so much, and more than nothing. Returns their sum.
double Sampler::ListCandidates(float lightest, int tokens) {
  lightest = std::max(lightest, std::numeric_limits<float>::min());
  candidates_.clear();
  double sum = 0;
  for (int token = 0; token < tokens; ++token) {
    if (weights_[token] < lightest) token = NextAtLeast(weights_, token, tokens, lightest);
    if (token == tokens) break;
    candidates_.push_back({scores_[token], token});
    sum += weights_[token];
  }
  return sum;
}

// The least likely token that top-k and top-p keep. Neither sorts the vocabulary.
Sampler::Candidate Sampler::LastKept(const SampleRequest& request, int tokens, double total) {
  const bool has_top_k = request.top_k > 0 && request.top_k < tokens;
  if (!has_top_k && request.top_p >= 1) return {-kInfinity, tokens};

  if (has_top_k) {
    // The k-th heaviest token weighs no less than the lightest of the heaviest of k parts.
    const int part = tokens / request.top_k;
    float lightest = 1;
    for (int64_t i = 0; i < request.top_k; ++i) {
      lightest = std::min(lightest, Maximum(&weights_[i * part], part));
    }
    ListCandidates(lightest, tokens);
  } else {
    // Tokens this light cannot together fill what top-p leaves out. Mostly far fewer are needed.
    const double negligible = (1 - request.top_p) * total / tokens / 2;
    double lightest = 1.0 / 512;
    while (ListCandidates(static_cast<float>(lightest), tokens) < request.top_p * total &&
           lightest > negligible) {
      lightest /= 32;
    }
  }
  auto begin = candidates_.begin();
  auto end = candidates_.end();
  const auto weight_of = [&](auto from, auto to) {
    double sum = 0;
    for (; from != to; ++from) sum += weights_[from->token];
    return sum;
  };
  if (has_top_k && request.top_k <= end - begin) {
    std::nth_element(begin, begin + request.top_k, end);
    end = begin + request.top_k;
    total = weight_of(begin, end);
  }
  if (request.top_p >= 1) return *std::max_element(begin, end);

  for (double wanted = request.top_p * total; end - begin > 1;) {
    const auto middle = begin + (end - begin) / 2;
    std::nth_element(begin, middle, end);
    const double likelier = weight_of(begin, middle);
    if (likelier >= wanted) {
      end = middle;
    } else {
      wanted -= likelier;
      begin = middle;
    }
  }
  return *begin;
}

}  // namespace pando::cpu
