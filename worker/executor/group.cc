#include "worker/executor/group.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <limits>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/format.h"
#include "base/host_limits.h"
#include "base/prefix_hash.h"
#include "base/status_macros.h"
#include "kernels/cuda/device.h"
#include "kernels/cuda/sizing.h"
#include "media/processor.h"
#include "worker/executor/gpu_plan.h"
#include "worker/executor/group_executor.h"
#include "worker/model/loader.h"

namespace pando {
namespace {

constexpr int kCpuStepTokens = 256;
constexpr int kCpuSamples = 64;
// A small model's default pool stops here. Its slots' bookkeeping would outweigh their use.
constexpr int64_t kCpuKvTokens = 1 << 18;
constexpr int64_t kGpuKvTokens = 1 << 23;
constexpr int kMostSlots = std::numeric_limits<int32_t>::max();
// A GPU pins all of its staging memory at the start.
constexpr int64_t kMostStagingBytes = int64_t{512} << 20;
constexpr int kLeastStagingSlots = 64;

// For the wait on a rank that runs but does not answer. Tests shorten it.
absl::Duration RankDeadline() {
  absl::Duration deadline = absl::Seconds(60);
  if (const char* text = std::getenv("PANDO_TEST_RANK_DEADLINE"))
    absl::ParseDuration(text, &deadline);
  return deadline;
}

bool WantsCuda(const std::string& device) {
  if (device != "auto" || !CudaIsBuiltIn()) return device == "cuda";
  const absl::Status gpus = ListGpus().status();
  if (!gpus.ok()) Log(Severity::kWarning, "running on the CPU", {{"reason", gpus.message()}});
  return gpus.ok();
}

// A device's defaults, with what the group's options say instead.
RankOptions WithChoices(RankOptions rank, const GroupOptions& options) {
  rank.kv_dtype = options.kv_dtype.value_or(rank.kv_dtype);
  rank.tokenizer_size = options.tokenizer_size;
  rank.int8_weights = options.int8_weights;
  rank.shared_prefix_attention = options.shared_prefix_attention;
  return rank;
}

RankOptions CpuRankOptions(const GroupOptions& options) {
  const int rows = options.step_tokens > 0 ? options.step_tokens : kCpuStepTokens;
  return WithChoices({.ranks = options.tp,
                      .kv_dtype = DType::kF16,
                      .max_rows = rows,
                      .max_samples = std::min(rows, kCpuSamples)},
                     options);
}

absl::Status TooManyKvTokens(int64_t asked, int64_t room) {
  return absl::ResourceExhaustedError(absl::StrCat("--kv-tokens is ", WithCommas(asked),
                                                   ", but beside the weights there is room for ",
                                                   WithCommas(room)));
}

absl::StatusOr<RankOptions> CheckedGpuRankOptions(const GroupOptions& options,
                                                  const ModelConfig& config) {
  if (options.kv_dtype == DType::kF32) {
    return absl::InvalidArgumentError("--kv-dtype f32 needs --device cpu; a GPU takes bf16 or f16");
  }
  RankOptions rank = WithChoices(GpuRankDefaults(config, options.tp, options.step_tokens), options);
  ASSIGN_OR_RETURN(const GpuInfo gpu, CheckGpusFor(options.tp));
  ASSIGN_OR_RETURN(const GpuPlan plan, PlanForGpu(config, rank, UsableBytes(gpu, options.tp)));
  if (!plan.fits) {
    return absl::ResourceExhaustedError(
        ExplainMisfit(config, rank, plan, gpu.name, gpu.total_bytes));
  }
  if (options.kv_tokens > plan.kv_tokens) return TooManyKvTokens(options.kv_tokens, plan.kv_tokens);
  return rank;
}

absl::StatusOr<RankSetup> CommonSetup(const GroupOptions& options, const ModelConfig& config) {
  RankSetup setup = {.model = options.model_folder,
                     .options = CpuRankOptions(options),
                     .random_weights = options.random_weights,
                     .cuda = WantsCuda(options.device),
                     .avx512 = options.avx512,
                     .deadline = RankDeadline(),
                     .hang_limit = options.hang_limit,
                     .log_format = GetLogFormat()};
  if (setup.cuda) {
    ASSIGN_OR_RETURN(setup.options, CheckedGpuRankOptions(options, config));
    if (options.tp > 1 && !RankRunsAlone()) {
      ASSIGN_OR_RETURN(setup.nccl_id, MakeNcclId());
    }
  }
  return setup;
}

std::vector<RankSetup> SetupForEachRank(const RankSetup& common, int threads) {
  const int ranks = common.options.ranks;
  std::vector<RankSetup> setups(common.cuda && RankRunsAlone() ? 1 : ranks, common);
  for (int rank = 0; rank < setups.size(); ++rank) {
    setups[rank].options.rank = rank;
    setups[rank].threads = std::max(1, (threads + ranks - 1 - rank) / ranks);
  }
  return setups;
}

// Checks the checkpoint against every rank's needs, and adds up their sizes in `group`. Returns the
// most floats that the ranks exchange at once.
absl::StatusOr<int64_t> Survey(const ModelConfig& config, const Checkpoint& checkpoint,
                               const RankOptions& options, Group& group) {
  int64_t floats = 0;
  for (int rank = 0; rank < options.ranks; ++rank) {
    ASSIGN_OR_RETURN(const Shard shard, ShardOf(config, rank, options.ranks));
    RankWeights weights;
    ASSIGN_OR_RETURN(const int64_t bytes,
                     CheckWeights(weights.List(config, shard, options), checkpoint));
    const Workload workload = WorkloadOf(config, shard, options);
    group.weight_bytes += bytes;
    group.kv_bytes_per_token += workload.KvBytesPerSlot();
    const int64_t leaves = std::max(shard.attention_leaves.total, shard.mlp_leaves.total);
    floats = std::max(leaves * options.max_rows * config.hidden,
                      int64_t{options.max_samples} * workload.vocabulary);
    if (config.vision) floats = std::max(floats, Tower::StagedNumbers(config, shard.tower));
  }
  return floats;
}

// `model` is as for LoadModelConfig.
absl::StatusOr<uint64_t> FingerprintOf(const std::string& model, const ModelConfig& config,
                                       const Checkpoint& checkpoint) {
  ASSIGN_OR_RETURN(const uint64_t weights_hash, checkpoint.Fingerprint());
  uint64_t hash = StableHash(absl::StrCat(weights_hash), config.hash);
  if (!config.vision || !FileExists(model)) return hash;
  std::filesystem::path folder = model;
  std::error_code ignored;
  if (!std::filesystem::is_directory(folder, ignored)) folder = folder.parent_path();
  for (const std::string_view name : Processor::kFileNames) {
    if (name == "config.json" || !FileExists(folder / name)) continue;
    ASSIGN_OR_RETURN(const std::string contents, ReadFile(folder / name));
    hash = StableHash(absl::StrCat(name, contents), hash);
  }
  return hash;
}

// The KV tokens that main memory has room for.
absl::StatusOr<int64_t> CheckCpuRoom(const GroupOptions& options, const Group& group) {
  const int64_t memory = UsableMemory();
  const int64_t room = (memory - group.weight_bytes) / group.kv_bytes_per_token;
  if (room <= 0) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the weights take ", HumanBytes(group.weight_bytes), ", but this machine or container has ",
        HumanBytes(memory), " of memory; choose a smaller model, or GPUs"));
  }
  if (options.kv_tokens > room) return TooManyKvTokens(options.kv_tokens, room);
  return room;
}

// All of a KvSetup but the pool.
absl::StatusOr<KvSetup> PlanHostMemory(int64_t cache_bytes, int64_t slot_bytes, int max_rows) {
  if (cache_bytes > UsableMemory()) {
    return absl::ResourceExhaustedError(absl::StrCat("--host-cache is ", HumanBytes(cache_bytes),
                                                     ", but this machine or container has ",
                                                     HumanBytes(UsableMemory()), " of memory"));
  }
  if (cache_bytes > 0 && cache_bytes < slot_bytes) {
    return absl::InvalidArgumentError(absl::StrCat("--host-cache is ", HumanBytes(cache_bytes),
                                                   ", but one token takes ", HumanBytes(slot_bytes),
                                                   "; give it a unit, as in 4GB"));
  }
  const int64_t staging = std::max<int64_t>(
      kLeastStagingSlots, std::min<int64_t>(2 * max_rows, kMostStagingBytes / slot_bytes));
  return KvSetup{
      .host_slots = static_cast<int>(std::min(cache_bytes / slot_bytes, kMostSlots - staging)),
      .staging_slots = static_cast<int>(staging),
      .host_slot_bytes = slot_bytes};
}

}  // namespace

absl::StatusOr<Group> StartGroup(const GroupOptions& options) {
  ASSIGN_OR_RETURN(const ModelConfig config, LoadModelConfig(options.model_folder));
  RETURN_IF_ERROR(ShardOf(config, 0, options.tp).status());
  ASSIGN_OR_RETURN(const RankSetup setup, CommonSetup(options, config));
  ASSIGN_OR_RETURN(const auto checkpoint, OpenCheckpoint(setup, config));

  Group group = {.vocabulary_size = config.vocabulary, .end_tokens = config.end_tokens};
  ASSIGN_OR_RETURN(const int64_t floats, Survey(config, *checkpoint, setup.options, group));
  int64_t slots = kGpuKvTokens;
  if (!setup.cuda) {
    ASSIGN_OR_RETURN(const int64_t room, CheckCpuRoom(options, group));
    slots = std::clamp<int64_t>(room / 2, 1, kCpuKvTokens);
  }
  group.kv_dtype = setup.options.kv_dtype;
  group.host_slot_bytes =
      WorkloadOf(config, *ShardOf(config, 0, 1), setup.options).KvBytesPerSlot();
  ASSIGN_OR_RETURN(KvSetup kv, PlanHostMemory(options.host_cache_bytes, group.host_slot_bytes,
                                              setup.options.max_rows));
  ASSIGN_OR_RETURN(group.fingerprint, FingerprintOf(options.model_folder, config, *checkpoint));

  const int threads = options.threads > 0 ? options.threads : UsableCpus();
  ASSIGN_OR_RETURN(auto executor,
                   GroupExecutor::Start(SetupForEachRank(setup, threads), config, *checkpoint,
                                        setup.cuda || options.tp == 1 ? 0 : floats));
  std::set<std::string> fallbacks;
  for (const RankReport& report : executor->reports()) {
    // Ranks on a CPU share one memory, and so one budget.
    slots = std::min(slots, setup.cuda ? report.kv_slots : report.kv_slots / options.tp);
    fallbacks.merge(
        std::set<std::string>(absl::StrSplit(report.fallbacks, ',', absl::SkipEmpty())));
  }
  if (options.kv_tokens > 0) slots = options.kv_tokens;
  if (slots > kMostSlots) return TooManyKvTokens(slots, kMostSlots);
  if (slots <= 0) return absl::ResourceExhaustedError("no memory is left for the KV pool");
  kv.slots = static_cast<int>(slots);
  RETURN_IF_ERROR(executor->AllocateKv(kv));

  group.host_kv = executor->host_kv();
  group.arithmetic = executor->arithmetic();
  group.tower = executor->tower_info();
  group.device = executor->device();
  group.fallbacks.assign(fallbacks.begin(), fallbacks.end());
  group.progress = [ranks = executor.get()] { return ranks->progress(); };
  group.executor = std::move(executor);
  return group;
}

std::optional<int> RunIfRank(int argc, char** argv) {
  if (argc != 2 || argv[1] != kRankArgument) return std::nullopt;
  // Rank 0 decides when to stop, and may need this rank to finish its streams first.
  std::signal(SIGTERM, SIG_IGN);
  std::signal(SIGINT, SIG_IGN);
  const RankLink link(FileDescriptor(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)));
  dup2(STDERR_FILENO, STDOUT_FILENO);  // Libraries print there.
  return ServeAsRank(link);
}

}  // namespace pando
