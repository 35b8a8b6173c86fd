#ifndef PANDO_WORKER_SCHEDULER_TEST_RIG_H_
#define PANDO_WORKER_SCHEDULER_TEST_RIG_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "worker/scheduler/fake_executor.h"
#include "worker/scheduler/fake_vision.h"
#include "worker/scheduler/scheduler.h"

namespace pando {

// A request for `max_tokens` after a prompt of one token for each character.
RequestSpec Ask(std::string_view prompt, std::optional<int> max_tokens);

// Allows the letters that a pattern has, round and round: '.' is any, and '-' is 'a' or 'b'.
std::shared_ptr<const Guide> Follow(std::string pattern, bool forces = true);

// Records all that a request hears, and fails the test if that is out of order.
struct Client : RequestListener {
  void OnStart(const CacheOutcome& outcome) override;
  void OnPromptToken(const SampleResult& sample) override;
  bool OnToken(int choice, const SampleResult& sample) override;
  void OnChoiceEnd(int choice) override;
  void OnEnd(const absl::Status& status) override;

  // Fails the test unless all that it heard is what the model gives, and is whole if it ended well.
  void ExpectRight() const;

  RequestSpec spec;
  int max_length = 0;
  int32_t end_token = -1;
  bool pins_about = false;
  absl::Status refusal;
  RequestId id = 0;
  std::optional<int> cached;
  CacheOutcome cache;
  std::vector<float> scores;
  std::vector<std::vector<int32_t>> outputs;  // Earlier output too.
  std::vector<int> choice_ends;
  std::optional<absl::Status> end;
};

// A scheduler on a fake executor. It checks the invariants after every change.
class Rig {
 public:
  explicit Rig(const SchedulerOptions& options);

  // As Ask, but each digit is a picture.
  RequestSpec AskAbout(std::string_view prompt, std::optional<int> max_tokens);
  Client& Submit(const RequestSpec& spec);
  // Each returns whether there was a plan.
  bool Launch();
  bool Finish();
  // Launches all that it can, lets pictures be decoded, and finishes one plan.
  bool Step();
  // Steps until there is nothing to do, and checks what every client heard.
  void Run();

  // Start moves, and fail the test if wrong KV comes out. Each sets its result when it ends.
  const std::optional<int>& Export(std::string_view tokens, int from);
  const std::optional<int>& Import(std::string_view tokens, int from);

  absl::Time now = absl::UnixEpoch();
  // If set, finishing a plan moves `now` on by so much.
  std::function<absl::Duration(const StepPlan&)> step_time;
  std::list<Client> clients;
  FakeVision vision;
  FakeExecutor executor;
  Scheduler scheduler;

 private:
  KvMove Move(std::string_view tokens, int from, bool exports);

  StepLimits limits_;
  std::deque<absl::Duration> times_in_flight_;
  std::list<std::optional<int>> move_ends_;
};

}  // namespace pando

#endif  // PANDO_WORKER_SCHEDULER_TEST_RIG_H_
