#include <algorithm>
#include <cstdio>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/format.h"
#include "base/json.h"
#include "base/status_macros.h"
#include "cli/command.h"
#include "cli/model_config.h"
#include "kernels/cuda/sizing.h"
#include "worker/executor/gpu_plan.h"
#include "worker/model/presets.h"

namespace pando {
namespace {

class Plan final : public Command {
 public:
  std::string Summary() const override {
    return "Say whether a model fits a type of GPU, and with how many cached tokens";
  }

  std::vector<Flag> Flags() override {
    std::vector<std::string> gpus;
    for (const GpuType& type : KnownGpuTypes()) gpus.emplace_back(type.name);
    return {{"--model", &model_,
             "A hub id, a folder, a config.json, or one of " + absl::StrJoin(PresetNames(), ", ")},
            {"--revision", &revision_, "A hub model's branch, tag or commit"},
            {"--gpu", &gpu_, "The type of GPU", gpus},
            {"--tp", &tp_, "GPUs in the group", {}, 1, kMaxRanks},
            {"--step-tokens", &step_tokens_, "As for a worker; 0 is its default", {}, 0, 1 << 16},
            {"--json", &json_, "Print one JSON object"}};
  }

  absl::Status Run() override {
    if (model_.empty()) return UsageError("--model is required");
    ASSIGN_OR_RETURN(const ModelConfig config, FindModelConfig(model_, revision_));
    const int64_t total = std::ranges::find(KnownGpuTypes(), gpu_, &GpuType::name)->total_bytes;
    const RankOptions options = GpuRankDefaults(config, tp_, step_tokens_);
    ASSIGN_OR_RETURN(const GpuPlan plan, PlanForGpu(config, options, UsableBytes(total, tp_)));
    if (json_) {
      const std::optional<int> smallest = SmallestFittingTp(config, step_tokens_, total);
      absl::PrintF("%s\n", DumpJson({{"model", model_},
                                     {"gpu", gpu_},
                                     {"tp", tp_},
                                     {"fits", plan.fits},
                                     {"usable_bytes_per_rank", plan.usable_bytes},
                                     {"weight_bytes_per_rank", plan.weight_bytes},
                                     {"workspace_bytes_per_rank", plan.workspace_bytes},
                                     {"kv_bytes_per_token_per_rank", plan.kv_bytes_per_token},
                                     {"kv_tokens", plan.kv_tokens},
                                     {"smallest_tp", smallest ? Json(*smallest) : Json()}}));
    } else if (!plan.fits) {
      absl::PrintF("%s\n", ExplainMisfit(config, options, plan, gpu_, total));
    } else {
      absl::PrintF(
          "%s fits %d x %s, and caches %s tokens. On each GPU:\n"
          "  usable     %9s\n  weights    %9s\n  workspace  %9s\n  KV pool    %9s, at %s a token\n",
          model_, tp_, gpu_, WithCommas(plan.kv_tokens), HumanBytes(plan.usable_bytes),
          HumanBytes(plan.weight_bytes), HumanBytes(plan.workspace_bytes),
          HumanBytes(plan.kv_tokens * plan.kv_bytes_per_token),
          HumanBytes(plan.kv_bytes_per_token));
    }
    return absl::OkStatus();
  }

 private:
  std::string model_;
  std::string revision_;
  std::string gpu_ = "a100-80";
  int tp_ = 1;
  int step_tokens_ = 0;
  bool json_ = false;
};

const bool kPlanRegistered = RegisterCommand<Plan>("plan");

}  // namespace
}  // namespace pando
