#include "tools/sim/group.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>
#include <utility>

#include "tools/sim/model.h"
#include "worker/service/step_meter.h"

namespace pando::sim {
namespace {

// A worker's defaults on GPUs.
constexpr int kStepTokens = 8192;
constexpr int kStepSequences = 512;
constexpr int64_t kStagingBytes = 512 << 20;

// After which a frozen rank ends its group. A worker is more patient.
constexpr double kHangSeconds = 10;
constexpr size_t kTokensPerMessage = 4;
constexpr double kWeightOfNewPull = 0.25;

SchedulerOptions OptionsFor(const Setup& setup) {
  return {
      .limits = {.kv_slots = setup.kv_tokens,
                 .host_slots = setup.host_cache_tokens,
                 .staging_slots = static_cast<int>(kStagingBytes / setup.device.kv_bytes_per_token),
                 .max_rows = kStepTokens,
                 .max_samples = kStepSequences,
                 .max_context = setup.kv_tokens},
      .model_fingerprint = kFingerprint,
      .eviction = setup.eviction,
      .plans_are_run = setup.faults > 0};
}

std::vector<router::CacheUpdate::Event> InRuns(const std::vector<BlockEvent>& events) {
  std::vector<router::CacheUpdate::Event> runs;
  for (const BlockEvent& event : events) {
    const auto tier = static_cast<router::Tier>(event.tier);
    if (runs.empty() || runs.back().stored != event.stored || runs.back().tier != tier) {
      runs.push_back({.stored = event.stored, .tier = tier});
    }
    runs.back().blocks.push_back(event.hash);
  }
  return runs;
}

}  // namespace

struct Group::Call final : RequestListener {
  explicit Call(Order order) : order(std::move(order)) {}

  void OnStart(const CacheOutcome& cache) override { cached_tokens = cache.cached_tokens; }
  void OnPromptToken(const SampleResult&) override {}
  bool OnToken(int, const SampleResult& sample) override {
    unsent.push_back(sample.token);
    if (!began || unsent.size() == kTokensPerMessage) SendOutput();
    return true;
  }
  void OnChoiceEnd(int) override {
    if (!began || !unsent.empty()) SendOutput();
  }
  void OnEnd(const absl::Status& status) override {
    ended = true;
    order.on_end(status);
  }
  void SendOutput() {
    began = true;
    order.on_output(cached_tokens, std::exchange(unsent, {}));
  }

  Order order;
  RequestId id = 0;  // None while it pulls.
  std::vector<int32_t> unsent;
  int cached_tokens = 0;
  bool began = false;
  bool cancelled = false;
  bool ended = false;
};

// From a start to a death.
struct Group::Life {
  explicit Life(const SchedulerOptions& options) : scheduler(options) {
    if (options.plans_are_run) model.emplace(options.limits);
  }

  std::map<CallId, Call> calls;
  Scheduler scheduler;
  std::optional<Model> model;
  StepMeter meter;
  bool stepping = false;
  double step_seconds = 0;
  bool step_has_rows = false;
  StepResult result;

  uint64_t sequence = 0;
  double reported_at = 0;
  std::pair<int, int64_t> reported_load;
  double pull_tokens_per_second = 0;
  double link_busy_until = 0;  // It pulls one prefix at a time.

  double stalled_until = 0;
  double pulls_fail_until = 0;
};

Group::Group(const Setup& setup, Timeline& timeline, FleetCounts& counts, uint64_t epoch,
             Listener listener)
    : setup_(setup),
      timeline_(timeline),
      counts_(counts),
      listener_(std::move(listener)),
      process_(timeline) {
  Start(epoch | 1);
}

Group::~Group() = default;

void Group::Start(uint64_t epoch) {
  life_ = std::make_unique<Life>(OptionsFor(setup_));
  process_.Start(epoch);
}

void Group::Kill(double seconds) {
  if (setup_.faults > 0 && !scheduler().CheckInvariants().ok()) ++counts_.broken_invariants;
  timeline_.After(seconds, [this, next = process_.epoch() + 2] { Start(next); });
  process_.Kill();  // First, so that what it was pulling or stepping comes to nothing.
  life_->scheduler.StopMoves();
  life_.reset();
  listener_(nullptr);
}

void Group::Fail(double seconds) {
  for (auto& [id, call] : life_->calls) {
    if (!call.ended) call.OnEnd(absl::UnavailableError("the group has failed"));
  }
  Kill(seconds);
}

void Group::FreezeRank(double seconds) {
  life_->stalled_until = std::max(life_->stalled_until, timeline_.seconds() + seconds);
  if (seconds < kHangSeconds) return;
  process_.After(kHangSeconds, [=, this] { Fail(seconds - kHangSeconds); });
}

void Group::FailPulls(double seconds) { life_->pulls_fail_until = timeline_.seconds() + seconds; }

const Scheduler& Group::scheduler() const { return life_->scheduler; }

void Group::Run(CallId id, Order&& order) {
  std::erase_if(life_->calls, [](const auto& entry) { return entry.second.ended; });
  Call& call = life_->calls.try_emplace(id, std::move(order)).first->second;
  if (call.order.pull_from != nullptr && call.order.pull_from->process_.runs()) return Pull(call);
  Submit(call);
}

void Group::Cancel(CallId id) {
  const auto call = life_->calls.find(id);
  if (call == life_->calls.end()) return;
  call->second.cancelled = true;
  Steer(call->second);
}

void Group::SetPaused(CallId id, bool paused) {
  const auto call = life_->calls.find(id);
  if (call == life_->calls.end()) return;
  call->second.order.paused = paused;
  Steer(call->second);
}

void Group::Steer(Call& call) {
  if (call.cancelled) {
    life_->scheduler.Abort(call.id, absl::CancelledError());
  } else if (call.order.paused) {
    life_->scheduler.Pause(call.id);
  } else {
    life_->scheduler.Resume(call.id);
  }
  Publish();
  Wake();
}

// The source exports, the network carries, and this group imports. The first two overlap.
void Group::Pull(Call& call) {
  const TokenSpan wanted = TokenSpan(call.order.prompt->tokens).first(call.order.pull_tokens);
  const FoundPrefix found = life_->scheduler.Find("", wanted);
  const int from = std::max(found.device, found.host);
  if (from == std::ssize(wanted)) return Submit(call);
  Group& source = *call.order.pull_from;
  const double start = timeline_.seconds();
  const uint64_t epoch = process_.epoch();
  const auto carried = std::make_shared<std::vector<uint64_t>>();
  const auto read = [&model = source.life_->model, carried](int, std::span<const int32_t> slots) {
    if (!model) return;
    for (const int32_t slot : slots) carried->push_back(model->host_kv[slot]);
  };
  const auto write = [&model = life_->model, carried, from](int first,
                                                            std::span<const int32_t> slots) {
    if (!model) return;
    for (const int32_t slot : slots) model->host_kv[slot] = carried->at(first++ - from);
  };

  const auto imported = [=, this, &call](int end) {
    process_.After(0, [=, this, &call] {
      if (end > from) NotePull(end - from, timeline_.seconds() - start);
      Submit(call);
    });
  };
  const auto exported = [=, this](int end) {
    if (process_.epoch() != epoch) return;
    if (timeline_.seconds() < life_->pulls_fail_until) end = std::midpoint(from, end);
    const double bytes = static_cast<double>((end - from) * setup_.device.kv_bytes_per_token);
    double& arrival = life_->link_busy_until;
    arrival = std::max(std::max(arrival, start) + bytes / setup_.pull_bytes_per_second,
                       timeline_.seconds());
    process_.After(arrival - timeline_.seconds() + 2 * kLatencySeconds, [=, this] {
      life_->scheduler.Import({"", {wanted.begin(), wanted.begin() + end}, from, write, imported});
      Wake();
    });
  };
  source.life_->scheduler.Export({"", {wanted.begin(), wanted.end()}, from, read, exported});
  source.Wake();
}

void Group::NotePull(int tokens, double seconds) {
  counts_.pulled_tokens += tokens;
  double& rate = life_->pull_tokens_per_second;
  rate = std::lerp(rate, tokens / seconds, rate == 0 ? 1 : kWeightOfNewPull);
}

void Group::Submit(Call& call) {
  RequestSpec spec{.prompt = call.order.prompt->tokens, .max_tokens = call.order.output_tokens};
  spec.recurrence = call.order.recurrence;
  spec.interrupted = call.order.interrupted;
  spec.seed = call.order.seed;
  spec.earlier_outputs.push_back({.tokens = std::move(call.order.earlier_output)});
  const absl::StatusOr<RequestId> id = life_->scheduler.Submit(std::move(spec), call);
  if (!id.ok()) return call.OnEnd(id.status());
  call.id = *id;
  Steer(call);
}

void Group::Wake() {
  if (!std::exchange(life_->stepping, true)) process_.After(0, [this] { StartStep(); });
}

void Group::StartStep() {
  Life& life = *life_;
  const int64_t preemptions = life.scheduler.totals().preemptions;
  const StepPlan* plan = life.scheduler.Plan(timeline_.now());
  counts_.preemptions += life.scheduler.totals().preemptions - preemptions;
  Publish();
  life.stepping = plan != nullptr;
  if (plan == nullptr) return;
  life.result.samples.resize(plan->sample.samples.size());
  if (life.model) life.model->Run(*plan, life.result);
  life.step_seconds = setup_.device.StepSeconds(*plan);
  life.step_has_rows = plan->forward.rows() > 0;
  process_.After(life.step_seconds, [this] { FinishStep(); });
}

void Group::FinishStep() {
  Life& life = *life_;
  if (timeline_.seconds() < life.stalled_until) {
    return process_.At(life.stalled_until, [this] { FinishStep(); });
  }
  const int prefill_rows = life.scheduler.Finish(life.result, timeline_.now());
  if (life.step_has_rows) {
    life.meter.AddStep(absl::Seconds(life.step_seconds), prefill_rows,
                       life.scheduler.totals().cached_prompt_tokens);
  }
  StartStep();
}

void Group::Heartbeat() {
  if (!process_.runs() || timeline_.seconds() - life_->reported_at < 1) return;
  // An idle scheduler learns the time only so.
  if (!life_->stepping) StartStep();
  Publish(/*even_if_unchanged=*/true);
}

void Group::Publish(bool even_if_unchanged) {
  Life& life = *life_;
  const std::vector<BlockEvent> events = life.scheduler.TakeEvents();
  const SchedulerStats stats = life.scheduler.Stats();
  const std::pair load(stats.running_requests, stats.pending_prompt_tokens);
  if (std::exchange(life.reported_load, load) == load && events.empty() && !even_if_unchanged) {
    return;
  }
  life.reported_at = timeline_.seconds();
  listener_(std::make_shared<GroupReport>(
      GroupReport{{process_.epoch(), ++life.sequence, false, InRuns(events)}, Load(stats)}));
}

std::shared_ptr<const GroupReport> Group::Snapshot() {
  Publish();
  const Scheduler& scheduler = life_->scheduler;
  return std::make_shared<GroupReport>(
      GroupReport{{process_.epoch(), life_->sequence, true, InRuns(scheduler.Snapshot())},
                  Load(scheduler.Stats())});
}

router::GroupLoad Group::Load(const SchedulerStats& stats) const {
  const StepStats& steps = life_->meter.stats();
  return {.running_requests = stats.running_requests,
          .waiting_requests = stats.waiting_requests,
          .pending_prompt_tokens = stats.pending_prompt_tokens,
          .free_kv_tokens = stats.free_slots,
          .prefill_tokens_per_second = steps.prefill_tokens_per_second,
          .decode_step_seconds = steps.decode_step_seconds,
          .prompt_tokens = stats.prompt_tokens,
          .cached_prompt_tokens = stats.cached_prompt_tokens,
          .pull_tokens_per_second = life_->pull_tokens_per_second,
          .eviction_idle_seconds = absl::ToDoubleSeconds(stats.eviction_idle),
          .queue_room = stats.queue_room,
          .paused_requests = stats.paused_requests};
}

}  // namespace pando::sim
