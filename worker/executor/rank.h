#ifndef PANDO_WORKER_EXECUTOR_RANK_H_
#define PANDO_WORKER_EXECUTOR_RANK_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/log.h"
#include "kernels/backend.h"
#include "worker/executor/counted_collective.h"
#include "worker/executor/host_memory.h"
#include "worker/executor/rank_executor.h"
#include "worker/executor/rank_link.h"

// One rank of a group, and what rank 0 and the others say to each other:
//
//   rank 0: RankSetup, with the shared memory attached      the others: RankReport
//   rank 0: KvSetup, with the host memory attached          the others: RankReport
//   rank 0: StepPlans, each with any masks that follow it   the others: a RankReport if they fail

namespace pando {

// The only argument of a rank's process. Its standard output is its link, and its standard input
// carries its Pulse.
inline constexpr std::string_view kRankArgument = "rank-of-a-worker";

struct RankSetup {
  std::string model;
  std::string nccl_id;
  RankOptions options;
  bool random_weights = false;
  bool cuda = false;
  bool avx512 = true;
  int threads = 1;
  absl::Duration deadline;
  absl::Duration hang_limit = absl::InfiniteDuration();  // As in GroupOptions.
  LogFormat log_format = LogFormat::kText;
};

struct KvSetup {
  int64_t host_bytes() const { return host_slot_bytes * (host_slots + staging_slots); }

  int slots = 0;
  int host_slots = 0;
  int staging_slots = 0;
  int64_t host_slot_bytes = 0;
};

struct RankReport {
  absl::StatusCode code = absl::StatusCode::kOk;
  std::string error;
  int64_t kv_slots = 0;   // That its device has room for.
  std::string fallbacks;  // Separated by commas.
};

// Each passes the fields of a message to a MessageWriter or a MessageReader.
void SetupFields(auto& message, auto& setup) {
  message(setup.model, setup.nccl_id, setup.options, setup.random_weights, setup.cuda, setup.avx512,
          setup.threads, setup.deadline, setup.hang_limit, setup.log_format);
}
void ReportFields(auto& message, auto& report) {
  message(report.code, report.error, report.kv_slots, report.fallbacks);
}
void PlanFields(auto& message, auto& plan) {
  message(plan.exports, plan.imports, plan.forward.tokens, plan.forward.positions,
          plan.forward.row_starts, plan.forward.table_starts, plan.forward.slot_tables,
          plan.forward.logit_rows, plan.sample.samples, plan.sample.history, plan.sample.biases,
          plan.sample.masks, plan.sample.masks_follow, plan.forward.embedded_rows,
          plan.forward.embeddings, plan.encode.first_stage, plan.encode.end_stage,
          plan.encode.pixels, plan.encode.video);
}

// Each member uses those before it.
struct Rank {
  std::unique_ptr<HostMemory> host_memory;
  std::unique_ptr<CountedCollective> collective;
  std::unique_ptr<Backend> backend;
  std::unique_ptr<RankExecutor> executor;

  absl::StatusOr<RankReport> Report() const;
  // `host_descriptor` is as for HostMemory::Map.
  absl::Status AllocateKv(const KvSetup& setup, int host_descriptor);
};

absl::StatusOr<std::unique_ptr<Checkpoint>> OpenCheckpoint(const RankSetup& setup,
                                                           const ModelConfig& config);

// Opens the rank's device and loads its shard. `check_peers` is as in SharedMemoryRank.
absl::StatusOr<Rank> LoadRank(const RankSetup& setup, const ModelConfig& config,
                              const Checkpoint& checkpoint, int shared_memory,
                              std::function<absl::Status()> check_peers);

// The whole life of a rank other than 0. Returns its exit status.
int ServeAsRank(const RankLink& link);

}  // namespace pando

#endif  // PANDO_WORKER_EXECUTOR_RANK_H_
