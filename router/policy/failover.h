#ifndef PANDO_ROUTER_POLICY_FAILOVER_H_
#define PANDO_ROUTER_POLICY_FAILOVER_H_

#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "router/policy/death_toll.h"
#include "router/policy/retry_budget.h"
#include "router/policy/route.h"

namespace pando::router {

// How a call to a group ended.
enum class Ending {
  kFinal,      // With the answer, or with an error that any group would give.
  kRefused,    // The group did not take it.
  kQueueFull,  // The same, but waiting cures it.
  kUnreached,  // The connection never opened.
  kStopped,    // The group had taken it, and has drained.
  kFailed,     // The group had taken it, and says that it has failed.
  kLost,       // The connection broke or fell silent, and the group may have died.
};

// Decides what becomes of one prompt each time that a group has not answered it (docs/failover.md).
// It has no thread, I/O or clock of its own. Not thread-safe.
class Failover {
 public:
  static constexpr absl::Duration kDefaultPatience = absl::Seconds(15);
  // The most groups that are asked in one round, and the most interruptions with no output between.
  static constexpr int kMaxAttempts = 8;
  // How long a new prompt waits for the last group to reconnect.
  static constexpr absl::Duration kBlip = absl::Seconds(1);

  struct Step {
    enum class Kind {
      kSend,  // To any group but the excluded. If there is none, or no `may_ask_more`, ask NoGroup.
      kQueue,   // Wait with the other new prompts until a group has room.
      kPause,   // Ask Next again after `pause`.
      kGiveUp,  // With `error` or, if that is OK, with what the groups last said.
    };

    Kind kind = Kind::kSend;
    absl::Duration pause;
    absl::Status error;
  };

  // `budget` is the router's and `toll` the request's. An interrupted prompt waits up to `patience`
  // for a group.
  Failover(RetryBudget& budget, DeathToll& toll, absl::Duration patience)
      : budget_(budget), toll_(toll), patience_(patience) {}

  void NoteOutput();
  // Any ending but kFinal. `suspect` is the group; its `fate` is needed only for kLost.
  void NoteEnding(GroupId group, Ending ending, Suspect suspect, absl::Time now);
  // The prompt waits with the new ones, and may then go to groups that were full.
  void NoteQueued();

  // Ask before each attempt.
  Step Next(absl::Time now);
  // No group could be chosen. `last_loss` is when the router last lost one of the model's groups.
  // Never kSend.
  Step NoGroup(absl::Time now, absl::Time last_loss);

  std::span<const GroupId> excluded() const { return excluded_; }
  bool may_ask_more() const { return std::ssize(excluded_) < kMaxAttempts; }
  // If so, the prompt passes new ones: it is placed though every group is full, and is sent as
  // RunRequest.interrupted.
  bool interrupted() const { return interrupted_; }

 private:
  RetryBudget& budget_;
  DeathToll& toll_;
  const absl::Duration patience_;

  std::vector<GroupId> excluded_;
  std::vector<GroupId> full_;  // Those of `excluded_` that are worth waiting for.
  bool interrupted_ = false;
  int fruitless_ = 0;  // Interruptions since the last output.
  absl::Time interrupted_at_;
  absl::Time stranded_at_ = absl::InfiniteFuture();  // Since when no group has been found.
  absl::Time retry_at_ = absl::InfinitePast();
  absl::Time own_retry_due_ = absl::InfinitePast();
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_POLICY_FAILOVER_H_
