#include "worker/executor/group_executor.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/format.h"
#include "base/status_macros.h"
#include "kernels/cpu/shared_memory_collective.h"

namespace pando {

absl::StatusOr<std::unique_ptr<GroupExecutor>> GroupExecutor::Start(
    const std::vector<RankSetup>& setups, const ModelConfig& config, const Checkpoint& checkpoint,
    int64_t shared_floats) {
  FileDescriptor shared_memory;
  if (shared_floats > 0) {
    ASSIGN_OR_RETURN(shared_memory, cpu::CreateSharedMemory(shared_floats));
  }
  std::unique_ptr<GroupExecutor> group(new GroupExecutor);
  for (int rank = 1; rank < setups.size(); ++rank) {
    ASSIGN_OR_RETURN(auto ends, RankLink::MakePair(setups[rank].deadline));
    // Ctrl-Z must stop all ranks, or the others would take rank 0 for frozen.
    ASSIGN_OR_RETURN(auto running, WatchedChild::Start({.arguments = {std::string(kRankArgument)},
                                                        .output = ends.second.descriptor(),
                                                        .own_group = false},
                                                       setups[rank].hang_limit));
    MessageWriter message;
    SetupFields(message, setups[rank]);
    RETURN_IF_ERROR(ends.first.Send(message.bytes(), shared_memory.get()));
    group->children_.push_back({rank, std::move(ends.first), std::move(running)});
  }

  absl::StatusOr<Rank> own = LoadRank(setups[0], config, checkpoint, shared_memory.get(),
                                      [self = group.get()] { return self->CheckRanks(); });
  if (!own.ok()) RETURN_IF_ERROR(group->CheckRanks());  // Another rank's failure is the cause.
  ASSIGN_OR_RETURN(group->own_, std::move(own));
  ASSIGN_OR_RETURN(group->reports_.emplace_back(), group->own_.Report());
  for (Child& child : group->children_) {
    ASSIGN_OR_RETURN(group->reports_.emplace_back(),
                     child.early_report ? *child.early_report : ReceiveReport(child));
  }
  return group;
}

// The children go first: a rank's device may wait for its peers as it shuts down.
GroupExecutor::~GroupExecutor() { children_.clear(); }

absl::StatusOr<RankReport> GroupExecutor::ReceiveReport(Child& child) {
  const std::string name = absl::StrCat("rank ", child.rank);
  const absl::StatusOr<std::string> bytes = child.link.Receive();
  if (!bytes.ok()) {
    if (const auto frozen = child.running->FrozenReport()) {
      return absl::UnavailableError(name + *frozen);
    }
    const int status = child.running->process().Wait(absl::Seconds(1)).value_or(-1);
    return absl::UnavailableError(absl::StrCat(name, " has died, with exit status ", status));
  }
  RankReport report;
  MessageReader message(*bytes);
  ReportFields(message, report);
  RETURN_IF_ERROR(WithContext(absl::Status(report.code, report.error), name));
  return report;
}

absl::Status GroupExecutor::Broadcast(const MessageWriter& message, int attachment) {
  for (const Child& child : children_) {
    const absl::Status sent = child.link.Send(message.bytes(), attachment);
    if (sent.ok()) continue;
    RETURN_IF_ERROR(CheckRanks());
    return WithContext(sent, absl::StrCat("rank ", child.rank));
  }
  return absl::OkStatus();
}

absl::Status GroupExecutor::AllocateKv(const KvSetup& setup) {
  FileDescriptor host_memory;
  if (!children_.empty()) {
    ASSIGN_OR_RETURN(host_memory, HostMemory::Create(setup.host_bytes()));
  }
  MessageWriter message;
  message(setup);
  RETURN_IF_ERROR(Broadcast(message, host_memory.get()));
  RETURN_IF_ERROR(own_.AllocateKv(setup, host_memory.get()));
  for (Child& child : children_) RETURN_IF_ERROR(ReceiveReport(child).status());
  return absl::OkStatus();
}

absl::Status GroupExecutor::Launch(const StepPlan& plan) {
  if (!children_.empty()) {
    MessageWriter message;
    PlanFields(message, plan);
    RETURN_IF_ERROR(Broadcast(message));
  }
  absl::Status launched = own_.executor->Launch(plan);
  if (!launched.ok()) RETURN_IF_ERROR(CheckRanks());  // The tower waits for other ranks.
  return launched;
}

absl::Status GroupExecutor::SendMasks(std::span<const uint32_t> masks) {
  if (!children_.empty()) {
    MessageWriter message;
    message(std::vector<uint32_t>(masks.begin(), masks.end()));
    RETURN_IF_ERROR(Broadcast(message));
  }
  return own_.executor->SendMasks(masks);
}

absl::StatusOr<StepResult> GroupExecutor::Finish() {
  absl::StatusOr<StepResult> result = own_.executor->Finish();
  // Another rank's own account of a failure says more than a missed deadline here.
  RETURN_IF_ERROR(CheckRanks());
  return result;
}

absl::Status GroupExecutor::CheckRanks() {
  // A rank speaks unasked only once it has loaded, and when it fails.
  for (Child& child : children_) {
    if (!failure_.ok() || !child.link.Readable(absl::ZeroDuration())) continue;
    const absl::StatusOr<RankReport> report = ReceiveReport(child);
    failure_ = report.status();
    if (report.ok()) child.early_report = *report;
  }
  return failure_;
}

}  // namespace pando
