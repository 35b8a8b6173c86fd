#include "tools/gpu/layer_trial.h"

#include <memory>
#include <span>

#include "absl/strings/str_format.h"
#include "base/host_limits.h"
#include "base/status_macros.h"
#include "kernels/cpu/cpu_backend.h"

namespace pando {
namespace {

constexpr int kSequences = 3;  // Not a bucket's size, so that decoding steps are padded.
constexpr int kContext = kTrialPrefillTokens;
constexpr int kSlots = kSequences * kContext;
constexpr int kDecodeSteps = 8;

// Plans the steps of a few sequences whose tokens are fixed in advance.
class Script {
 public:
  explicit Script(int vocabulary) : vocabulary_(vocabulary) {}

  // Each sequence advances by its entry of `rows`. Every row scores the token after it.
  StepPlan Advance(const std::vector<int>& rows) {
    StepPlan plan;
    ForwardPlan& forward = plan.forward;
    for (int sequence = 0; sequence < rows.size(); ++sequence) {
      int& length = lengths_[sequence];
      for (const int end = length + rows[sequence]; length < end; ++length) {
        plan.sample.samples.push_back({.logit_row = forward.rows(),
                                       .scored_token = Token(sequence, length + 1),
                                       .top_logprobs = 0});
        forward.logit_rows.push_back(forward.rows());
        forward.tokens.push_back(Token(sequence, length));
        forward.positions.push_back(length);
      }
      for (int i = 0; i < length; ++i) forward.slot_tables.push_back(i * kSequences + sequence);
      forward.row_starts.push_back(forward.rows());
      forward.table_starts.push_back(static_cast<int32_t>(forward.slot_tables.size()));
    }
    return plan;
  }

 private:
  int32_t Token(int sequence, int position) const {
    return (position * kSequences + sequence) * 7919 % vocabulary_;
  }

  const int vocabulary_;
  std::vector<int> lengths_ = std::vector<int>(kSequences);
};

absl::StatusOr<double> ErrorIn(const ModelConfig& config, Executor& gpu, Executor& cpu,
                               std::span<const StepPlan> plans) {
  ASSIGN_OR_RETURN(const std::vector<double> got, Score(gpu, plans));
  ASSIGN_OR_RETURN(const std::vector<double> expected, Score(cpu, plans));
  return ErrorOf(config, got, expected);
}

// A step of `rows` new tokens, of which the last is sampled.
absl::StatusOr<double> TimeStep(Executor& executor, int vocabulary, int rows) {
  StepPlan plan = Script(vocabulary).Advance({rows});
  plan.forward.logit_rows = {rows - 1};
  plan.sample.samples = {SampleRequest()};
  return SecondsFor(executor, plan);
}

}  // namespace

absl::StatusOr<LayerTrial> TryLayer(ModelConfig config, Backend& gpu, Collective& collective) {
  if (config.max_positions < kContext) {
    return absl::InvalidArgumentError(
        absl::StrFormat("the model's context is %d tokens, but the check needs %d",
                        config.max_positions, kContext));
  }
  config = OneLayerOf(config, kContext);
  const DType dtype = gpu.activation_dtype();
  ASSIGN_OR_RETURN(const auto on_gpu, LoadForTrial(config, dtype, kSlots, gpu, collective));
  SingleRank alone;
  const auto cpu = cpu::MakeBackend(std::make_shared<cpu::ThreadPool>(UsableCpus()));
  ASSIGN_OR_RETURN(const auto on_cpu, LoadForTrial(config, dtype, kSlots, *cpu, alone));

  // Two prompts, a mixed step, and then steps that replay one graph.
  Script script(config.vocabulary);
  const std::vector<StepPlan> prompts = {script.Advance({140, 3}), script.Advance({1, 1, 20})};
  std::vector<StepPlan> decoding(kDecodeSteps);
  for (StepPlan& plan : decoding) plan = script.Advance({1, 1, 1});

  LayerTrial trial = {.device = gpu.Describe(), .fallbacks = gpu.Fallbacks()};
  ASSIGN_OR_RETURN(trial.prompt_error, ErrorIn(config, *on_gpu, *on_cpu, prompts));
  ASSIGN_OR_RETURN(trial.decode_error, ErrorIn(config, *on_gpu, *on_cpu, decoding));
  ASSIGN_OR_RETURN(trial.prefill_seconds,
                   TimeStep(*on_gpu, config.vocabulary, kTrialPrefillTokens));
  ASSIGN_OR_RETURN(trial.decode_seconds, TimeStep(*on_gpu, config.vocabulary, 1));
  return trial;
}

std::vector<std::string> ProblemsOf(const LayerTrial& trial) {
  std::vector<std::string> problems;
  NoteFallbacks(trial.fallbacks, problems);
  NoteError("prompts differ from the CPU's", trial.prompt_error, problems);
  NoteError("decoding steps differ from the CPU's", trial.decode_error, problems);
  return problems;
}

}  // namespace pando
