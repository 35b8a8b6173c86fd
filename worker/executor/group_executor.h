#ifndef PANDO_WORKER_EXECUTOR_GROUP_EXECUTOR_H_
#define PANDO_WORKER_EXECUTOR_GROUP_EXECUTOR_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/pulse.h"
#include "worker/executor/executor.h"
#include "worker/executor/rank.h"

namespace pando {

// Rank 0 and its children. Each plan goes to all of them.
class GroupExecutor final : public Executor {
 public:
  // `setups` has an entry for each rank to start. `shared_floats` is what CPU ranks exchange at
  // once, or 0. Returns once every rank has loaded its weights.
  static absl::StatusOr<std::unique_ptr<GroupExecutor>> Start(const std::vector<RankSetup>& setups,
                                                              const ModelConfig& config,
                                                              const Checkpoint& checkpoint,
                                                              int64_t shared_floats);
  ~GroupExecutor() override;

  // By rank.
  const std::vector<RankReport>& reports() const { return reports_; }
  std::string device() const { return own_.backend->Describe(); }
  std::string arithmetic() const { return own_.backend->Arithmetic(); }
  std::optional<TowerInfo> tower_info() const { return own_.executor->tower_info(); }
  uint64_t progress() const { return own_.collective->sums() + own_.executor->tower_sums(); }
  absl::Status AllocateKv(const KvSetup& setup);
  char* host_kv() const { return own_.host_memory->data(); }

  const StepLimits& limits() const override { return own_.executor->limits(); }
  absl::Status Launch(const StepPlan& plan) override;
  absl::Status SendMasks(std::span<const uint32_t> masks) override;
  absl::StatusOr<StepResult> Finish() override;
  absl::Status CheckRanks() override;

 private:
  struct Child {
    int rank;
    RankLink link;
    std::unique_ptr<WatchedChild> running;
    std::optional<RankReport> early_report;  // Found by CheckRanks while rank 0 was still loading.
  };

  GroupExecutor() = default;
  absl::Status Broadcast(const MessageWriter& message, int attachment = -1);
  static absl::StatusOr<RankReport> ReceiveReport(Child& child);

  std::vector<Child> children_;
  Rank own_;
  std::vector<RankReport> reports_;
  absl::Status failure_;
};

}  // namespace pando

#endif  // PANDO_WORKER_EXECUTOR_GROUP_EXECUTOR_H_
