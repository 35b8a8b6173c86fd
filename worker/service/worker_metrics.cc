#include "worker/service/worker_metrics.h"

#include <array>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "net/metrics.h"

namespace pando {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricType;

// Lists the families of one scrape. A series belongs to the family that was begun last.
class Scrape {
 public:
  explicit Scrape(std::string_view model) : model_(model) {}

  Scrape& Family(std::string_view name, MetricType type, std::string help) {
    families_.push_back({absl::StrCat("pando_worker_", name), std::move(help), type, {}});
    return *this;
  }
  Scrape& Counter(std::string_view name, std::string help) {
    return Family(name, MetricType::Counter, std::move(help));
  }
  Scrape& Gauge(std::string_view name, std::string help) {
    return Family(name, MetricType::Gauge, std::move(help));
  }

  Scrape& Series(ClientMetric series) {
    series.label.push_back({"model", std::string(model_)});
    families_.back().metric.push_back(std::move(series));
    return *this;
  }
  template <typename Number>
  Scrape& Value(Number value, std::string_view label = "", std::string_view label_value = "") {
    ClientMetric series;
    series.counter.value = series.gauge.value = static_cast<double>(value);
    if (!label.empty()) series.label.push_back({std::string(label), std::string(label_value)});
    return Series(std::move(series));
  }

  std::vector<prometheus::MetricFamily> Take() { return std::move(families_); }

 private:
  std::string_view model_;
  std::vector<prometheus::MetricFamily> families_;
};

void AddPictures(const EncoderStats& encoder, const StepStats& steps, Scrape& scrape) {
  scrape.Counter("decoded_pictures_total", "Pictures and clips whose decoding has begun.")
      .Value(encoder.decoded_pictures);
  scrape.Counter("picture_decode_seconds_total", "Time spent decoding them, beside the steps.")
      .Value(encoder.decode_seconds);
  scrape.Counter("encoded_tiles_total", "Tiles and frames that have passed the vision tower.")
      .Value(encoder.encoded_tiles);
  scrape.Counter("encoder_flops_total", "The arithmetic of those tiles and frames.")
      .Value(encoder.flops);
  scrape.Counter("encoder_seconds_total", "Time in steps that ran stages of the vision tower.")
      .Value(steps.encoder_seconds);
  scrape.Counter("encoder_cache_hits_total", "Pictures and clips that the encoder cache gave.")
      .Value(encoder.cache_hits);
  scrape.Gauge("encoder_cache_bytes", "Memory of the encoder cache.").Value(encoder.cache_bytes);
  scrape.Gauge("media_bytes", "Memory of open requests' pictures and clips.")
      .Value(encoder.media_bytes);
}

}  // namespace

WorkerMetrics::WorkerMetrics(std::string model, std::vector<std::string> kernel_fallbacks)
    : model_(std::move(model)),
      kernel_fallbacks_(std::move(kernel_fallbacks)),
      queue_seconds_(LatencyBuckets()),
      inter_token_seconds_(LatencyBuckets(0.001, 25)) {}

LatencyObservers WorkerMetrics::Observers() {
  return {.queue = [this](double seconds) { queue_seconds_.Observe(seconds); },
          .inter_token = [this](double seconds) { inter_token_seconds_.Observe(seconds); }};
}

std::vector<prometheus::MetricFamily> WorkerMetrics::Collect(const EngineStats& stats,
                                                             const StoreStats& store,
                                                             const EncoderStats& encoder,
                                                             int64_t constraint_bytes) const {
  const SchedulerStats& scheduler = stats.scheduler;
  Scrape scrape(model_);
  scrape.Gauge("kv_tokens", "Slots of the KV pool: free, cached and evictable, or in use.")
      .Value(scheduler.free_slots, "state", "free")
      .Value(scheduler.evictable_slots, "state", "evictable")
      .Value(scheduler.locked_slots, "state", "locked");
  scrape.Counter("evicted_tokens_total", "Cached tokens dropped to make room.")
      .Value(scheduler.evicted_tokens);
  scrape.Gauge("requests", "Requests in the group. Preempted and paused ones are waiting.")
      .Value(scheduler.running_requests, "state", "running")
      .Value(scheduler.waiting_requests, "state", "waiting");
  scrape.Counter("prompt_tokens_total", "Prompt tokens of the requests that have started.")
      .Value(scheduler.prompt_tokens);
  scrape.Counter("cached_prompt_tokens_total", "Prompt tokens that came from the cache.");
  constexpr std::array<const char*, kKvSources> kTiers = {"device", "host", "disk", "peer"};
  for (int i = 0; i < kKvSources; ++i)
    scrape.Value(scheduler.cached_by_source[i], "tier", kTiers[i]);
  scrape.Gauge("host_kv_tokens", "Tokens in the host tier.").Value(scheduler.host_tokens);
  if (store.has_disk) {
    scrape.Gauge("disk_kv_tokens", "Tokens in the disk tier.").Value(store.disk_tokens);
    scrape.Gauge("disk_cache_on", "0 while a full or failing disk keeps its tier off.")
        .Value(store.disk_on);
  }
  scrape.Gauge("constraint_bytes", "Memory of compiled constraints.").Value(constraint_bytes);
  scrape.Gauge("pinned_tokens", "Tokens that pins hold.").Value(scheduler.pinned_tokens);
  scrape.Counter("refused_pins_total", "Pins that did not fit a quota.")
      .Value(scheduler.refused_pins);
  scrape.Counter("generated_tokens_total", "Tokens of output.").Value(scheduler.generated_tokens);
  scrape.Counter("forced_tokens_total", "Tokens of output that a constraint gave with no draw.")
      .Value(scheduler.forced_tokens);
  scrape.Counter("drafted_tokens_total", "Tokens that speculation guessed and a step checked.")
      .Value(scheduler.drafted_tokens);
  scrape.Counter("accepted_tokens_total", "Drafted tokens that the model then drew.")
      .Value(scheduler.accepted_tokens);
  scrape.Counter("forward_steps_total", "Passes through the model.").Value(scheduler.steps);
  scrape.Counter("preemptions_total", "Sequences sent back to the queue for lack of KV slots.")
      .Value(scheduler.preemptions);
  scrape.Counter("step_seconds_total", "Time spent in steps.").Value(stats.steps.step_seconds);
  scrape.Counter("scheduler_seconds_total", "Time spent planning steps and handing out results.")
      .Value(stats.steps.scheduler_seconds);
  scrape
      .Counter("prefill_seconds_saved_total",
               "Cached prompt tokens over the measured prefill speed.")
      .Value(stats.steps.prefill_seconds_saved);
  AddPictures(encoder, stats.steps, scrape);
  scrape.Family("queue_seconds", MetricType::Histogram, "From a request's arrival to its start.")
      .Series(queue_seconds_.Collect());
  scrape.Family("inter_token_seconds", MetricType::Histogram, "Between two tokens of one choice.")
      .Series(inter_token_seconds_.Collect());
  if (!kernel_fallbacks_.empty()) {
    scrape.Gauge("kernel_fallback",
                 "1 if a fast kernel failed its check and a plain one is in use.");
    for (const std::string& operation : kernel_fallbacks_) scrape.Value(1, "operation", operation);
  }
  return scrape.Take();
}

}  // namespace pando
