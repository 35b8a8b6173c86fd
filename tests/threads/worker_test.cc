#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "gtest/gtest.h"
#include "tests/threads/at_once.h"
#include "worker/constraint/constraints.h"
#include "worker/scheduler/fake_executor.h"
#include "worker/service/engine.h"
#include "worker/store/disk_tier.h"

namespace pando {
namespace {

struct BlockingReader final : Reader {
  void Wake() override {
    const absl::MutexLock lock(mutex);
    woken = true;
  }
  void Await() {
    const absl::MutexLock lock(mutex, absl::Condition(&woken));
    woken = false;
  }

  absl::Mutex mutex;
  bool woken = false;
};

// An engine with its disk tier and constraints, joined as in a worker.
class WorkerTest : public testing::Test {
 protected:
  static constexpr StepLimits kLimits = {.kv_slots = 400,
                                         .host_slots = 200,
                                         .staging_slots = 64,
                                         .max_rows = 64,
                                         .max_samples = 8,
                                         .max_context = 400,
                                         .plans_in_flight = 2};
  static constexpr int kOutputTokens = 12;

  ~WorkerTest() override { engine_.Drain(absl::ZeroDuration()); }

  static DiskOptions EmptyDisk() {
    const std::string root = testing::TempDir() + "/disk";
    std::filesystem::remove_all(root);
    return {.root = root,
            .limit_bytes = 1 << 16,
            .kind = {1, sizeof(uint64_t)},
            .hang_limit = absl::Minutes(1)};
  }

  std::shared_ptr<const Guide> Compile(const std::string& regex) {
    std::shared_ptr<const Guide> guide;
    absl::Notification done;
    constraints_.Compile({.text = regex, .forced_text = false}, "", [&](auto compiled) {
      guide = std::move(compiled).value();
      done.Notify();
    });
    done.WaitForNotification();
    return guide;
  }

  std::string Answer(const RequestSpec& spec) {
    const auto reader = std::make_shared<BlockingReader>();
    CHECK_OK(engine_.Submit(reader, spec, {.tokenizer = tokenizer_.get()}));
    std::string text;
    for (Output output; !output.end;) {
      reader->Await();
      output = engine_.TakeOutput(*reader);
      for (const ChoiceOutput& choice : output.choices) text += choice.text;
    }
    engine_.Close(*reader);
    return text;
  }

  std::shared_ptr<const Tokenizer> tokenizer_ = Tokenizer::Create({}).value();
  Constraints constraints_{{.tokenizer = tokenizer_.get(),
                            .sampleable_tokens = 32 * FakeExecutor::kMaskWords,
                            .end_tokens = {0}}};
  FakeExecutor executor_{kLimits};
  Engine engine_{executor_,
                 {.scheduler = {.limits = kLimits,
                                .mask_words = FakeExecutor::kMaskWords,
                                .on_computed = [this](std::string_view space, TokenSpan tokens) {
                                  return disk_.Offer({space, tokens});
                                }}}};
  KvPort port_{engine_,
               {.origin = {.bytes_per_token = sizeof(uint64_t)},
                .host_kv = reinterpret_cast<char*>(executor_.host_kv.data()),
                .limits = kLimits,
                .tokenizer = tokenizer_.get()}};
  DiskTier disk_{port_, EmptyDisk()};
};

TEST_F(WorkerTest, AnswersRightlyWhileTheDiskIsWrittenReadAndCleared) {
  const auto watcher = std::make_shared<BlockingReader>();
  engine_.Watch(watcher);
  const auto ask = [&](int thread) {
    for (int i = 0; i < 25; ++i) {
      RequestSpec spec = {.prompt = std::vector<int32_t>(90, 'A' + (3 * thread + i) % 11),
                          .max_tokens = kOutputTokens};
      if (i % 3 == 0) spec.guide = Compile(absl::StrCat("[ab]{", i % 4 + 1, "}[cd]*"));
      const PrefixView prefix = {"", spec.prompt};
      disk_.WorthReading(prefix, 0);
      disk_.Read(prefix, port_.Cached(prefix));
      const std::vector<int32_t> expected = FakeExecutor::ExpectedOutput(spec, 0, kOutputTokens);
      EXPECT_EQ(Answer(spec), std::string(expected.begin(), expected.end()));
      if (thread == 0 && i % 10 == 9) {
        engine_.Flush();
        disk_.Clear();
      }
    }
  };
  const auto inspect = [&] {
    EXPECT_EQ(engine_.Readiness(), absl::OkStatus());
    EXPECT_TRUE(engine_.TakeNews(*watcher).ok());
    EXPECT_GE(constraints_.memory_bytes(), 0);
    engine_.Outline(10);
    engine_.Paths(100);
  };
  AtOnce(4, ask, {inspect});
  disk_.AwaitWrites(absl::InfiniteDuration());
  EXPECT_TRUE(disk_.cache().on());
  EXPECT_EQ(engine_.Stats().scheduler.running_requests, 0);
}

}  // namespace
}  // namespace pando
