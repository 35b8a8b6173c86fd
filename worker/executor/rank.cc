#include "worker/executor/rank.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "base/pulse.h"
#include "base/status_macros.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/shared_memory_collective.h"
#include "kernels/cuda/device.h"

namespace pando {
namespace {

constexpr absl::Duration kProgressInterval = absl::Seconds(5);
// With no new plan for so long, a rank collects its last one, and so learns of any error in it.
constexpr absl::Duration kIdle = absl::Milliseconds(100);

absl::StatusOr<Rank> OpenDevice(const RankSetup& setup, int shared_memory,
                                std::function<absl::Status()> check_peers) {
  const RankOptions& options = setup.options;
  if (setup.cuda) {
    ASSIGN_OR_RETURN(GpuRank gpu, OpenGpuRank({.rank = options.rank,
                                               .ranks = options.ranks,
                                               .nccl_id = setup.nccl_id,
                                               .activations = options.kv_dtype,
                                               .deadline = setup.deadline,
                                               .check_peers = std::move(check_peers)}));
    return Rank{.collective = std::make_unique<CountedCollective>(std::move(gpu.collective)),
                .backend = std::move(gpu.backend)};
  }
  if (!setup.avx512) cpu::DisableAvx512();
  const auto pool = std::make_shared<cpu::ThreadPool>(setup.threads);
  std::unique_ptr<Collective> collective = std::make_unique<SingleRank>();
  if (options.ranks > 1) {
    ASSIGN_OR_RETURN(collective, cpu::JoinSharedMemory({.memory = shared_memory,
                                                        .rank = options.rank,
                                                        .ranks = options.ranks,
                                                        .deadline = setup.deadline,
                                                        .check_peers = std::move(check_peers)},
                                                       pool));
  }
  return Rank{.collective = std::make_unique<CountedCollective>(std::move(collective)),
              .backend = cpu::MakeBackend(pool)};
}

// Nothing else would free the memory and the devices of a group whose rank 0 is frozen.
void EndFrozenGroup(pid_t rank_0, absl::Duration limit) {
  LogLastWords("rank 0 is frozen, so the group is killed",
               {{"silent_for", absl::FormatDuration(limit)}});
  kill(rank_0, SIGKILL);
  std::_Exit(EXIT_FAILURE);
}

absl::Status SendReport(const RankLink& link, const RankReport& report) {
  MessageWriter message;
  ReportFields(message, report);
  return link.Send(message.bytes());
}

absl::Status RunPlans(const RankLink& link, RankExecutor& executor) {
  StepPlan plan;
  for (int unfinished = 0;;) {
    if (unfinished == executor.limits().plans_in_flight ||
        (unfinished > 0 && !link.Readable(kIdle))) {
      RETURN_IF_ERROR(executor.Finish().status());
      --unfinished;
      continue;
    }
    const absl::StatusOr<std::string> bytes = link.Receive();
    if (!bytes.ok()) return absl::OkStatus();  // Rank 0 has ended.
    MessageReader message(*bytes);
    PlanFields(message, plan);
    RETURN_IF_ERROR(executor.Launch(plan));
    ++unfinished;
    if (!plan.sample.masks_follow) continue;
    const absl::StatusOr<std::string> masks = link.Receive();
    if (!masks.ok()) return absl::OkStatus();
    MessageReader{*masks}(plan.sample.masks);
    RETURN_IF_ERROR(executor.SendMasks(plan.sample.masks));
  }
}

absl::Status Serve(const RankLink& link, Rank& rank) {
  FileDescriptor shared_memory;
  ASSIGN_OR_RETURN(std::string bytes, link.Receive(&shared_memory));
  RankSetup setup;
  MessageReader message(bytes);
  SetupFields(message, setup);
  SetLogFormat(setup.log_format);
  const Pulse pulse(FileDescriptor(STDIN_FILENO), setup.hang_limit,
                    [parent = getppid(), &setup] { EndFrozenGroup(parent, setup.hang_limit); });

  ASSIGN_OR_RETURN(const ModelConfig config, LoadModelConfig(setup.model));
  ASSIGN_OR_RETURN(const auto checkpoint, OpenCheckpoint(setup, config));
  ASSIGN_OR_RETURN(rank, LoadRank(setup, config, *checkpoint, shared_memory.get(), [&] {
                     return link.Closed() ? absl::UnavailableError("rank 0 has ended")
                                          : absl::OkStatus();
                   }));
  ASSIGN_OR_RETURN(const RankReport report, rank.Report());
  RETURN_IF_ERROR(SendReport(link, report));

  FileDescriptor host_memory;
  ASSIGN_OR_RETURN(bytes, link.Receive(&host_memory));
  KvSetup kv;
  MessageReader{bytes}(kv);
  RETURN_IF_ERROR(rank.AllocateKv(kv, host_memory.get()));
  RETURN_IF_ERROR(SendReport(link, {}));
  return RunPlans(link, *rank.executor);
}

}  // namespace

absl::StatusOr<RankReport> Rank::Report() const {
  ASSIGN_OR_RETURN(const int64_t budget, backend->KvBudget());
  return RankReport{.kv_slots = budget / executor->kv_bytes_per_slot(),
                    .fallbacks = absl::StrJoin(backend->Fallbacks(), ",")};
}

absl::Status Rank::AllocateKv(const KvSetup& setup, int host_descriptor) {
  RETURN_IF_ERROR(executor->AllocateKv(setup.slots));
  ASSIGN_OR_RETURN(host_memory, HostMemory::Map(host_descriptor, setup.host_bytes()));
  return executor->AttachHostKv(host_memory->data(), setup.host_slots, setup.staging_slots);
}

absl::StatusOr<std::unique_ptr<Checkpoint>> OpenCheckpoint(const RankSetup& setup,
                                                           const ModelConfig& config) {
  if (!setup.random_weights) return OpenSafetensors(setup.model);
  return RandomCheckpoint(setup.cuda ? setup.options.kv_dtype : config.dtype);
}

absl::StatusOr<Rank> LoadRank(const RankSetup& setup, const ModelConfig& config,
                              const Checkpoint& checkpoint, int shared_memory,
                              std::function<absl::Status()> check_peers) {
  ASSIGN_OR_RETURN(Rank rank, OpenDevice(setup, shared_memory, std::move(check_peers)));
  absl::Time next_report = SteadyNow() + kProgressInterval;
  const auto progress = [&](double done) {
    if (SteadyNow() < next_report) return;
    next_report = SteadyNow() + kProgressInterval;
    Log(Severity::kInfo, "loading weights",
        {{"rank", setup.options.rank}, {"percent", static_cast<int>(done * 100)}});
  };
  ASSIGN_OR_RETURN(rank.executor, RankExecutor::Load(config, checkpoint, setup.options,
                                                     *rank.backend, *rank.collective, progress));
  return rank;
}

int ServeAsRank(const RankLink& link) {
  // Out here, so that a failure is reported before a broken device is torn down.
  Rank rank;
  const absl::Status status = Serve(link, rank);
  if (status.ok()) return 0;
  SendReport(link, {.code = status.code(), .error = std::string(status.message())}).IgnoreError();
  return 1;
}

}  // namespace pando
