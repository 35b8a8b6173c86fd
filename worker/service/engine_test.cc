#include "worker/service/engine.h"

#include <atomic>
#include <future>
#include <string>

#include "absl/log/check.h"
#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "base/prefix_hash.h"
#include "gtest/gtest.h"
#include "worker/scheduler/fake_executor.h"

namespace pando {
namespace {

template <typename Condition>
void Await(const Condition& condition) {
  for (int tries = 0; !condition(); ++tries) {
    CHECK_LT(tries, 50'000) << "waited in vain";
    absl::SleepFor(absl::Milliseconds(1));
  }
}

// Its steps can be held up, and it can fail.
class TroubledExecutor : public FakeExecutor {
 public:
  using FakeExecutor::FakeExecutor;

  absl::StatusOr<StepResult> Finish() override {
    Await([this] { return !held; });
    if (broken) return CheckRanks();
    return FakeExecutor::Finish();
  }
  absl::Status CheckRanks() override {
    return broken ? absl::InternalError("rank 1 died") : absl::OkStatus();
  }

  std::atomic<bool> held = false;
  std::atomic<bool> broken = false;
};

// Takes only after it has been woken, so that a lost wake-up fails a test.
struct TestReader : Reader {
  void Wake() override { woken = true; }
  void AwaitWake() {
    Await([this] { return woken.exchange(false); });
  }

  std::atomic<bool> woken = false;
  std::string text;
};

class EngineTest : public testing::TestWithParam<int> {
 protected:
  void Start(absl::Duration stall_limit = absl::InfiniteDuration(),
             absl::Duration hang_limit = absl::InfiniteDuration()) {
    engine_ = std::make_unique<Engine>(
        executor_,
        EngineOptions{.scheduler = {.limits = executor_.limits()},
                      .stall_limit = stall_limit,
                      .hang_limit = hang_limit,
                      .progress = [this] { return advancing_ ? ++progress_ : progress_.load(); },
                      .on_failure = [this] { failed_.Notify(); }});
  }

  static RequestSpec Spec(int max_tokens, int32_t token = 'p', int prompt_size = 40) {
    return {.prompt = std::vector<int32_t>(prompt_size, token), .max_tokens = max_tokens};
  }
  static std::string Expected(const RequestSpec& spec) {
    const std::vector<int32_t> tokens =
        FakeExecutor::ExpectedOutput(spec, 0, spec.max_tokens.value_or(0));
    return {tokens.begin(), tokens.end()};
  }

  absl::Status Submit(const std::shared_ptr<TestReader>& reader, const RequestSpec& spec) {
    return engine_->Submit(reader, spec, {.tokenizer = tokenizer_.get()});
  }
  std::shared_ptr<TestReader> Submit(const RequestSpec& spec) {
    auto reader = std::make_shared<TestReader>();
    CHECK_OK(Submit(reader, spec));
    return reader;
  }

  absl::Status ReadToEnd(TestReader& reader) {
    Output output;
    while (!output.end) {
      reader.AwaitWake();
      output = engine_->TakeOutput(reader);
      for (const ChoiceOutput& choice : output.choices) reader.text += choice.text;
    }
    engine_->Close(reader);
    return *output.end;
  }

  CacheNews NextNews(TestReader& reader) {
    reader.AwaitWake();
    return engine_->TakeNews(reader).value().value_or(CacheNews());
  }

  SchedulerStats Stats() const { return engine_->Stats().scheduler; }

  std::shared_ptr<const Tokenizer> tokenizer_ = Tokenizer::Create({}).value();
  TroubledExecutor executor_{{.kv_slots = 4000,
                              .max_rows = 4000,
                              .max_samples = 4,
                              .max_context = 4000,
                              .plans_in_flight = GetParam()}};
  std::atomic<bool> advancing_ = false;
  std::atomic<uint64_t> progress_ = 0;
  absl::Notification failed_;
  std::unique_ptr<Engine> engine_;
};
INSTANTIATE_TEST_SUITE_P(PlansInFlight, EngineTest, testing::Values(1, 2));

TEST_P(EngineTest, ServesManyThreadsAtOnce) {
  Start();
  std::vector<std::future<void>> threads;
  for (const char token : std::string("ABCDEF")) {
    threads.push_back(std::async(std::launch::async, [this, token] {
      for (int length = 0; length < 20; ++length) {
        engine_->Close(*Submit(Spec(500, token)));
        const auto reader = Submit(Spec(length, token));
        EXPECT_EQ(ReadToEnd(*reader), absl::OkStatus());
        EXPECT_EQ(reader->text, Expected(Spec(length, token)));
      }
    }));
  }
  threads.clear();
  EXPECT_EQ(Stats().locked_slots, 0);
}

TEST_P(EngineTest, ReaderThatFallsBehindPausesOnlyItsOwnRequest) {
  Start();
  const auto slow = Submit(Spec(3000));
  Await([&] { return Stats().generated_tokens > 0 && Stats().running_requests == 0; });
  EXPECT_LE(Stats().generated_tokens, Engine::kMaxUntakenTokens + 1);
  EXPECT_EQ(ReadToEnd(*Submit(Spec(10, 'q', 3990))), absl::OkStatus());
  EXPECT_EQ(Stats().waiting_requests, 1);
  EXPECT_EQ(ReadToEnd(*slow), absl::OkStatus());
  EXPECT_EQ(slow->text, Expected(Spec(3000)));
}

TEST_P(EngineTest, WatcherGetsASnapshotAndThenChanges) {
  Start();
  EXPECT_EQ(ReadToEnd(*Submit(Spec(0))), absl::OkStatus());
  const auto watcher = std::make_shared<TestReader>();
  engine_->Watch(watcher);
  const CacheNews first = NextNews(*watcher);
  const std::vector<uint64_t> blocks = HashBlocks(RootHash(0, ""), Spec(0).prompt);
  EXPECT_TRUE(first.snapshot);
  ASSERT_EQ(first.events.size(), 2);
  EXPECT_EQ(first.events[1].hash, blocks[1]);

  EXPECT_EQ(engine_->Flush(), 40);
  const CacheNews second = NextNews(*watcher);
  EXPECT_FALSE(second.snapshot);
  ASSERT_EQ(second.events.size(), 2);
  EXPECT_FALSE(second.events[0].stored);
  EXPECT_EQ(second.stats.scheduler.free_slots, 4000);
  EXPECT_TRUE(NextNews(*watcher).events.empty()) << "a heartbeat";
}

TEST_P(EngineTest, WatcherThatFallsFarBehindGetsASnapshot) {
  Start();
  const auto watcher = std::make_shared<TestReader>();
  engine_->Watch(watcher);
  NextNews(*watcher);
  for (int i = 0; i < 140; ++i) CHECK_OK(ReadToEnd(*Submit(Spec(0, 'a' + i, 4000))));
  const CacheNews news = NextNews(*watcher);
  EXPECT_TRUE(news.snapshot);
  EXPECT_EQ(news.events.size(), 4000 / kHashBlockTokens);
}

TEST_P(EngineTest, StalledStepIsUnhealthyAndBlocksNoCall) {
  Start(absl::Milliseconds(20));
  executor_.held = true;
  const auto reader = Submit(Spec(1));
  Await([&] { return !engine_->Health().ok(); });
  EXPECT_EQ(Submit(std::make_shared<TestReader>(), Spec(1)).code(), absl::StatusCode::kUnavailable);
  EXPECT_EQ(Stats().pending_prompt_tokens, 40);
  EXPECT_FALSE(engine_->AwaitStopped());
  executor_.held = false;
  EXPECT_EQ(ReadToEnd(*reader), absl::OkStatus());
  EXPECT_EQ(engine_->Health(), absl::OkStatus());
}

TEST_P(EngineTest, SlowStepFailsOnlyOnceItMakesNoProgress) {
  advancing_ = executor_.held = true;
  Start(absl::Milliseconds(20), absl::Milliseconds(30));
  const auto reader = Submit(Spec(1));
  Await([&] { return !engine_->Health().ok(); });
  Await([&, enough = progress_ + 3] { return progress_ > enough; });
  EXPECT_FALSE(failed_.HasBeenNotified());
  advancing_ = false;
  const absl::Status end = ReadToEnd(*reader);
  EXPECT_TRUE(absl::IsUnavailable(end));
  EXPECT_TRUE(end.message().starts_with("the group has failed: a step has stalled")) << end;
  EXPECT_TRUE(failed_.HasBeenNotified());
  executor_.held = false;
  EXPECT_EQ(engine_->Health(), end);
}

TEST_P(EngineTest, ReadersThatNeverCloseAreBounded) {
  Start();
  std::vector<std::shared_ptr<TestReader>> readers;
  for (int i = 0; i <= Engine::kMaxWatchers; ++i) {
    engine_->Watch(readers.emplace_back(std::make_shared<TestReader>()));
  }
  EXPECT_TRUE(engine_->TakeNews(*readers[Engine::kMaxWatchers - 1]).ok());
  EXPECT_TRUE(absl::IsResourceExhausted(engine_->TakeNews(*readers.back()).status()));
  for (const auto& reader : std::exchange(readers, {})) engine_->Close(*reader);

  while (std::ssize(readers) < Engine::kMaxOtherRequests + SchedulerOptions().max_queue) {
    auto reader = std::make_shared<TestReader>();
    Await([&] { return Submit(reader, Spec(0, 'p', 1)).ok(); });
    readers.push_back(std::move(reader));
  }
  Await([&] { return Stats().waiting_requests == 0; });
  EXPECT_TRUE(absl::IsResourceExhausted(Submit(std::make_shared<TestReader>(), Spec(1))));
  engine_->Close(*readers[0]);
  EXPECT_EQ(ReadToEnd(*Submit(Spec(1))), absl::OkStatus());
}

TEST_P(EngineTest, ExecutorErrorFailsEveryRequestAndWatch) {
  Start();
  executor_.held = true;
  const auto watcher = std::make_shared<TestReader>();
  engine_->Watch(watcher);
  const auto readers = {Submit(Spec(5)), Submit(Spec(5, 'q', 3990))};
  executor_.broken = true;
  executor_.held = false;
  const absl::Status expected = absl::UnavailableError("the group has failed: rank 1 died");
  for (const auto& reader : readers) EXPECT_EQ(ReadToEnd(*reader), expected);
  failed_.WaitForNotification();
  EXPECT_EQ(engine_->TakeNews(*watcher).status(), expected);
  EXPECT_EQ(engine_->Readiness(), expected);
}

TEST_P(EngineTest, IdleEngineNoticesADeadRank) {
  Start();
  executor_.broken = true;
  failed_.WaitForNotification();
  EXPECT_FALSE(engine_->Health().ok());
}

TEST_P(EngineTest, DrainRefusesNewRequestsAndLetsRunningOnesFinish) {
  Start();
  executor_.held = true;
  const auto reader = Submit(Spec(30));
  auto cut =
      std::async(std::launch::async, [&] { return engine_->Drain(absl::InfiniteDuration()); });
  Await([&] { return !engine_->Readiness().ok(); });
  EXPECT_EQ(engine_->Health(), absl::OkStatus());
  EXPECT_EQ(Submit(std::make_shared<TestReader>(), Spec(1)).code(), absl::StatusCode::kUnavailable);
  executor_.held = false;
  EXPECT_EQ(ReadToEnd(*reader), absl::OkStatus());
  EXPECT_EQ(cut.get(), 0);
  EXPECT_TRUE(engine_->AwaitStopped());
}

}  // namespace
}  // namespace pando
