#include "worker/scheduler/fake_executor.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/log/check.h"
#include "base/status_macros.h"
#include "worker/scheduler/fake_vision.h"
#include "worker/scheduler/plan_builder.h"

namespace pando {
namespace {

uint64_t Fold(uint64_t state, uint64_t value) {
  return std::rotl((state ^ (value + 1)) * 0x9e3779b97f4a7c15, 29);
}

// What a row writes to its slot, given the fold of the slots before it.
uint64_t Entry(uint64_t before, int32_t token, int position) {
  return Fold(Fold(before, token), position);
}

// Writes the slots of `tokens`, which follow slots whose fold is `state`.
std::vector<uint64_t> Entries(uint64_t state, std::span<const int32_t> tokens, int position) {
  std::vector<uint64_t> entries;
  for (const int32_t token : tokens) {
    state = Fold(state, entries.emplace_back(Entry(state, token, position++)));
  }
  return entries;
}

// The fold of the slots of the modules of `spec` and of all of `tokens`.
uint64_t StateAfter(std::span<const int32_t> tokens, const RequestSpec& spec = {}) {
  uint64_t state = 0;
  for (const ModuleSpec& module : spec.modules) {
    for (const uint64_t entry : Entries(0, module.tokens, module.position))
      state = Fold(state, entry);
  }
  for (const uint64_t entry : Entries(state, tokens, spec.first_position()))
    state = Fold(state, entry);
  return state;
}

float Logprob(uint64_t state, int32_t token) {
  return -static_cast<float>(Fold(state, token) >> 44);
}

// A prompt's tokens, with placeholders for its pictures.
std::vector<int32_t> TokensOf(const RequestSpec& spec) {
  std::vector<int32_t> tokens = spec.prompt;
  std::erase_if(tokens, IsHeadingKey);
  std::ranges::replace(tokens, kMediaRowKey, FakeVision::kPlaceholder);
  return tokens;
}

int32_t Draw(uint64_t state, int32_t input, const SampleRequest& sample,
             std::span<const int32_t> prompt, std::span<const int32_t> output,
             std::span<const TokenBias> biases, std::span<const uint32_t> mask) {
  if (sample.temperature > 0) state = Fold(state, std::bit_cast<uint32_t>(sample.uniform));
  if (sample.repetition_penalty != 1) state = Fold(state, StateAfter(prompt));
  if (sample.repetition_penalty != 1 || sample.presence_penalty != 0 ||
      sample.frequency_penalty != 0) {
    state = Fold(state, StateAfter(output));
  }
  for (const TokenBias& bias : biases) state = Fold(state, bias.token);
  if (sample.top_k == FakeExecutor::kRepetitive && (state >> 40) % 16 != 0) state = input + 1 - 'a';
  for (int tries = 0; tries < FakeExecutor::kLetters; ++tries) {
    const auto token = 'a' + static_cast<int32_t>((state + tries) % FakeExecutor::kLetters);
    if (mask.empty() || (mask[token / 32] >> token % 32 & 1) != 0) return token;
  }
  return -1;
}

}  // namespace

std::vector<int32_t> FakeExecutor::ExpectedOutput(const RequestSpec& spec, int choice, int count) {
  std::vector<int32_t> tokens = FakeVision::Inputs(spec);
  const std::vector<int32_t> prompt = TokensOf(spec);
  SampleRequest sample = spec.sampling;
  const std::unique_ptr<Guide> guide = spec.guide == nullptr ? nullptr : spec.guide->Clone();
  std::vector<uint32_t> mask(guide == nullptr ? 0 : kMaskWords);
  for (int i = 0; i < count; ++i) {
    if (guide != nullptr) CHECK_OK(guide->FillMask(mask));
    sample.uniform = Uniform(spec.seed, choice, static_cast<int>(tokens.size()));
    tokens.push_back(Draw(StateAfter(tokens, spec), tokens.back(), sample, prompt,
                          std::span(tokens).last(i), spec.biases, mask));
    if (guide != nullptr) CHECK_OK(guide->Accept(tokens.back()));
  }
  return {tokens.end() - count, tokens.end()};
}

std::vector<float> FakeExecutor::ExpectedScores(const RequestSpec& spec) {
  std::vector<float> scores;
  if (!spec.score_prompt_from) return scores;
  const std::vector<int32_t> inputs = FakeVision::Inputs(spec);
  const std::vector<int32_t> tokens = TokensOf(spec);
  for (int i = std::max(1, *spec.score_prompt_from); i < std::ssize(tokens); ++i) {
    scores.push_back(Logprob(StateAfter(std::span(inputs).first(i), spec), tokens[i]));
  }
  return scores;
}

std::vector<uint64_t> FakeExecutor::ExpectedKv(std::span<const int32_t> tokens) {
  return Entries(0, tokens, 0);
}

absl::Status FakeExecutor::SendMasks(std::span<const uint32_t> masks) {
  SamplePlan& plan = launched_.back().sample;
  if (!std::exchange(plan.masks_follow, false)) return absl::InternalError("no masks are due");
  plan.masks.assign(masks.begin(), masks.end());
  return absl::OkStatus();
}

absl::Status FakeExecutor::Launch(const StepPlan& plan) {
  RETURN_IF_ERROR(Check(plan));
  launched_.push_back(plan);
  return absl::OkStatus();
}

absl::StatusOr<StepResult> FakeExecutor::Finish() {
  StepPlan plan = std::move(launched_.front());
  launched_.pop_front();
  if (plan.sample.masks_follow) return absl::InternalError("the plan's masks never came");
  for (const KvCopy& copy : plan.exports) host_kv.at(copy.host_slot) = kv_.at(copy.slot);
  for (const KvCopy& copy : plan.imports) kv_.at(copy.slot) = host_kv.at(copy.host_slot);
  StepResult result;
  RETURN_IF_ERROR(Encode(plan.encode, result));
  for (size_t i = 0; i < plan.forward.embedded_rows.size(); ++i) {
    int32_t& token = plan.forward.tokens.at(plan.forward.embedded_rows[i]);
    if (token != 0) return absl::InternalError("an embedded row has a token");
    token = static_cast<int32_t>(plan.forward.embeddings[i]);
  }
  const std::vector<uint64_t> states = Forward(plan.forward);
  for (int32_t& token : plan.sample.history) token = Resolve(token);

  for (const SampleRequest& sample : plan.sample.samples) {
    const int row = plan.forward.logit_rows.at(sample.logit_row);
    const auto history = plan.sample.history.begin();
    const auto biases = plan.sample.biases.begin();
    int32_t token = sample.scored_token;
    if (token < 0) {
      token = Draw(states[row], Resolve(plan.forward.tokens[row]), sample,
                   {history + sample.history_begin, history + sample.output_begin},
                   {history + sample.output_begin, history + sample.history_end},
                   {biases + sample.bias_begin, biases + sample.bias_end},
                   sample.mask_begin < 0
                       ? std::span<uint32_t>()
                       : std::span(plan.sample.masks).subspan(sample.mask_begin, kMaskWords));
    }
    if (plan.forward.tokens[row] == kPoison) token = -1;
    result.samples.push_back({.token = token, .logprob = Logprob(states[row], token)});
  }
  if (!result.samples.empty()) last_samples_ = result;
  return result;
}

absl::Status FakeExecutor::Check(const StepPlan& plan) const {
  const ForwardPlan& forward = plan.forward;
  if (std::ssize(launched_) >= limits_.plans_in_flight ||
      forward.rows() + plan.exports.size() + plan.imports.size() + plan.encode.end_stage == 0 ||
      forward.embeddings.size() != forward.embedded_rows.size() ||
      !std::ranges::is_sorted(forward.embedded_rows) ||
      (!launched_.empty() && launched_.back().sample.masks_follow) ||
      forward.rows() > limits_.max_rows || forward.sequences() > limits_.max_samples ||
      std::ssize(plan.sample.samples) > limits_.max_samples ||
      !std::ranges::is_sorted(forward.logit_rows) ||
      std::ranges::any_of(forward.positions, [&](int at) { return at >= limits_.max_context; })) {
    return absl::InternalError("the plan breaks a limit");
  }
  std::vector<int> uses(limits_.kv_slots);
  for (const int32_t slot : forward.slot_tables) ++uses.at(slot);
  for (int i = 0; i < forward.sequences(); ++i) {
    const int rows = forward.row_starts[i + 1] - forward.row_starts[i];
    if (rows == 0) return absl::InternalError("a sequence has no rows");
    for (int back = 1; back <= rows; ++back) {
      if (uses[forward.slot_tables[forward.table_starts[i + 1] - back]] > 1) {
        return absl::InternalError("a slot is shared in the plan that writes it");
      }
    }
  }
  return absl::OkStatus();
}

absl::Status FakeExecutor::Encode(const EncodePlan& plan, StepResult& result) {
  if (plan.empty()) return absl::OkStatus();
  if (plan.first_stage == 0) {
    tile_ = plan.pixels.at(0);
  } else if (plan.first_stage != next_stage_) {
    return absl::InternalError("the tower's stages are out of order");
  }
  next_stage_ = plan.end_stage;
  if (next_stage_ == FakeVision::kStages) result.features = {tile_};
  return absl::OkStatus();
}

std::vector<uint64_t> FakeExecutor::Forward(const ForwardPlan& plan) {
  std::vector<uint64_t> states(plan.rows());
  for (int i = 0; i < plan.sequences(); ++i) {
    uint64_t state = 0;
    for (int entry = plan.table_starts[i]; entry < plan.table_starts[i + 1]; ++entry) {
      const int row = plan.row_starts[i + 1] - (plan.table_starts[i + 1] - entry);
      const bool writes = row >= plan.row_starts[i];
      uint64_t& slot = kv_[plan.slot_tables[entry]];
      if (writes) slot = Entry(state, Resolve(plan.tokens[row]), plan.positions[row]);
      state = Fold(state, slot);
      if (writes) states[row] = state;
    }
  }
  rows_ += plan.rows();
  pending_rows_ += std::ranges::count_if(plan.tokens, [](int32_t token) { return token < 0; });
  return states;
}

int32_t FakeExecutor::Resolve(int32_t token) const {
  return token < 0 ? last_samples_.samples.at(PendingSampleIndex(token)).token : token;
}

}  // namespace pando
