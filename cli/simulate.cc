#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <fstream>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/format.h"
#include "base/progress.h"
#include "base/status_macros.h"
#include "cli/command.h"
#include "cli/flags.h"
#include "tools/sim/fault_tally.h"
#include "tools/sim/report.h"
#include "tools/sim/simulation.h"
#include "tools/sim/workloads.h"

namespace pando {
namespace {

constexpr int kMaxGroups = 100'000;

class Simulate final : public Command {
 public:
  std::string Summary() const override {
    return "Replay a load on a simulated fleet, to see how many groups and how much cache it needs";
  }

  std::vector<Flag> Flags() override {
    std::vector<std::string> presets;
    presets.reserve(sim::kDevices.size());
    for (const sim::Device& device : sim::kDevices) presets.emplace_back(device.name);
    return {
        {"--trace", &trace_, "A file of requests, as JSON lines"},
        {"--block-tokens", &block_tokens_, "Tokens in each of the trace's blocks", {}, 1, 1e6},
        {"--workload", &workload_, "A generated load, in place of a trace", sim::WorkloadNames()},
        {"--requests", &requests_, "How many a --workload has", {}, 1, 1e7},
        {"--speed", &setup_.speed, "Multiplies the rate of arrivals", {}, 1e-3, 1e9},
        {"--concurrency",
         &setup_.concurrency,
         "Requests at once. 0: go by their times",
         {},
         0,
         1e6},
        {"--copies", &copies_, "Multiplies the load, with other prompts", {}, 1, 1e5},
        {"--warm-up", &setup_.warm_up_seconds, "Seconds of the trace that are run but not counted"},
        {"--until", &until_, "The second of the trace at which to stop. 0: its end"},
        {"--workers", &setup_.groups, "Worker groups", {}, 1, kMaxGroups},
        {"--compare-workers", &compared_, "Other numbers of groups to run too, such as 4,16,32"},
        {"--routers", &setup_.routers, "Routers. Each request goes to a random one", {}, 1, 100},
        {"--preset", &preset_, "The model, and the GPUs of a group", presets},
        {"--kv-tokens", &setup_.kv_tokens, "Each group's cache on its GPUs", {}, 16, 1e9},
        {"--host-cache-tokens", &setup_.host_cache_tokens, "And in host memory", {}, 0, 1e9},
        {"--policy", &policy_, "How routers pick a group", {"cache-aware", "round-robin"}},
        {"--eviction", &eviction_, "What a group drops first", {"lru", "reuse"}},
        {"--max-waiting", &setup_.max_waiting, "Requests that may wait at a router", {}, 0, 1e7},
        {"--pull-gbps",
         &pull_gbps_,
         "Gigabits a second of a transfer. 0: no transfers",
         {},
         0,
         1e5},
        {"--event-delay", &setup_.event_delay_seconds, "Seconds that reports are late", {}, 0, 600},
        {"--event-loss", &setup_.event_loss, "The share of reports that are lost", {}, 0, 0.5},
        {"--deaths", &setup_.deaths, "How often a random group dies", {}, 0, 1e6},
        {"--restart-seconds", &setup_.restart_seconds, "How long it stays dead", {}, 0, 1e9},
        {"--faults",
         &setup_.faults,
         "Cause so many, of all kinds, and check every answer",
         {},
         0,
         1e6},
        {"--seeds", &seeds_, "With --faults: how many runs, from --seed on", {}, 1, 1e6},
        {"--seed", &seed_, "Decides all that is random"},
        {"--report", &report_path_, "Write an HTML page with plots to this file"},
        {"--json", &json_, "Print one JSON object"}};
  }

  absl::Status Run() override {
    setup_.device = *std::ranges::find(sim::kDevices, preset_, &sim::Device::name);
    if (policy_ == "round-robin") setup_.policy = router::Policy::kRoundRobin;
    setup_.eviction = eviction_ == "reuse" ? Eviction::kReuse : Eviction::kLru;
    setup_.pull_bytes_per_second = pull_gbps_ * 1e9 / 8;
    setup_.seed = seed_;
    return setup_.faults > 0 ? CheckUnderFaults() : Measure();
  }

 private:
  absl::Status Measure() {
    if (seeds_ > 1) return UsageError("--seeds needs --faults");
    ASSIGN_OR_RETURN(const std::vector<int> sizes, FleetSizes());
    ASSIGN_OR_RETURN(const sim::Trace trace, Load());
    std::ofstream page;
    if (!report_path_.empty()) {
      page.open(report_path_);
      if (!page) return CannotWriteReport();
    }
    const sim::Report report = RunAll(trace, sizes);
    absl::PrintF("%s", json_ ? ToJson(report) : ToText(report, setup_));
    if (page.is_open() && !(page << ToHtml(report, setup_, trace)).flush()) {
      return CannotWriteReport();
    }
    return absl::OkStatus();
  }

  absl::Status CheckUnderFaults() {
    if (!report_path_.empty() || !compared_.empty() || setup_.warm_up_seconds > 0) {
      return UsageError("--faults cannot go with --report, --compare-workers or --warm-up");
    }
    sim::FaultTally tally;
    std::optional<ProgressBar> bar;
    for (int run = 0; run < seeds_; ++run, ++setup_.seed) {
      ASSIGN_OR_RETURN(const sim::Trace trace, Load());
      if (!bar) bar.emplace("simulating seeds", seeds_, WithCommas);
      tally.Add(setup_.seed, sim::Simulate(setup_, trace, [](int64_t) {}));
      bar->Set(run + 1);
    }
    bar.reset();
    const sim::Report report{.settings = Settings(),
                             .summary = {.groups = setup_.groups, .figures = tally.figures()}};
    absl::PrintF("%s", json_ ? ToJson(report) : ToText(report, setup_));
    return tally.status();
  }

  absl::StatusOr<std::vector<int>> FleetSizes() const {
    std::vector<int> sizes = {setup_.groups};
    for (const std::string_view word : absl::StrSplit(compared_, ',', absl::SkipEmpty())) {
      int groups = 0;
      if (!absl::SimpleAtoi(word, &groups) || groups < 1 || groups > kMaxGroups) {
        return UsageError(absl::StrCat("--compare-workers takes numbers from 1 to ",
                                       WithCommas(kMaxGroups), " between commas, such as 4,16"));
      }
      if (std::ranges::count(sizes, groups) == 0) sizes.push_back(groups);
    }
    return sizes;
  }

  absl::StatusOr<sim::Trace> Load() const {
    if (trace_.empty() == workload_.empty())
      return UsageError("give one of --trace and --workload");
    sim::Trace trace;
    if (trace_.empty()) {
      trace = sim::GenerateWorkload(workload_, requests_, setup_.seed);
    } else {
      ASSIGN_OR_RETURN(trace, sim::ReadTrace(trace_, block_tokens_));
    }
    if (until_ > 0) Truncate(trace, until_);
    if (const double last = trace.requests.back().seconds; last < setup_.warm_up_seconds) {
      return UsageError(
          absl::StrCat("--warm-up leaves no request to count: the last comes at ", last, " s"));
    }
    if (copies_ > 1) return Multiply(trace, copies_);
    return trace;
  }

  std::vector<std::pair<std::string, std::string>> Settings() {
    std::vector<std::pair<std::string, std::string>> settings;
    for (const Flag& flag : Flags()) {
      const std::string value = absl::StrJoin(FlagValues(flag), ",");
      if (value.empty() || flag.name == "--json" || flag.name == "--report") continue;
      settings.emplace_back(flag.name, value);
    }
    return settings;
  }

  sim::Report RunAll(const sim::Trace& trace, const std::vector<int>& sizes) {
    sim::Report report{.settings = Settings()};
    const int64_t requests = std::ssize(trace.requests);
    ProgressBar bar("simulating requests", requests * std::ssize(sizes), WithCommas);
    for (int run = 0; run < std::ssize(sizes); ++run) {
      sim::Setup setup = setup_;
      setup.groups = sizes[run];
      const sim::Outcome outcome =
          sim::Simulate(setup, trace, [&](int64_t ended) { bar.Set(run * requests + ended); });
      (run == 0 ? report.summary : report.others.emplace_back()) = Summarize(setup, trace, outcome);
    }
    return report;
  }

  absl::Status CannotWriteReport() const {
    return absl::ErrnoToStatus(errno, "cannot write " + report_path_);
  }

  sim::Setup setup_;
  std::string trace_;
  int block_tokens_ = 512;
  std::string workload_;
  int requests_ = 10'000;
  int copies_ = 1;
  double until_ = 0;
  std::string compared_;
  std::string preset_{setup_.device.name};
  std::string policy_ = "cache-aware";
  std::string eviction_ = "reuse";
  double pull_gbps_ = setup_.pull_bytes_per_second * 8 / 1e9;
  int64_t seed_ = 1;
  int seeds_ = 1;
  std::string report_path_;
  bool json_ = false;
};

const bool kSimulateRegistered = RegisterCommand<Simulate>("simulate");

}  // namespace
}  // namespace pando
