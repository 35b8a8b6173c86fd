#ifndef PANDO_TOOLS_BENCH_BENCH_H_
#define PANDO_TOOLS_BENCH_BENCH_H_

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/bench/report.h"
#include "tools/bench/session.h"
#include "worker/executor/group.h"
#include "worker/model/config.h"

// The benchmarks of `pando bench`. docs/benchmarks.md defines their figures.

namespace pando::bench {

struct Options {
  Target target;
  std::string data;            // The folder of public data sets. Empty: generate prompts.
  std::string weights_folder;  // Empty if they are random, or on a running server.
  int repeats = 0;
  bool default_model = false;  // Whether no --model was given.
  std::string text;            // For `perplexity`: a file.
  int pictures = 0;            // For `vision`. 0: the default.
  int requests = 0;            // 0: the benchmark's default, as for the next.
  int concurrency = 0;
  GroupOptions group;  // Has the worker's device, threads, and settings for weights and KV.
  double token_gap_seconds = 0;  // The worker's.
  std::function<absl::StatusOr<ModelConfig>()> find_config;
};

struct Benchmark {
  std::function<absl::StatusOr<Report>(const Options&)> run;
  int default_repeats = 3;
  bool uses_model = true;
};

std::map<std::string, Benchmark>& Benchmarks();

// In a benchmark's file: const bool kLimitsRegistered = Register("limits", RunLimits);
bool Register(const char* name, absl::StatusOr<Report> (*run)(const Options&),
              int default_repeats = 3, bool uses_model = true) noexcept;

// Notes in the report what the session runs on.
absl::StatusOr<Facts> Describe(const Session& session, Report& report);

// Two groups that run side by side, each with its own further flags, to be measured in turns.
using Sides = std::array<Session, 2>;
absl::StatusOr<Sides> OpenSides(const Options& options, const std::vector<std::string>& first,
                                const std::vector<std::string>& second, Report& report);

// The flag that gives a worker this pool, unless the user chose one.
std::string PoolFlag(const Options& options, int64_t kv_tokens);

inline int Or(int chosen, int fallback) { return chosen > 0 ? chosen : fallback; }

}  // namespace pando::bench

#endif  // PANDO_TOOLS_BENCH_BENCH_H_
