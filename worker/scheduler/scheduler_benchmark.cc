// Prints what the tree and the scheduler cost a step and a token, with no model:
//   tools/bazelw run //worker/scheduler:scheduler_benchmark

#include <cstdio>
#include <ctime>
#include <random>
#include <utility>

#include "absl/log/check.h"
#include "worker/scheduler/scheduler.h"

namespace pando {
namespace {

constexpr int kSteps = 3000;

struct Workload {
  const char* name;
  int seats = 64;
  int max_rows = 512;
  int requests = 164;        // Running or waiting.
  int shared_tokens = 1000;  // Each prompt begins with one of 20 prefixes this long.
  int own_tokens = 100;
  int output_tokens = 100;  // On average.
  int kv_slots = 400'000;
};

// Of this thread, so that other programs do not count.
absl::Duration ProcessorTime() {
  timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return absl::DurationFromTimespec(time);
}

// Keeps a scheduler's queue full, and draws random tokens for it.
class Load : RequestListener {
 public:
  explicit Load(const Workload& workload)
      : workload_(workload),
        scheduler_({.limits = {.kv_slots = workload.kv_slots,
                               .max_rows = workload.max_rows,
                               .max_samples = workload.seats,
                               .max_context = 32'768},
                    .max_queue = workload.requests,
                    .eviction = Eviction::kReuse,
                    .speculation = true,
                    .max_token_gap = absl::Milliseconds(250)}) {}

  void Measure() {
    FillTree();
    for (int step = 0; step < kSteps / 3; ++step) Step();
    spent_ = absl::ZeroDuration();
    rows_ = 0;
    for (int step = 0; step < kSteps; ++step) Step();
    std::printf("%-46s %7.1f us a step %7.2f us a computed token\n", workload_.name,
                absl::ToDoubleMicroseconds(spent_) / kSteps,
                absl::ToDoubleMicroseconds(spent_) / static_cast<double>(rows_));
  }

 private:
  void OnStart(const CacheOutcome& cache) override {}
  void OnPromptToken(const SampleResult& sample) override {}
  bool OnToken(int choice, const SampleResult& sample) override { return true; }
  void OnChoiceEnd(int choice) override {}
  void OnEnd(const absl::Status& status) override { --open_; }

  int32_t RandomToken() { return static_cast<int32_t>(random_() % 32'000); }

  RequestSpec MakeRequest(int own_tokens) {
    RequestSpec spec;
    spec.prompt.assign(workload_.shared_tokens, static_cast<int32_t>(random_() % 20));
    for (int i = 0; i < own_tokens; ++i) spec.prompt.push_back(RandomToken());
    spec.max_tokens = workload_.output_tokens / 2 + random_() % workload_.output_tokens;
    return spec;
  }

  // With what finished requests would have left.
  void FillTree() {
    while (scheduler_.Stats().evicted_tokens == 0) {
      RequestSpec spec = MakeRequest(workload_.own_tokens + workload_.output_tokens);
      spec.max_tokens = 0;
      ++open_;
      CHECK_OK(scheduler_.Submit(std::move(spec), *this));
      while (open_ > 0) RunPlan();
    }
  }

  void Step() {
    for (; open_ < workload_.requests; ++open_) {
      RequestSpec spec = MakeRequest(workload_.own_tokens);
      spent_ -= ProcessorTime();
      CHECK_OK(scheduler_.Submit(std::move(spec), *this));
      spent_ += ProcessorTime();
    }
    spent_ -= ProcessorTime();
    RunPlan();
    spent_ += ProcessorTime();
  }

  void RunPlan() {
    const StepPlan& plan = *scheduler_.Plan(now_);
    rows_ += plan.forward.rows();
    result_.samples.resize(plan.sample.samples.size());
    for (SampleResult& sample : result_.samples) sample.token = RandomToken();
    now_ += absl::Microseconds(5000 + 30 * plan.forward.rows());
    scheduler_.Finish(result_, now_);
    scheduler_.TakeEvents();
  }

  Workload workload_;
  Scheduler scheduler_;
  std::minstd_rand random_{static_cast<uint32_t>(workload_.seats)};
  StepResult result_;
  absl::Time now_;
  absl::Duration spent_;
  int64_t rows_ = 0;
  int open_ = 0;
};

}  // namespace
}  // namespace pando

int main() {
  using pando::Workload;
  for (const Workload& workload : {
           Workload{.name = "64 sequences, 1,100-token prompts, 100 waiting"},
           Workload{.name = "  prompts x 10", .shared_tokens = 10'000, .own_tokens = 1000},
           Workload{.name = "  their shared part x 10", .shared_tokens = 10'000},
           Workload{.name = "  queue x 10", .requests = 1064},
           Workload{.name = "  tree x 10", .kv_slots = 4'000'000},
           Workload{.name = "  all three x 10",
                    .requests = 1064,
                    .shared_tokens = 10'000,
                    .own_tokens = 1000,
                    .kv_slots = 4'000'000},
           Workload{.name = "1 sequence, looking for drafts", .requests = 1},
           Workload{.name = "32 sequences, looking for drafts", .requests = 32},
           Workload{.name = "  prompts x 10",
                    .requests = 32,
                    .shared_tokens = 10'000,
                    .own_tokens = 1000},
           Workload{.name = "512 sequences", .seats = 512, .max_rows = 4096, .requests = 512},
       }) {
    pando::Load(workload).Measure();
  }
}
