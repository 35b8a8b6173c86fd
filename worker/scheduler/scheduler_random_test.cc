// Random requests, pictures, cancels, pauses, moves and flushes, at random limits, between any two
// calls, with and without drafts and a bound on gaps.

#include <random>
#include <string>

#include "gtest/gtest.h"
#include "worker/scheduler/test_rig.h"

namespace pando {
namespace {

class Scenario {
 public:
  explicit Scenario(int seed) : random_(seed), rig_(RandomOptions()) {
    rig_.vision.room = 1 + Below(3);
  }

  Rig& Play() {
    for (int turn = 0; turn < 400; ++turn) {
      rig_.now += absl::Seconds(1);
      const int kind = Below(100);
      if (kind < 8) {
        SubmitOne();
      } else if (kind < 10) {
        rig_.scheduler.Abort(RecentId(), absl::CancelledError(""));
      } else if (kind < 14) {
        rig_.scheduler.Pause(RecentId());
      } else if (kind < 22) {
        rig_.scheduler.Resume(RecentId());
      } else if (kind < 23) {
        rig_.scheduler.Flush();
      } else if (kind < 25 && moves_) {
        const std::string tokens = RandomPrompt();
        rig_.Export(tokens, Below(tokens.size()));
      } else if (kind < 27 && moves_) {
        rig_.Import(RandomPrompt(), OneIn(2) ? 0 : Below(5));
      } else if (kind < 33) {
        rig_.vision.Decode();
      } else if (kind < 68) {
        rig_.Launch();
      } else {
        rig_.Finish();
      }
    }
    for (const Client& client : rig_.clients) rig_.scheduler.Resume(client.id);
    rig_.Run();
    return rig_;
  }

 private:
  int Below(size_t limit) { return static_cast<int>(random_() % limit); }
  bool OneIn(int count) { return Below(count) == 0; }
  RequestId RecentId() { return rig_.clients.empty() ? 0 : rig_.clients.back().id - Below(4); }

  SchedulerOptions RandomOptions() {
    return {.limits = {.kv_slots = 40 + Below(160),
                       .host_slots = OneIn(2) ? 0 : Below(200),
                       .staging_slots = 1 + Below(12),
                       .max_rows = 1 + Below(40),
                       .max_samples = 1 + Below(10),
                       .max_context = 80,
                       .plans_in_flight = 1 + Below(2)},
            .max_queue = 12,
            .prefix_cache = !OneIn(8),
            .eviction = OneIn(2) ? Eviction::kLru : Eviction::kReuse,
            .mask_words = FakeExecutor::kMaskWords,
            .speculation = !OneIn(3),
            .max_token_gap = OneIn(2) ? absl::InfiniteDuration() : absl::Seconds(1 + Below(20))};
  }

  // Often a part of an earlier request's prompt and output, and then some more.
  std::string RandomPrompt() {
    std::string prompt;
    if (!rig_.clients.empty() && !OneIn(4)) {
      const Client& earlier = *std::next(rig_.clients.begin(), Below(rig_.clients.size()));
      prompt = FakeVision::Spell(earlier.spec);
      prompt.append(earlier.outputs[0].begin(), earlier.outputs[0].end());
      prompt.resize(std::min<size_t>(prompt.size(), Below(60)));
    }
    for (int more = OneIn(3) ? 0 : Below(20); more > 0 || prompt.empty(); --more) {
      prompt += static_cast<char>('a' + Below(FakeExecutor::kLetters));
      if (pictures_ && OneIn(8)) prompt.back() = "0011239"[Below(7)];
    }
    return prompt;
  }

  void AddModules(RequestSpec& spec) {
    spec.cache_namespace = kPrivateNamespace;
    for (const int position : {0, 6, 12}) {
      if (OneIn(3)) continue;
      const std::string name = kPrivateNamespace + std::to_string(position);
      spec.modules.push_back({name, {'a', 'c', 'b', 'a' + position / 6, 'd', 'a'}, position});
      spec.cache_namespace += "," + name;
    }
  }

  void SubmitOne() {
    RequestSpec spec = rig_.AskAbout(RandomPrompt(), OneIn(6) ? 0 : Below(40));
    if (OneIn(10)) spec.max_tokens.reset();
    if (OneIn(4)) spec.choices = 2 + Below(5);
    if (OneIn(6)) spec.cache_namespace = "other";
    if (OneIn(8)) spec.deadline = rig_.now + absl::Seconds(Below(60));
    if (OneIn(4)) spec.score_prompt_from = Below(spec.prompt.size() + 2);
    if (OneIn(2)) spec.sampling.temperature = 1;
    if (OneIn(2)) spec.sampling.top_k = FakeExecutor::kRepetitive;
    if (OneIn(5)) spec.sampling.repetition_penalty = 2;
    if (OneIn(5)) spec.sampling.presence_penalty = 1;
    if (OneIn(5)) spec.biases = {{.token = Below(100), .bias = 1}};
    spec.seed = random_();
    if (OneIn(4)) spec.guide = Follow(OneIn(2) ? "abc.-dddddd" : ".a-", !OneIn(4));
    if (OneIn(2)) spec.sampling.top_logprobs = 0;
    if (OneIn(6)) {
      AddModules(spec);
    } else if (pins_ && OneIn(2)) {
      spec.pins = {
          {.tokens = 1 + Below(spec.prompt.size()), .life = absl::Seconds(1 + Below(200))}};
    }
    const int room =
        std::min(spec.max_tokens.value_or(0), 40 - static_cast<int>(spec.prompt.size()));
    const bool resumes = room > 0 && OneIn(5);
    for (int choice = 0; resumes && choice < spec.choices; ++choice) {
      spec.earlier_outputs.push_back({FakeExecutor::ExpectedOutput(spec, choice, Below(room + 1))});
    }
    Client& client = rig_.Submit(spec);
    client.pins_about = pins_;
    if (!resumes && OneIn(3)) client.end_token = 'a';
  }

  std::mt19937 random_;
  bool pins_ = OneIn(2);
  bool moves_ = OneIn(2);
  bool pictures_ = OneIn(2);
  Rig rig_;
};

TEST(Scheduler, GivesEveryRequestTheModelsAnswerWhateverElseHappens) {
  int64_t finished = 0;
  int64_t preemptions = 0;
  int64_t cached = 0;
  int64_t pending_rows = 0;
  int64_t from_host = 0;
  int64_t forced = 0;
  int64_t accepted = 0;
  int64_t rejected = 0;
  int64_t with_pictures = 0;
  for (int seed = 0; seed < 1000; ++seed) {
    Scenario scenario(seed);
    const Rig& rig = scenario.Play();
    for (const Client& client : rig.clients) {
      EXPECT_EQ(client.end.has_value(), client.refusal.ok());
      if (client.end == absl::OkStatus()) ++finished;
      if (client.end == absl::OkStatus() && !client.spec.media.empty()) ++with_pictures;
      if (client.end && absl::IsDataLoss(*client.end)) {
        EXPECT_NE(FakeVision::Spell(client.spec).find(FakeVision::kCorrupt), std::string::npos);
      }
      EXPECT_FALSE(client.end &&
                   (absl::IsInternal(*client.end) || absl::IsInvalidArgument(*client.end)));
    }
    const SchedulerStats stats = rig.scheduler.Stats();
    EXPECT_EQ(stats.waiting_requests, 0);
    ASSERT_FALSE(HasFailure()) << "with seed " << seed;
    preemptions += stats.preemptions;
    cached += stats.cached_prompt_tokens;
    from_host += stats.cached_by_source[static_cast<int>(KvSource::kHost)];
    forced += stats.forced_tokens;
    accepted += stats.accepted_tokens;
    rejected += stats.drafted_tokens - stats.accepted_tokens;
    pending_rows += rig.executor.pending_rows();
  }
  // The scenarios must reach the hard cases.
  EXPECT_GT(finished, 4000);
  EXPECT_GT(preemptions, 1000);
  EXPECT_GT(cached, 10'000);
  EXPECT_GT(pending_rows, 10'000);
  EXPECT_GT(from_host, 2000);
  EXPECT_GT(forced, 10'000);
  EXPECT_GT(accepted, 10'000);
  EXPECT_GT(rejected, 2000);
  EXPECT_GT(with_pictures, 1000);
}

}  // namespace
}  // namespace pando
