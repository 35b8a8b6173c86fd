#include "router/relay/metrics.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <set>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "net/metrics.h"
#include "prometheus/counter.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"
#include "router/relay/explanation.h"

namespace pando::router {
namespace {

using prometheus::BuildCounter;
using prometheus::BuildGauge;
using prometheus::BuildHistogram;
using prometheus::Counter;
using prometheus::Family;
using prometheus::Histogram;
using prometheus::Registry;

constexpr size_t kMaxTenants = 256;
// Exported at 0, so that the first of each shows in a rate.
constexpr std::array kUsualCodes = {absl::StatusCode::kOk,
                                    absl::StatusCode::kCancelled,
                                    absl::StatusCode::kInvalidArgument,
                                    absl::StatusCode::kDeadlineExceeded,
                                    absl::StatusCode::kNotFound,
                                    absl::StatusCode::kUnauthenticated,
                                    absl::StatusCode::kResourceExhausted,
                                    absl::StatusCode::kInternal,
                                    absl::StatusCode::kUnavailable};

constexpr std::array kFailoverCauses = {std::pair(Ending::kStopped, "stopped"),
                                        std::pair(Ending::kFailed, "failed"),
                                        std::pair(Ending::kLost, "lost")};
constexpr std::array kFailoverFailures = {"two_deaths", "no_group", "no_progress"};

template <typename Builder>
auto& Declare(Builder builder, Registry& registry, const std::string& name, const char* help) {
  return builder.Name("pando_router_" + name).Help(help).Register(registry);
}

std::vector<prometheus::MetricFamily> FleetFamilies(const FleetStatus& fleet) {
  Registry registry;
  auto& workers = Declare(BuildGauge(), registry, "workers", "Worker groups, by state.");
  auto& ready = Declare(BuildGauge(), registry, "model_ready_workers",
                        "Ready groups of each model that has been served.");
  auto& prompt =
      Declare(BuildCounter(), registry, "prompt_tokens_total", "Tokens of answered prompts.");
  auto& cached = Declare(BuildCounter(), registry, "cached_prompt_tokens_total",
                         "Prompt tokens that the group did not have to compute.");
  auto& predicted = Declare(BuildCounter(), registry, "predicted_cached_tokens_total",
                            "Prompt tokens that the router expected the group to hold.");
  auto& blocks = Declare(BuildGauge(), registry, "index_blocks",
                         "Blocks in the index, once for each group and tier that holds them.");
  auto& bytes = Declare(BuildGauge(), registry, "index_bytes", "Memory that the index takes.");
  auto& copies = Declare(BuildCounter(), registry, "prefix_copies_total",
                         "Times that a group was asked to copy a peer's prefixes.");
  auto& copied = Declare(BuildCounter(), registry, "copied_tokens_total",
                         "Tokens that groups copied when they were asked to.");
  for (size_t i = 0; i < fleet.copies.size(); ++i) {
    const std::string kind(Warming::kKindNames[i]);
    const Warming::Counts& counts = fleet.copies[i];
    copies.Add({{"kind", kind}, {"result", "ok"}}).Increment(static_cast<double>(counts.done));
    copies.Add({{"kind", kind}, {"result", "failed"}})
        .Increment(static_cast<double>(counts.failed));
    copied.Add({{"kind", kind}}).Increment(static_cast<double>(counts.tokens));
  }
  for (const std::string_view state : kGroupStateNames)
    workers.Add({{"state", std::string(state)}});
  for (const ModelStatus& model : fleet.models) {
    ready.Add({{"model", model.name}}).Set(model.ready_groups);
    blocks.Add({{"model", model.name}}).Set(static_cast<double>(model.indexed_blocks));
    bytes.Add({{"model", model.name}}).Set(static_cast<double>(model.index_bytes));
  }
  for (const GroupStatus& group : fleet.groups) {
    workers.Add({{"state", std::string(group.state_name())}}).Increment();
    if (group.description.model.empty()) continue;
    const prometheus::Labels labels = {{"model", group.description.model},
                                       {"worker", group.address}};
    prompt.Add(labels).Increment(static_cast<double>(group.totals.prompt));
    cached.Add(labels).Increment(static_cast<double>(group.totals.cached));
    predicted.Add(labels).Increment(static_cast<double>(group.totals.predicted_cached));
  }
  return registry.Collect();
}

}  // namespace

struct Metrics::Series {
  Counter& Requests(const std::string& model, absl::StatusCode code) {
    return requests.Add(
        {{"model", model.empty() ? "unknown" : model}, {"code", absl::StatusCodeToString(code)}});
  }
  Histogram& FirstToken(const std::string& model) {
    return first_token.Add({{"model", model}}, first_token_buckets);
  }
  Counter& Decisions(std::string_view reason) {
    return decisions.Add({{"reason", std::string(reason)}});
  }
  Counter& Misses(std::string_view reason) { return misses.Add({{"reason", std::string(reason)}}); }
  std::string TenantLabel(const std::string& tenant) {
    if (tenant.empty()) return "default";
    const absl::MutexLock lock(mutex);
    if (tenants.size() < kMaxTenants) tenants.insert(tenant);
    return tenants.contains(tenant) ? tenant : "(other)";
  }

  absl::Mutex mutex;
  std::set<std::string> tenants;

  Registry registry;
  Family<Counter>& requests = Declare(BuildCounter(), registry, "requests_total",
                                      "Generate and score requests that ended, by status code.");
  prometheus::Gauge& in_flight =
      Declare(BuildGauge(), registry, "requests_in_flight", "Requests that have not ended.")
          .Add({});
  Family<Counter>& decisions = Declare(BuildCounter(), registry, "decisions_total",
                                       "Prompts sent to a group, by why it was chosen.");
  Counter& retries = Declare(BuildCounter(), registry, "retries_total",
                             "Prompts sent to another group after one refused or failed.")
                         .Add({});
  Family<Counter>& failovers =
      Declare(BuildCounter(), registry, "failovers_total",
              "Prompts sent again, by what became of the group that had taken them.");
  Family<Counter>& failover_failures =
      Declare(BuildCounter(), registry, "failover_failures_total",
              "Prompts that lost their group and were not answered by another, by why not.");
  Family<Counter>& refusals =
      Declare(BuildCounter(), registry, "refusals_total",
              "Requests that the router refused for now, by the limit that they met.");
  const std::vector<double> first_token_buckets = LatencyBuckets();
  Family<Histogram>& first_token =
      Declare(BuildHistogram(), registry, "time_to_first_token_seconds",
              "From a request's arrival to its first output.");
  Histogram& route = Declare(BuildHistogram(), registry, "route_seconds",
                             "Choosing a group for a prompt that is tokenized and hashed.")
                         .Add({}, LatencyBuckets(1e-6, 0.1));
  Family<Counter>& misses = Declare(BuildCounter(), registry, "cache_misses_total",
                                    "Prompts that were not wholly cached, by why not.");
  Family<Counter>& tenant_tokens = Declare(BuildCounter(), registry, "tenant_tokens_total",
                                           "Tokens in the usage of each tenant's requests.");
  prometheus::Gauge& waiting = Declare(BuildGauge(), registry, "waiting_prompts",
                                       "Prompts that wait at the router while all groups are full.")
                                   .Add({});
  Histogram& wait = Declare(BuildHistogram(), registry, "wait_seconds",
                            "How long the prompts that had to wait at the router did.")
                        .Add({}, LatencyBuckets());
};

Metrics::Metrics() : series_(std::make_unique<Series>()) {
  for (const char* limit : {"max_requests", "max_waiting", "max_wait_seconds"}) {
    series_->refusals.Add({{"limit", limit}, {"tenant", "default"}});
  }
  for (const std::string_view reason : kReasonNames) series_->Decisions(reason);
  for (const std::string_view reason : kMissNames) {
    if (reason != NameOf(Miss::kNone)) series_->Misses(reason);
  }
  for (const absl::StatusCode code : kUsualCodes) {
    if (code != absl::StatusCode::kOk) series_->Requests("", code);
  }
  for (const auto& [ending, cause] : kFailoverCauses) series_->failovers.Add({{"cause", cause}});
  for (const char* reason : kFailoverFailures) series_->failover_failures.Add({{"reason", reason}});
}

Metrics::~Metrics() = default;

void Metrics::CountStart() { series_->in_flight.Increment(); }

void Metrics::CountEnd(const std::string& model, absl::StatusCode code) {
  series_->in_flight.Decrement();
  series_->Requests(model, code).Increment();
}

void Metrics::CountDecision(Reason reason, absl::Duration took) {
  series_->Decisions(NameOf(reason)).Increment();
  series_->route.Observe(absl::ToDoubleSeconds(took));
}

void Metrics::CountRetry() { series_->retries.Increment(); }

void Metrics::CountFailover(Ending cause) {
  for (const auto& [ending, name] : kFailoverCauses) {
    if (ending == cause) series_->failovers.Add({{"cause", name}}).Increment();
  }
}

void Metrics::CountFailoverFailure(FailoverFailure reason) {
  series_->failover_failures.Add({{"reason", kFailoverFailures[static_cast<int>(reason)]}})
      .Increment();
}

void Metrics::CountRefusal(const std::string& tenant, std::string_view limit) {
  series_->refusals.Add({{"limit", std::string(limit)}, {"tenant", series_->TenantLabel(tenant)}})
      .Increment();
}

void Metrics::CountMiss(Miss miss) {
  if (miss != Miss::kNone) series_->Misses(NameOf(miss)).Increment();
}

void Metrics::CountTokens(const std::string& tenant, const Usage& usage) {
  if (usage.prompt_tokens == 0) return;
  const std::string label = series_->TenantLabel(tenant);
  for (const auto& [kind, tokens] : {std::pair("prompt", usage.prompt_tokens),
                                     {"cached", usage.cached_tokens},
                                     {"cache_write", usage.cache_write_tokens},
                                     {"completion", usage.completion_tokens}}) {
    series_->tenant_tokens.Add({{"tenant", label}, {"kind", kind}}).Increment(tokens);
  }
}

void Metrics::CountWaitStart() { series_->waiting.Increment(); }

void Metrics::CountWaitEnd(absl::Duration took) {
  series_->waiting.Decrement();
  series_->wait.Observe(absl::ToDoubleSeconds(took));
}

void Metrics::CountFirstToken(const std::string& model, absl::Duration took) {
  series_->FirstToken(model).Observe(absl::ToDoubleSeconds(took));
}

void Metrics::Scrape(const FleetStatus& fleet, HttpResponder& responder) {
  for (const ModelStatus& model : fleet.models) {
    for (const absl::StatusCode code : kUsualCodes) series_->Requests(model.name, code);
    series_->FirstToken(model.name);
  }
  std::vector<prometheus::MetricFamily> families = series_->registry.Collect();
  std::ranges::move(FleetFamilies(fleet), std::back_inserter(families));
  SendMetrics(std::move(families), responder);
}

}  // namespace pando::router
