#ifndef PANDO_KERNELS_STEP_H_
#define PANDO_KERNELS_STEP_H_

#include <array>
#include <cstdint>
#include <vector>

// What a scheduler asks of a model in one step, and what it gets back: flat arrays in host memory.

namespace pando {

// A negative token stands for what the previous step with samples will draw, so that a step can be
// planned before that one has finished.
constexpr int32_t PendingToken(int sample_index) { return ~sample_index; }
constexpr int PendingSampleIndex(int32_t token) { return ~token; }

// The rows of the forward pass. Each sequence advances by one or more neighbouring rows, which are
// the last entries of its slot table. A row attends to the table up to and including its own entry.
struct ForwardPlan {
  std::vector<int32_t> tokens;              // For each row. May be pending.
  std::vector<int32_t> positions;           // For each row, for RoPE or the position embedding.
  std::vector<int32_t> row_starts = {0};    // For each sequence, and one past the last.
  std::vector<int32_t> table_starts = {0};  // The same, into slot_tables.
  std::vector<int32_t> slot_tables;         // The KV slot of every token of every sequence.
  std::vector<int32_t> logit_rows;          // The rows whose logits are needed, ascending.
  // The rows whose input is given, not looked up, ascending. Their `tokens` are 0.
  std::vector<int32_t> embedded_rows;
  std::vector<float> embeddings;  // [embedded row][hidden]

  int rows() const { return static_cast<int>(tokens.size()); }
  int sequences() const { return static_cast<int>(row_starts.size()) - 1; }
};

inline constexpr int kMaxTopLogprobs = 20;

// One token to draw, or to score. To the logits apply, in order: the repetition penalty, the
// presence and frequency penalties, the biases, the mask, the temperature, top-k, top-p over what
// top-k left, and min-p. The likeliest token always survives. Ties go to the lower id.
struct SampleRequest {
  int32_t logit_row = 0;      // An index into ForwardPlan::logit_rows. Samples may share one.
  int32_t scored_token = -1;  // If not negative, this token is reported and none is drawn.
  int32_t top_logprobs = -1;  // If not negative, report the log-probability and so many others.

  float temperature = 0;  // 0 takes the likeliest token.
  int32_t top_k = 0;      // 0 is no limit.
  float top_p = 1;
  float min_p = 0;
  float uniform = 0;  // The draw's random number, in [0, 1).

  float repetition_penalty = 1;  // On tokens of the prompt and the output.
  float presence_penalty = 0;    // These two, on tokens of the output.
  float frequency_penalty = 0;
  // Into SamplePlan::history: the prompt is [history_begin, output_begin), the output the rest.
  int32_t history_begin = 0;
  int32_t output_begin = 0;
  int32_t history_end = 0;

  int32_t bias_begin = 0;  // Into SamplePlan::biases. No token stands twice in a range.
  int32_t bias_end = 0;
  // If not negative, the first word in SamplePlan::masks of a bit for each sampleable token, set
  // if it is allowed. Token t is bit t % 32 of word t / 32.
  int32_t mask_begin = -1;
};

struct TokenBias {
  int32_t token;
  float bias;
};

struct SamplePlan {
  std::vector<SampleRequest> samples;
  std::vector<int32_t> history;  // Only of samples with a penalty. Tokens may be pending.
  std::vector<TokenBias> biases;
  std::vector<uint32_t> masks;
  bool masks_follow = false;  // `masks` is empty, and comes by Executor::SendMasks.
};

// One token's keys and values, between a slot of the device and one of host memory (HostKv).
struct KvCopy {
  int32_t slot;
  int32_t host_slot;
};

// Some stages of the vision tower on one tile or frame. The tower holds one tile, which goes
// through all stages in order, over any number of steps. Stage 0 drops the tile before.
struct EncodePlan {
  int32_t first_stage = 0;
  int32_t end_stage = 0;
  std::vector<float> pixels;  // With stage 0: [channel][y][x], normalised.
  bool video = false;         // A clip's frame is pooled.

  bool empty() const { return first_stage == end_stage; }
};

// Its parts run in the order below. Any can be empty, and a plan with no rows has no samples.
struct StepPlan {
  std::vector<KvCopy> exports;  // To the host, complete on every rank when the step has finished.
  std::vector<KvCopy> imports;  // From the host, perhaps of what was just exported.
  EncodePlan encode;
  ForwardPlan forward;
  SamplePlan sample;
};

// Log-probabilities are of the model's own logits, before any of the request's settings.
struct SampleResult {
  int32_t token = 0;  // -1 if the logits were not finite: fail the request.
  float logprob = 0;
  int32_t top_count = 0;  // Fewer than asked only if the vocabulary is smaller.
  std::array<int32_t, kMaxTopLogprobs> top_tokens = {};
  std::array<float, kMaxTopLogprobs> top_logprobs = {};
};

struct StepResult {
  std::vector<SampleResult> samples;  // One for each of SamplePlan::samples.
  std::vector<float> features;        // After the tower's last stage: [row][hidden].
};

}  // namespace pando

#endif  // PANDO_KERNELS_STEP_H_
