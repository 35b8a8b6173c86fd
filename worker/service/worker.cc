#include "worker/service/worker.h"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <functional>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/exit_deadline.h"
#include "base/format.h"
#include "base/host_limits.h"
#include "base/log.h"
#include "base/signals.h"
#include "base/status_macros.h"
#include "net/address.h"
#include "net/grpc_server.h"
#include "net/http_server.h"
#include "worker/service/engine.h"
#include "worker/service/probe_routes.h"
#include "worker/service/transfer_rpcs.h"
#include "worker/service/worker_metrics.h"
#include "worker/service/worker_rpcs.h"

namespace pando {
namespace {

constexpr absl::Duration kHealthPeriod = absl::Milliseconds(250);
// For the last messages and statuses to reach their clients.
constexpr absl::Duration kFarewell = absl::Seconds(1);
// For a router to find a draining group an heir, and for that to call.
constexpr absl::Duration kHandoverWait = absl::Seconds(2);
// For what a router sent before it heard of the drain. Once the server closes, gRPC would answer
// that with CANCELLED.
constexpr absl::Duration kLastCallsWait = absl::Milliseconds(250);
// For closing down, beside the drain and one wait for something that hangs.
constexpr absl::Duration kTeardown = absl::Seconds(5);
// Threads. With two, one slow clip does not hold up every picture.
constexpr int kFewestDecoders = 2;
constexpr int kMostDecoders = 4;

SchedulerOptions SchedulerOptionsOf(const ServedModel& model, const WorkerOptions& options,
                                    KvStore* store, TowerSteps* tower) {
  return {.limits = model.group.executor->limits(),
          .max_queue = options.max_queue,
          .prefix_cache = !options.no_prefix_cache,
          .model_fingerprint = model.fingerprint,
          .eviction = options.evict_by_reuse ? Eviction::kReuse : Eviction::kLru,
          .pin_share = options.pin_share,
          .tenant_pin_share = options.tenant_pin_share,
          .mask_words = (model.sampleable_tokens + 31) / 32,
          .tower = tower,
          .speculation = !options.no_speculation,
          .max_token_gap = options.token_gap_seconds > 0 ? absl::Seconds(options.token_gap_seconds)
                                                         : absl::InfiniteDuration(),
          .on_computed = [store](std::string_view cache_namespace, TokenSpan tokens) {
            DiskTier* disk = store->disk();
            return disk != nullptr ? disk->Offer({cache_namespace, tokens}) : std::nullopt;
          }};
}

KvPort::Model KvModelOf(const ServedModel& model) {
  const Group& group = model.group;
  return {.origin = {.model = model.name,
                     .fingerprint = group.fingerprint,
                     .kv_type = std::string(NameOf(group.kv_dtype)),
                     .arithmetic = group.arithmetic,
                     .bytes_per_token = group.host_slot_bytes},
          .host_kv = group.host_kv,
          .limits = group.executor->limits(),
          .tokenizer = model.tokenizer.get()};
}

// Null for a text model.
std::unique_ptr<Encoder> MakeEncoder(const ServedModel& model, const WorkerOptions& options,
                                     Engine* engine) {
  if (!model.group.tower) return nullptr;
  return std::make_unique<Encoder>(
      EncoderOptions{.tower = *model.group.tower,
                     .decode = std::bind_front(&Processor::Decode, model.processor),
                     .on_decoded = [engine] { engine->Replan(); },
                     .threads = std::clamp(UsableCpus() / 4, kFewestDecoders, kMostDecoders),
                     .share = !options.no_prefix_cache,
                     .cache_bytes = options.encoder_cache_bytes});
}

// All that exists once the model has loaded.
struct Serving {
  Serving(ServedModel loaded, const WorkerOptions& options)
      : model(std::move(loaded)),
        metrics(model.name, model.group.fallbacks),
        encoder(MakeEncoder(model, options, &engine)),
        engine(*model.group.executor,
               {.scheduler = SchedulerOptionsOf(model, options, &store, encoder.get()),
                .stall_limit = absl::Seconds(options.stall_seconds),
                .hang_limit = absl::Seconds(options.hang_seconds),
                .progress = model.group.progress,
                .observers = metrics.Observers(),
                .on_failure = RequestStop}),
        store(engine, KvModelOf(model),
              {.root = options.disk_cache,
               .limit_bytes = options.disk_cache_bytes,
               .model_fingerprint = model.fingerprint,
               .hang_limit = absl::Seconds(options.hang_seconds)},
              {.tls = options.tls}),
        constraints({.tokenizer = model.tokenizer.get(),
                     .sampleable_tokens = model.sampleable_tokens,
                     .end_tokens = model.end_tokens,
                     .cache_bytes = options.constraint_cache_bytes}) {}
  // The encoder outlives the engine, which its threads call.
  ~Serving() {
    if (encoder != nullptr) encoder->Stop();
  }

  std::vector<prometheus::MetricFamily> CollectMetrics() const {
    return metrics.Collect(engine.Stats(), store.Stats(),
                           encoder != nullptr ? encoder->Stats() : EncoderStats(),
                           constraints.memory_bytes());
  }

  ServedModel model;
  WorkerMetrics metrics;
  std::unique_ptr<Encoder> encoder;
  Engine engine;
  KvStore store;
  Constraints constraints;
};

// `serving` is null while the model loads.
Probes ProbesOf(const std::atomic<const Serving*>& serving) {
  const auto health = [&serving] {
    const Serving* group = serving;
    return group != nullptr ? group->engine.Health() : absl::OkStatus();
  };
  const auto readiness = [&serving] {
    const Serving* group = serving;
    return group != nullptr ? group->engine.Readiness()
                            : absl::UnavailableError("the worker is loading its model");
  };
  const auto metrics = [&serving] {
    const Serving* group = serving;
    return group != nullptr ? group->CollectMetrics() : std::vector<prometheus::MetricFamily>();
  };
  return {health, readiness, metrics};
}

// Keeps gRPC's health service in step with the engine until a stop is requested.
void ReportHealth(const Engine& engine, GrpcServer& server) {
  const std::vector<std::string> services = {"pando.v1.Worker", "pando.v1.Transfer"};
  absl::Status reported = absl::UnavailableError("loading");
  const auto report = [&] {
    const absl::Status health = engine.Health();
    if (health.ok() == reported.ok()) return;
    if (!health.ok()) LogLastWords("worker unhealthy", {{"reason", health.message()}});
    server.SetServing(health.ok(), services);
    reported = health;
  };
  do {
    report();
  } while (!WaitForStop(kHealthPeriod));
  report();  // A failure requests a stop, which may never get as far as telling its cause.
  server.SetServing(false, services);
}

// Lets requests end, a peer take the cache over and the disk catch up, all within `grace`. Returns
// how many requests were cut short.
int Drain(Serving& serving, TransferRpcs& transfers, absl::Duration grace) {
  Engine& engine = serving.engine;
  const absl::Time start = SteadyNow();
  const absl::Time end = start + grace;
  const int routers = engine.BeginDrain();
  const absl::Duration wait = engine.Paths(1).empty() ? kLastCallsWait : kHandoverWait;
  engine.AwaitRequests(grace);
  transfers.AwaitHandover(routers, std::min(start + wait, end), end);
  if (DiskTier* disk = serving.store.disk()) disk->AwaitWrites(end - SteadyNow());
  serving.store.peers().Stop();
  return engine.Drain(absl::ZeroDuration());
}

}  // namespace

absl::Status RunWorker(const WorkerOptions& options) {
  // Each of malloc's arenas keeps the most that it ever held, and there would be eight a core.
  mallopt(M_ARENA_MAX, 4);
  const absl::Time start = SteadyNow();
  const absl::Duration hang_limit = absl::Seconds(options.hang_seconds);
  const std::unique_ptr<WorkerRpcs> rpcs = WorkerRpcs::Create();  // Serving's threads call it.
  std::unique_ptr<Serving> serving;                               // It outlives the servers.
  const std::unique_ptr<TransferRpcs> transfers = TransferRpcs::Create();
  std::atomic<const Serving*> published = nullptr;
  ASSIGN_OR_RETURN(
      const std::unique_ptr<HttpServer> http,
      HttpServer::Start({.host = options.host, .port = options.http_port, .max_body_bytes = 1024},
                        ProbeRoutes(ProbesOf(published))));
  ASSIGN_OR_RETURN(const std::unique_ptr<GrpcServer> grpc,
                   GrpcServer::Start({.host = options.host,
                                      .port = options.grpc_port,
                                      .tls = options.tls,
                                      .ping_interval = hang_limit,
                                      .ping_timeout = hang_limit},
                                     {rpcs->service(), transfers->service()}));

  ASSIGN_OR_RETURN(ServedModel model, LoadServedModel(options.model));
  serving = std::make_unique<Serving>(std::move(model), options);
  malloc_trim(0);  // Loading takes more memory than it keeps.
  CatchStopSignals();
  rpcs->Open(serving->model, serving->store, serving->constraints, serving->encoder.get());
  transfers->Open(serving->store, serving->encoder.get(), serving->model.group.vocabulary_size);
  published = serving.get();
  const Group& group = serving->model.group;
  Log(Severity::kInfo, "worker ready",
      {{"model", serving->model.name},
       {"device", group.device},
       {"tp", serving->model.tp},
       {"weights", HumanBytes(group.weight_bytes)},
       {"kv_tokens", group.executor->limits().kv_slots},
       {"kv", HumanBytes(group.kv_bytes_per_token * group.executor->limits().kv_slots)},
       {"grpc", JoinHostPort(options.host, grpc->port())},
       {"http", JoinHostPort(options.host, http->port())},
       {"seconds", absl::ToDoubleSeconds(SteadyNow() - start)}});

  ReportHealth(serving->engine, *grpc);

  // A group that is stalled or has failed has nothing to wait for.
  const bool healthy = serving->engine.Health().ok();
  const absl::Duration grace = absl::Seconds(healthy ? options.drain_seconds : 0);
  SetExitDeadline(grace + hang_limit + kTeardown);
  if (healthy) Log(Severity::kInfo, "worker draining");
  const int cut = Drain(*serving, *transfers, grace);
  if (healthy && cut > 0) Log(Severity::kWarning, "requests cut short", {{"requests", cut}});
  grpc->Stop(kFarewell);
  if (!serving->engine.AwaitStopped()) {
    Log(Severity::kError, "worker ends without waiting for its stalled step",
        {{"reason", serving->engine.Health().message()}});
    std::_Exit(EXIT_FAILURE);
  }
  return serving->engine.Health();
}

}  // namespace pando
