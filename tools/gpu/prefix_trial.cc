#include "tools/gpu/prefix_trial.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/status_macros.h"
#include "tools/gpu/one_layer.h"

namespace pando {
namespace {

// The rows of each stream in each step: decoding, verifying a draft, and decoding again.
constexpr int kStepRows[] = {1, 4, 1};
constexpr int kOwnTokens = 6;

// Adds the last `rows` entries of `slots` as a sequence. A slot's number decides its token.
void AddSequence(const std::vector<int32_t>& slots, int rows, int vocabulary, ForwardPlan& plan) {
  const auto length = static_cast<int32_t>(slots.size());
  for (int32_t position = length - rows; position < length; ++position) {
    plan.tokens.push_back(slots[position] * 7919 % vocabulary);
    plan.positions.push_back(position);
  }
  plan.slot_tables.insert(plan.slot_tables.end(), slots.begin(), slots.end());
  plan.row_starts.push_back(plan.rows());
  plan.table_starts.push_back(static_cast<int32_t>(plan.slot_tables.size()));
}

std::vector<StepPlan> PlanSharedPrefix(int prefix_tokens, int vocabulary) {
  std::vector<StepPlan> plans;
  int32_t next_slot = 0;
  const auto advance = [&](std::vector<int32_t>& slots, int rows) {
    slots.resize(slots.size() + rows);
    std::iota(slots.end() - rows, slots.end(), next_slot);
    next_slot += rows;
    AddSequence(slots, rows, vocabulary, plans.back().forward);
  };
  std::vector<int32_t> prefix;
  while (next_slot < prefix_tokens) {
    plans.emplace_back();
    advance(prefix, std::min(kTrialPrefillTokens, prefix_tokens - next_slot));
  }
  std::vector<std::vector<int32_t>> streams(kTrialStreams, prefix);
  for (const int rows : kStepRows) {
    StepPlan& plan = plans.emplace_back();
    for (std::vector<int32_t>& slots : streams) advance(slots, rows);
    for (int row = 0; row < plan.forward.rows(); ++row) {
      plan.forward.logit_rows.push_back(row);
      plan.sample.samples.push_back(
          {.logit_row = row, .scored_token = row % vocabulary, .top_logprobs = 0});
    }
  }
  return plans;
}

}  // namespace

absl::StatusOr<PrefixRun> RunBehindPrefix(const ModelConfig& config, int prefix_tokens,
                                          bool shared_prefix_attention, Backend& gpu,
                                          Collective& collective) {
  const ModelConfig layer = OneLayerOf(config, prefix_tokens + kOwnTokens);
  ASSIGN_OR_RETURN(const auto executor, LoadForTrial(layer, gpu.activation_dtype(),
                                                     prefix_tokens + kTrialStreams * kOwnTokens,
                                                     gpu, collective, shared_prefix_attention));
  const std::vector<StepPlan> plans = PlanSharedPrefix(prefix_tokens, layer.vocabulary);
  PrefixRun run = {.fallbacks = gpu.Fallbacks()};
  ASSIGN_OR_RETURN(run.logprobs, Score(*executor, plans));
  ASSIGN_OR_RETURN(run.step_seconds, SecondsFor(*executor, plans.back()));
  return run;
}

PrefixTrial::PrefixTrial(const ModelConfig& config, PrefixRun with, PrefixRun without)
    : shared(std::move(with)),
      separate(std::move(without)),
      error(ErrorOf(config, shared.logprobs, separate.logprobs)) {}

std::vector<std::string> ProblemsOf(const PrefixTrial& trial) {
  std::vector<std::string> problems;
  NoteFallbacks(trial.shared.fallbacks, problems);
  NoteError("steps with shared-prefix attention differ from those without", trial.error, problems);
  return problems;
}

}  // namespace pando
