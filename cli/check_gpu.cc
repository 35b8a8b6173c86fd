#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/format.h"
#include "base/json.h"
#include "base/status_macros.h"
#include "cli/command.h"
#include "cli/model_config.h"
#include "cli/terminal.h"
#include "kernels/cuda/device.h"
#include "tools/gpu/layer_trial.h"
#include "tools/gpu/prefix_trial.h"
#include "tools/gpu/tower_trial.h"
#include "worker/executor/gpu_plan.h"

namespace pando {
namespace {

constexpr char kSiglip[] = "siglip-so400m";

absl::StatusOr<GpuRank> OpenFor(const ModelConfig& config) {
  return OpenGpuRank({.activations = GpuRankDefaults(config, 1, 0).kv_dtype});
}

absl::StatusOr<PrefixRun> RunStreams(const ModelConfig& config, bool shared) {
  ASSIGN_OR_RETURN(const GpuRank gpu, OpenFor(config));
  return RunBehindPrefix(config, kTrialPrefixTokens, shared, *gpu.backend, *gpu.collective);
}

class CheckGpu final : public Command {
 public:
  std::string Summary() const override { return "Check and time the GPU path on this host"; }

  std::vector<Flag> Flags() override {
    return {
        {"--model", &models_,
         "A hub id, folder, config.json or preset, of which one layer and any vision tower are "
         "tried with random weights. Repeatable. Default: llama-3-8b, llava-1.5-7b, mixtral-8x7b "
         "and a SigLIP tower"},
        {"--tp", &tp_, "Also check that the host can hold a group of so many", {}, 1, kMaxRanks},
        {"--json", &json_, "Print one JSON object"}};
  }

  absl::Status Run() override {
    const bool defaults = models_.empty();
    if (defaults) models_ = {"llama-3-8b", "llava-1.5-7b", "mixtral-8x7b"};
    RETURN_IF_ERROR(CheckGpusFor(tp_).status());
    RETURN_IF_ERROR(DescribeHost());
    // After an error, the other models may still tell where the fault lies.
    for (const std::string& model : models_) Note(model, Try(model));
    if (defaults) Note(kSiglip, TrySiglip());
    report_["problems"] = problems_;
    if (json_) Print(DumpJson(report_) + "\n");
    if (!problems_.empty()) return absl::InternalError(absl::StrJoin(problems_, "; "));
    Say("The GPU path works on this host.\n");
    return absl::OkStatus();
  }

 private:
  void Say(const std::string& text) const {
    if (!json_) Print(text);
  }

  // Several trials can find the same fallback.
  void Note(const std::string& model, const std::vector<std::string>& problems) {
    for (const std::string& problem : problems) {
      std::string line = absl::StrFormat("%s: %s", model, problem);
      if (std::ranges::count(problems_, line) == 0) problems_.push_back(std::move(line));
    }
  }
  void Note(const std::string& model, const absl::Status& status) {
    if (!status.ok()) Note(model, std::vector{std::string(status.message())});
  }

  absl::Status DescribeHost() {
    ASSIGN_OR_RETURN(const std::vector<GpuInfo> gpus, ListGpus());
    for (const GpuInfo& gpu : gpus) {
      const std::string capability =
          absl::StrFormat("%d.%d", gpu.capability / 10, gpu.capability % 10);
      Say(absl::StrFormat("GPU %d: %s, compute capability %s, %s free of %s\n",
                          report_["gpus"].size(), gpu.name, capability, HumanBytes(gpu.free_bytes),
                          HumanBytes(gpu.total_bytes)));
      report_["gpus"].push_back({{"name", gpu.name},
                                 {"compute_capability", capability},
                                 {"free_bytes", gpu.free_bytes},
                                 {"total_bytes", gpu.total_bytes}});
    }
    ASSIGN_OR_RETURN(const GpuLimits limits, MeasureGpuLimits());
    Say(absl::StrFormat("GPU 0 reads %.0f GB/s and multiplies at %.0f TFLOP/s in bf16.\n",
                        limits.bytes_per_second / 1e9, limits.flops_per_second / 1e12));
    report_["bandwidth_gb_per_s"] = limits.bytes_per_second / 1e9;
    report_["peak_gflop_per_s"] = limits.flops_per_second / 1e9;
    return absl::OkStatus();
  }

  absl::Status Try(const std::string& model) {
    ASSIGN_OR_RETURN(const ModelConfig config, FindModelConfig(model, ""));
    RETURN_IF_ERROR(ReportLayer(model, config));
    RETURN_IF_ERROR(ReportPrefix(model, config));
    return config.vision ? ReportTower(model, config) : absl::OkStatus();
  }

  absl::Status TrySiglip() {
    ASSIGN_OR_RETURN(ModelConfig config, FindModelConfig("llama-3-8b", ""));
    config.vision = LargeSiglip();
    return ReportTower(kSiglip, config);
  }

  absl::Status ReportLayer(const std::string& model, const ModelConfig& config) {
    ASSIGN_OR_RETURN(const GpuRank gpu, OpenFor(config));
    ASSIGN_OR_RETURN(const LayerTrial trial, TryLayer(config, *gpu.backend, *gpu.collective));
    Say(absl::StrFormat(
        "One layer of %s, with random weights, on %s:\n"
        "  error against the CPU: %.3f in prompts, %.3f in decoding\n"
        "  %.2f ms for %d prompt tokens, %.2f ms for a decoding step\n",
        model, trial.device, trial.prompt_error, trial.decode_error, 1e3 * trial.prefill_seconds,
        kTrialPrefillTokens, 1e3 * trial.decode_seconds));
    report_["layers"].push_back({{"model", model},
                                 {"device", trial.device},
                                 {"fallbacks", trial.fallbacks},
                                 {"prompt_error", trial.prompt_error},
                                 {"decode_error", trial.decode_error},
                                 {"prefill_ms", 1e3 * trial.prefill_seconds},
                                 {"decode_ms", 1e3 * trial.decode_seconds}});
    Note(model, ProblemsOf(trial));
    return absl::OkStatus();
  }

  absl::Status ReportPrefix(const std::string& model, const ModelConfig& config) {
    ASSIGN_OR_RETURN(PrefixRun with, RunStreams(config, true));
    ASSIGN_OR_RETURN(PrefixRun without, RunStreams(config, false));
    const PrefixTrial trial(config, std::move(with), std::move(without));
    const double shared_ms = 1e3 * trial.shared.step_seconds;
    const double separate_ms = 1e3 * trial.separate.step_seconds;
    Say(absl::StrFormat(
        "  %.2f ms for a step of %d streams behind %s tokens, %.2f ms without shared-prefix\n"
        "  attention; error between the two: %.3f\n",
        shared_ms, kTrialStreams, WithCommas(kTrialPrefixTokens), separate_ms, trial.error));
    report_["prefixes"].push_back({{"model", model},
                                   {"error", trial.error},
                                   {"shared_ms", shared_ms},
                                   {"separate_ms", separate_ms}});
    Note(model, ProblemsOf(trial));
    return absl::OkStatus();
  }

  absl::Status ReportTower(const std::string& model, const ModelConfig& config) {
    ASSIGN_OR_RETURN(const GpuRank gpu, OpenFor(config));
    ASSIGN_OR_RETURN(const TowerTrial trial, TryTower(config, *gpu.backend, *gpu.collective));
    Say(
        absl::StrFormat("The vision tower of %s, with random weights:\n"
                        "  error against the CPU: %.3f\n"
                        "  %.2f ms for a tile, which is %.0f TFLOP/s\n",
                        model, trial.error, 1e3 * trial.seconds, trial.flops_per_second / 1e12));
    report_["towers"].push_back({{"model", model},
                                 {"fallbacks", trial.fallbacks},
                                 {"error", trial.error},
                                 {"tile_ms", 1e3 * trial.seconds},
                                 {"gflop_per_s", trial.flops_per_second / 1e9}});
    Note(model, ProblemsOf(trial));
    return absl::OkStatus();
  }

  std::vector<std::string> models_;
  int tp_ = 1;
  bool json_ = false;
  Json report_ = {{"gpus", Json::array()},
                  {"layers", Json::array()},
                  {"prefixes", Json::array()},
                  {"towers", Json::array()}};
  std::vector<std::string> problems_;
};

const bool kCheckGpuRegistered = RegisterCommand<CheckGpu>("check-gpu");

}  // namespace
}  // namespace pando
