#include "worker/scheduler/test_rig.h"

#include <algorithm>
#include <utility>

#include "absl/log/check.h"
#include "gtest/gtest.h"

namespace pando {
namespace {

class PatternGuide : public Guide {
 public:
  PatternGuide(std::string pattern, bool forces) : pattern_(std::move(pattern)), forces_(forces) {}

  std::unique_ptr<Guide> Clone() const override { return std::make_unique<PatternGuide>(*this); }
  std::optional<Forced> Next() override {
    if (!forces_ || Wanted() < 'a') return std::nullopt;
    return Forced{.token = Wanted()};
  }
  absl::Status FillMask(std::span<uint32_t> mask) override {
    std::ranges::fill(mask, 0);
    for (int32_t token = 'a'; token <= 'z'; ++token) {
      if (Allows(token)) mask[token / 32] |= 1U << token % 32;
    }
    return Wanted() == '!' ? absl::InvalidArgumentError("too hard") : absl::OkStatus();
  }
  absl::Status Accept(int32_t token) override {
    if (!Allows(token)) return absl::InvalidArgumentError("the token is not allowed");
    ++accepted_;
    return absl::OkStatus();
  }

 private:
  char Wanted() const { return pattern_[accepted_ % pattern_.size()]; }
  bool Allows(int32_t token) const {
    return Wanted() == '.' || Wanted() == token || (Wanted() == '-' && token <= 'b');
  }

  std::string pattern_;
  bool forces_;
  size_t accepted_ = 0;
};

SchedulerOptions WithTower(SchedulerOptions options, TowerSteps& tower) {
  options.tower = &tower;
  return options;
}

}  // namespace

std::shared_ptr<const Guide> Follow(std::string pattern, bool forces) {
  return std::make_shared<PatternGuide>(std::move(pattern), forces);
}

RequestSpec Ask(std::string_view prompt, std::optional<int> max_tokens) {
  return {.prompt = {prompt.begin(), prompt.end()}, .max_tokens = max_tokens};
}

void Client::OnStart(const CacheOutcome& outcome) {
  EXPECT_FALSE(cached || end);
  cached = outcome.cached_tokens;
  cache = outcome;
}

void Client::OnPromptToken(const SampleResult& sample) {
  EXPECT_TRUE(cached && !end);
  const int index =
      std::max(1, spec.score_prompt_from.value_or(0)) + static_cast<int>(scores.size());
  const int32_t key = spec.prompt.at(KeysOfTokens(index + 1, spec.media) - 1);
  EXPECT_EQ(sample.token, key < 0 ? FakeVision::kPlaceholder : key);
  scores.push_back(sample.logprob);
}

bool Client::OnToken(int choice, const SampleResult& sample) {
  EXPECT_TRUE(cached && !end && choice_ends[choice] == 0);
  outputs[choice].push_back(sample.token);
  if (spec.sampling.top_logprobs >= 0) {
    RequestSpec scored = {.prompt = spec.prompt, .media = spec.media, .modules = spec.modules};
    scored.prompt.insert(scored.prompt.end(), outputs[choice].begin(), outputs[choice].end());
    scored.score_prompt_from = scored.prompt_tokens() - 1;
    EXPECT_EQ(sample.logprob, FakeExecutor::ExpectedScores(scored).front());
  }
  return sample.token != end_token;
}

void Client::OnChoiceEnd(int choice) {
  EXPECT_FALSE(end);
  ++choice_ends[choice];
}

void Client::OnEnd(const absl::Status& status) {
  EXPECT_FALSE(end);
  end = status;
}

void Client::ExpectRight() const {
  const bool whole = end == absl::OkStatus();
  std::vector<float> expected_scores = FakeExecutor::ExpectedScores(spec);
  if (!whole || !cached) expected_scores.resize(scores.size());
  EXPECT_EQ(scores, expected_scores);
  for (int choice = 0; choice < spec.choices; ++choice) {
    // Pins can leave less room than there was.
    const bool all_that_fit = !spec.max_tokens && pins_about;
    const int room = all_that_fit ? static_cast<int>(outputs[choice].size())
                                  : max_length - static_cast<int>(spec.prompt.size());
    std::vector<int32_t> expected = FakeExecutor::ExpectedOutput(
        spec, choice, whole ? room : static_cast<int>(outputs[choice].size()));
    const auto last = std::ranges::find(expected, end_token);
    if (last != expected.end()) expected.erase(last + 1, expected.end());
    EXPECT_EQ(outputs[choice], expected) << "request " << id << ", choice " << choice;
    EXPECT_TRUE(choice_ends[choice] == 1 || (choice_ends[choice] == 0 && !whole));
  }
}

Rig::Rig(const SchedulerOptions& options)
    : executor(options.limits), scheduler(WithTower(options, vision)), limits_(options.limits) {}

RequestSpec Rig::AskAbout(std::string_view prompt, std::optional<int> max_tokens) {
  RequestSpec spec = Ask(prompt, max_tokens);
  vision.Attach(spec);
  return spec;
}

Client& Rig::Submit(const RequestSpec& spec) {
  Client& client = clients.emplace_back();
  client.spec = spec;
  client.max_length = MaxLength(spec, limits_).value_or(0);
  for (const EarlierOutput& earlier : spec.earlier_outputs)
    client.outputs.push_back(earlier.tokens);
  client.outputs.resize(spec.choices);
  client.choice_ends.resize(spec.choices);
  const absl::StatusOr<RequestId> id = scheduler.Submit(spec, client);
  client.refusal = id.status();
  client.id = id.value_or(0);
  CHECK_OK(scheduler.CheckInvariants());
  return client;
}

bool Rig::Launch() {
  const StepPlan* plan = scheduler.Plan(now);
  CHECK_OK(scheduler.CheckInvariants());
  if (plan == nullptr) return false;
  CHECK_OK(executor.Launch(*plan));
  times_in_flight_.push_back(step_time ? step_time(*plan) : absl::ZeroDuration());
  if (plan->sample.masks_follow) {
    while (scheduler.plans_in_flight() > 1) Finish();
    CHECK_OK(executor.SendMasks(scheduler.FillMasks()));
  }
  return true;
}

const std::optional<int>& Rig::Export(std::string_view tokens, int from) {
  scheduler.Export(Move(tokens, from, true));
  return move_ends_.back();
}

const std::optional<int>& Rig::Import(std::string_view tokens, int from) {
  scheduler.Import(Move(tokens, from, false));
  return move_ends_.back();
}

KvMove Rig::Move(std::string_view tokens, int from, bool exports) {
  KvMove move = {.tokens = {tokens.begin(), tokens.end()}, .from = from};
  move.copy = [this, exports, next = from, kv = FakeExecutor::ExpectedKv(move.tokens)](
                  int first, std::span<const int32_t> host_slots) mutable {
    EXPECT_TRUE(exports ? first == next : first >= next);
    next = first;
    for (const int32_t slot : host_slots) {
      if (!exports) executor.host_kv.at(slot) = kv.at(next);
      EXPECT_EQ(executor.host_kv.at(slot), kv.at(next++));
    }
  };
  move.done = [&result = move_ends_.emplace_back()](int end) {
    EXPECT_FALSE(std::exchange(result, end));
  };
  return move;
}

bool Rig::Finish() {
  if (scheduler.plans_in_flight() == 0) return false;
  now += times_in_flight_.front();
  times_in_flight_.pop_front();
  scheduler.Finish(*executor.Finish(), now);
  CHECK_OK(scheduler.CheckInvariants());
  scheduler.TakeEvents();
  return true;
}

bool Rig::Step() {
  while (Launch()) {
  }
  const bool decoded = vision.Decode();
  return Finish() || decoded;
}

void Rig::Run() {
  for (int steps = 0; Step(); ++steps) CHECK_LT(steps, 100'000) << "no end in sight";
  for (const Client& client : clients) client.ExpectRight();
  const SchedulerStats stats = scheduler.Stats();
  EXPECT_LE(stats.locked_slots, stats.pinned_tokens);
  for (const std::optional<int>& end : move_ends_) EXPECT_TRUE(end);
  EXPECT_TRUE(vision.idle());
  EXPECT_EQ(stats.running_requests, 0);
  EXPECT_EQ(stats.pending_prompt_tokens, 0);
}

}  // namespace pando
