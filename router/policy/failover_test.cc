#include "router/policy/failover.h"

#include <algorithm>
#include <vector>

#include "gtest/gtest.h"

namespace pando::router {
namespace {

using Kind = Failover::Step::Kind;

constexpr absl::Duration kPatience = absl::Seconds(15);

class FailoverTest : public testing::Test {
 protected:
  void End(GroupId group, Ending ending, const Fate* fate = nullptr) {
    failover_.NoteEnding(group, ending, {"host:1", group, [fate] { return *fate; }}, now_);
  }
  Kind Next() { return failover_.Next(now_).kind; }
  Kind NoGroup() { return failover_.NoGroup(now_, last_loss_).kind; }

  absl::Time now_ = absl::UnixEpoch();
  absl::Time last_loss_ = absl::InfinitePast();
  RetryBudget budget_;
  DeathToll toll_{kPatience};
  Failover failover_{budget_, toll_, kPatience};
};

TEST_F(FailoverTest, NewPromptWaitsOnlyForFullGroupsOrOneJustLost) {
  End(1, Ending::kRefused);
  End(2, Ending::kQueueFull);
  EXPECT_EQ(NoGroup(), Kind::kQueue);
  EXPECT_TRUE(std::ranges::equal(failover_.excluded(), std::vector<GroupId>{1}));
  EXPECT_EQ(NoGroup(), Kind::kGiveUp);
  last_loss_ = now_;
  EXPECT_EQ(NoGroup(), Kind::kPause);
  now_ += Failover::kBlip;
  EXPECT_EQ(NoGroup(), Kind::kGiveUp);
}

TEST_F(FailoverTest, InterruptedPromptOutwaitsAFullQueueButNotAnEmptyFleet) {
  End(1, Ending::kStopped);
  for (int round = 0; round < 10; ++round) {
    now_ += kPatience;
    End(2, Ending::kQueueFull);
    EXPECT_EQ(NoGroup(), Kind::kPause);
  }
  now_ += kPatience;
  EXPECT_EQ(NoGroup(), Kind::kGiveUp);
}

TEST_F(FailoverTest, OnlyDeathsCount) {
  End(1, Ending::kFailed);
  End(1, Ending::kFailed);  // Another prompt of the request was on that group.
  End(2, Ending::kRefused);
  End(3, Ending::kUnreached);
  End(4, Ending::kStopped);
  Fate fate = Fate::kUnknown;
  End(5, Ending::kLost, &fate);
  EXPECT_EQ(Next(), Kind::kPause);
  fate = Fate::kSurvived;
  EXPECT_EQ(Next(), Kind::kSend);

  const Fate never_heard_of = Fate::kUnknown;
  End(6, Ending::kLost, &never_heard_of);
  EXPECT_EQ(Next(), Kind::kPause);
  now_ += kPatience;
  EXPECT_EQ(Next(), Kind::kSend);

  const Fate died = Fate::kDied;
  End(7, Ending::kLost, &died);
  EXPECT_TRUE(absl::IsFailedPrecondition(failover_.Next(now_).error));
}

TEST_F(FailoverTest, PromptThatSilencesGroupAfterGroupIsStopped) {
  const Fate never_heard_of = Fate::kUnknown;
  for (int group = 1; group <= DeathToll::kMostLost; ++group) {
    EXPECT_EQ(Next(), Kind::kSend);
    End(group, Ending::kLost, &never_heard_of);
    now_ += kPatience;
  }
  EXPECT_TRUE(absl::IsFailedPrecondition(failover_.Next(now_).error));
}

TEST_F(FailoverTest, TimeInTheQueueIsNotTimeWithoutAGroup) {
  last_loss_ = now_;
  EXPECT_EQ(NoGroup(), Kind::kPause);
  failover_.NoteQueued();
  now_ += 2 * kPatience;
  End(1, Ending::kUnreached);
  EXPECT_EQ(NoGroup(), Kind::kPause);
}

TEST_F(FailoverTest, GivesUpOnlyOnInterruptionsWithNoOutputBetween) {
  for (int round = 0; round < 3; ++round) {
    failover_.NoteOutput();
    for (int i = 1; i < Failover::kMaxAttempts; ++i) End(i, Ending::kStopped);
    EXPECT_EQ(Next(), Kind::kSend);
  }
  End(1, Ending::kStopped);
  EXPECT_EQ(Next(), Kind::kGiveUp);
}

TEST(RetryBudgetTest, WholeGroupFitsAndAStormIsPaced) {
  constexpr int kPrompts = 5000;
  RetryBudget budget;
  const absl::Time start = absl::UnixEpoch();
  std::vector<absl::Time> own_due(kPrompts, absl::InfinitePast());
  for (absl::Time& due : own_due) ASSERT_EQ(budget.Book(start, due), start);

  int in_first_second = 0;
  for (absl::Time& due : own_due) {
    const absl::Time sent = budget.Book(start, due);
    ASSERT_LE(sent, start + RetryBudget::kOwnPeriod);
    if (sent <= start + absl::Seconds(1)) ++in_first_second;
  }
  EXPECT_EQ(in_first_second, RetryBudget::kSharedAtOnce + RetryBudget::kSharedPerSecond);

  const absl::Time later = start + 2 * RetryBudget::kOwnPeriod;
  for (absl::Time& due : own_due) ASSERT_EQ(budget.Book(later, due), later);
}

}  // namespace
}  // namespace pando::router
