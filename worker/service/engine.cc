#include "worker/service/engine.h"

#include <pthread.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/format.h"
#include "base/status_macros.h"

namespace pando {
namespace {

constexpr absl::Duration kHeartbeat = absl::Milliseconds(250);
// How often an idle engine looks at its ranks and at paused requests' deadlines.
constexpr absl::Duration kIdlePeriod = absl::Milliseconds(100);
// While steps only decode, a stream's tokens are gathered for this long, or up to so many. Each
// message takes processor time from the model, in three processes.
constexpr absl::Duration kMessagePeriod = absl::Milliseconds(25);
constexpr int kTokensPerMessage = 8;
// For a watcher that is further behind, a snapshot takes their place.
constexpr size_t kMaxUntakenEvents = 1 << 16;

absl::Status ShuttingDown() { return absl::UnavailableError("the worker is shutting down"); }

}  // namespace

// A generation with its reader.
class Engine::Stream : public Generation {
 public:
  Stream(Engine& engine, const std::shared_ptr<Reader>& reader, RequestSpec& spec, TextSpec text)
      : Generation(spec, std::move(text), engine.context_, SteadyNow()),
        reader(reader),
        engine_(engine) {}

  void OnEnd(const absl::Status& status) override {
    engine_.load_changed_ = true;
    due = absl::InfinitePast();
    Generation::OnEnd(status);
  }

  std::weak_ptr<Reader> reader;
  RequestId id = 0;
  absl::Time due = absl::InfinitePast();  // When its next message is.
  bool changed = false;
  bool woken = false;
  bool paused = false;

 private:
  void OnOutput() override {
    if (!std::exchange(changed, true)) engine_.changed_.push_back(this);
  }

  Engine& engine_;
};

Engine::Engine(Executor& executor, EngineOptions options)
    : executor_(executor),
      options_(std::move(options)),
      context_{.observers = options_.observers},
      scheduler_(options_.scheduler),
      vitals_({.stall_limit = options_.stall_limit,
               .stuck_limit = options_.stall_limit + options_.hang_limit,
               .progress = options_.progress,
               .on_stuck = [this](const absl::Status& cause) { GiveUp(cause); }}),
      courier_(kHeartbeat,
               [this] {
                 const absl::MutexLock lock(mutex_);
                 Publish(/*load_changed=*/true);
               }),
      thread_([this] { Run(); }) {}

Engine::~Engine() {
  Drain(absl::ZeroDuration());
  thread_.join();
}

absl::Status Engine::Submit(const std::shared_ptr<Reader>& reader, RequestSpec spec,
                            TextSpec text) {
  auto stream = std::make_unique<Stream>(*this, reader, spec, std::move(text));
  const absl::MutexLock lock(mutex_);
  RETURN_IF_ERROR(Readiness());
  if (std::ssize(streams_) - kMaxOtherRequests >= options_.scheduler.max_queue) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the worker has ", WithCommas(std::ssize(streams_)), " open requests, which is its limit"));
  }
  ASSIGN_OR_RETURN(stream->id, scheduler_.Submit(std::move(spec), *stream));
  streams_[reader.get()] = std::move(stream);
  has_work_ = true;
  Publish(/*load_changed=*/true);
  return absl::OkStatus();
}

Output Engine::TakeOutput(const Reader& reader) {
  const absl::MutexLock lock(mutex_);
  const auto found = streams_.find(&reader);
  if (found == streams_.end()) return {};
  Stream& stream = *found->second;
  stream.woken = false;
  if (std::exchange(stream.paused, false)) {
    scheduler_.Resume(stream.id);
    has_work_ = true;
  }
  return stream.Take();
}

void Engine::Watch(const std::shared_ptr<Reader>& reader) {
  const absl::MutexLock lock(mutex_);
  const bool refused = std::ssize(watchers_) >= kMaxWatchers;
  watchers_[reader.get()] = {.reader = reader, .refused = refused};
  Publish(/*load_changed=*/true);
}

absl::StatusOr<std::optional<CacheNews>> Engine::TakeNews(const Reader& reader) {
  const absl::MutexLock lock(mutex_);
  RETURN_IF_ERROR(vitals_.Failure());
  if (stopping_) return ShuttingDown();
  const auto found = watchers_.find(&reader);
  if (found == watchers_.end() || !std::exchange(found->second.due, false)) return std::nullopt;
  if (found->second.refused) {
    return absl::ResourceExhaustedError(
        absl::StrCat("a group takes at most ", WithCommas(kMaxWatchers), " routers"));
  }
  CacheNews news = std::exchange(found->second.news, {});
  if (news.snapshot && options_.scheduler.prefix_cache) {
    news.events = scheduler_.Snapshot();
    for (const uint64_t hash : disk_blocks_) {
      news.events.push_back({.hash = hash, .stored = true, .tier = CacheTier::kDisk});
    }
  }
  news.stats = {.scheduler = scheduler_.Stats(), .steps = meter_.stats()};
  news.draining = !Readiness().ok();
  return news;
}

void Engine::Close(const Reader& reader) {
  const absl::MutexLock lock(mutex_);
  watchers_.erase(&reader);
  if (const auto found = streams_.find(&reader); found != streams_.end()) {
    scheduler_.Abort(found->second->id, absl::CancelledError("the client has gone"));
    Publish(/*load_changed=*/false);
    std::erase(changed_, found->second.get());
    streams_.erase(found);
  }
}

void Engine::Export(KvMove move) {
  const absl::MutexLock lock(mutex_);
  scheduler_.Export(std::move(move));
  has_work_ = true;
}

void Engine::Import(KvMove move) {
  const absl::MutexLock lock(mutex_);
  scheduler_.Import(std::move(move));
  has_work_ = true;
}

FoundPrefix Engine::Find(std::string_view cache_namespace, TokenSpan tokens) const {
  const absl::MutexLock lock(mutex_);
  return scheduler_.Find(cache_namespace, tokens);
}

std::vector<KvPath> Engine::Paths(int64_t max_tokens) {
  const absl::MutexLock lock(mutex_);
  return scheduler_.Paths(max_tokens);
}

bool Engine::Pin(const KvPath& path) {
  const absl::MutexLock lock(mutex_);
  has_work_ = true;
  return scheduler_.Pin(path);
}

int Engine::Flush() {
  const absl::MutexLock lock(mutex_);
  const int dropped = scheduler_.Flush();
  Publish(/*load_changed=*/true);
  return dropped;
}

void Engine::Replan() {
  const absl::MutexLock lock(mutex_);
  has_work_ = true;
}

void Engine::PublishDiskEvents(std::span<const BlockEvent> events) {
  const absl::MutexLock lock(mutex_);
  for (const BlockEvent& event : events) {
    if (event.stored ? disk_blocks_.insert(event.hash).second
                     : disk_blocks_.erase(event.hash) > 0) {
      disk_events_.push_back(
          {.hash = event.hash, .stored = event.stored, .tier = CacheTier::kDisk});
    }
  }
  Publish(/*load_changed=*/false);
}

std::vector<OutlineNode> Engine::Outline(int max_nodes) {
  const absl::MutexLock lock(mutex_);
  return scheduler_.tree().Outline(max_nodes);
}

EngineStats Engine::Stats() const {
  const absl::MutexLock lock(mutex_);
  return {.scheduler = scheduler_.Stats(), .steps = meter_.stats()};
}

absl::Status Engine::Health() const { return vitals_.Health(); }

absl::Status Engine::Readiness() const {
  RETURN_IF_ERROR(Health());
  return draining_ ? ShuttingDown() : absl::OkStatus();
}

int Engine::BeginDrain() {
  draining_ = true;
  const absl::MutexLock lock(mutex_);
  Publish(/*load_changed=*/true);
  return static_cast<int>(watchers_.size());
}

void Engine::AwaitRequests(absl::Duration timeout) {
  const absl::MutexLock lock(mutex_);
  const auto closed = [this] { return streams_.empty() || stopping_; };
  mutex_.AwaitWithTimeout(absl::Condition(&closed), timeout);
}

int Engine::Drain(absl::Duration grace) {
  BeginDrain();
  AwaitRequests(grace);
  const absl::MutexLock lock(mutex_);
  EndAll();
  return static_cast<int>(streams_.size());
}

bool Engine::AwaitStopped() {
  const absl::MutexLock lock(mutex_);
  while (!stopped_ && Health().ok()) {
    mutex_.AwaitWithTimeout(absl::Condition(&stopped_), kIdlePeriod);
  }
  return stopped_;
}

void Engine::Run() {
  pthread_setname_np(pthread_self(), "pando-steps");
  bool first_failure = false;
  for (bool stop = false; !stop;) {
    vitals_.Work();
    const absl::Status status = Step();
    const absl::MutexLock lock(mutex_);
    if (!status.ok()) {
      first_failure = vitals_.Fail(status);
      EndAll();
    }
    stop = stopped_ = !status.ok() || (stopping_ && scheduler_.plans_in_flight() == 0);
  }
  vitals_.Rest();
  if (first_failure) options_.on_failure();
  vitals_.Stop();
}

void Engine::GiveUp(const absl::Status& cause) {
  if (!vitals_.Fail(cause)) return;
  options_.on_failure();  // Before the lock, which what is stuck may hold.
  const absl::MutexLock lock(mutex_);
  EndAll();
}

absl::Status Engine::Step() {
  const StepPlan* plan = nullptr;
  int in_flight = 0;
  {
    const absl::MutexLock lock(mutex_);
    context_.now = SteadyNow();
    if (scheduler_.plans_in_flight() == 0) step_start_ = context_.now;
    plan = scheduler_.Plan(context_.now);
    if (plan != nullptr) runs_tower_.push_back(!plan->encode.empty());
    in_flight = scheduler_.plans_in_flight();
    decoding_ = plan != nullptr && plan->encode.empty() && plan->imports.empty() &&
                plan->forward.rows() <= std::ssize(plan->sample.samples);
    if (in_flight > 0) meter_.AddScheduling(SteadyNow() - context_.now);
    Publish(/*load_changed=*/false);
    if (in_flight == 0) {
      has_work_ = false;
      vitals_.Rest();
      const auto wanted = [this] { return has_work_ || stopping_; };
      if (mutex_.AwaitWithTimeout(absl::Condition(&wanted), kIdlePeriod)) return absl::OkStatus();
    }
  }
  if (in_flight == 0) return executor_.CheckRanks();
  if (plan != nullptr) {
    RETURN_IF_ERROR(executor_.Launch(*plan));
    if (plan->sample.masks_follow) {
      // The masks depend on what earlier plans draw, and are filled while this one's model runs.
      for (; in_flight > 1; --in_flight) RETURN_IF_ERROR(FinishOldestPlan());
      RETURN_IF_ERROR(SendMasks());
    }
    if (in_flight < options_.scheduler.limits.plans_in_flight) return absl::OkStatus();
  }
  return FinishOldestPlan();
}

absl::Status Engine::SendMasks() {
  std::span<const uint32_t> masks;
  {
    const absl::MutexLock lock(mutex_);
    const absl::Time start = SteadyNow();
    masks = scheduler_.FillMasks();
    meter_.AddScheduling(SteadyNow() - start);
    Publish(/*load_changed=*/false);
  }
  return executor_.SendMasks(masks);
}

absl::Status Engine::FinishOldestPlan() {
  ASSIGN_OR_RETURN(const StepResult result, executor_.Finish());
  vitals_.Work();

  const absl::MutexLock lock(mutex_);
  context_.now = SteadyNow();
  const int prefill_rows = scheduler_.Finish(result, context_.now);
  const absl::Time end = SteadyNow();
  meter_.AddScheduling(end - context_.now);
  const absl::Duration duration = end - std::exchange(step_start_, end);
  if (runs_tower_.front()) meter_.AddEncoding(duration);
  runs_tower_.pop_front();
  if (prefill_rows > 0 || !result.samples.empty()) {  // Copies alone say nothing of the speed.
    meter_.AddStep(duration, prefill_rows, scheduler_.totals().cached_prompt_tokens);
  }
  Publish(/*load_changed=*/prefill_rows > 0);
  return absl::OkStatus();
}

void Engine::EndAll() {
  stopping_ = true;
  absl::Status status = vitals_.Failure();
  status.Update(ShuttingDown());
  for (const auto& [reader, stream] : streams_) scheduler_.Abort(stream->id, status);
  scheduler_.StopMoves();
  Publish(/*load_changed=*/true);
}

void Engine::Publish(bool load_changed) {
  for (Stream* stream : changed_) {
    if (stream->untaken_tokens() >= kMaxUntakenTokens && !std::exchange(stream->paused, true)) {
      scheduler_.Pause(stream->id);
    }
  }

  // Watchers come first, so that a router knows what a request left in the cache when it ends.
  std::vector<BlockEvent> events = scheduler_.TakeEvents();
  events.insert(events.end(), disk_events_.begin(), disk_events_.end());
  disk_events_.clear();
  if (!options_.scheduler.prefix_cache) events.clear();
  if (std::exchange(load_changed_, false) || load_changed || !events.empty()) {
    for (auto& [reader, watcher] : watchers_) {
      CacheNews& news = watcher.news;
      if (news.events.size() > kMaxUntakenEvents) news = {.snapshot = true};
      if (!news.snapshot) news.events.insert(news.events.end(), events.begin(), events.end());
      if (!std::exchange(watcher.due, true)) to_wake_.push_back(watcher.reader);
    }
  }
  const absl::Time now = SteadyNow();
  std::erase_if(changed_, [&](Stream* stream) {
    if (decoding_ && now < stream->due && stream->untaken_tokens() < kTokensPerMessage) {
      return false;
    }
    stream->due = now + kMessagePeriod;
    stream->changed = false;
    if (!std::exchange(stream->woken, true)) to_wake_.push_back(stream->reader);
    return true;
  });
  courier_.Wake(to_wake_);
}

}  // namespace pando
