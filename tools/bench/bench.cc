#include "tools/bench/bench.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"

namespace pando::bench {

std::map<std::string, Benchmark>& Benchmarks() {
  static std::map<std::string, Benchmark> benchmarks;
  return benchmarks;
}

bool Register(const char* name, absl::StatusOr<Report> (*run)(const Options&), int default_repeats,
              bool uses_model) noexcept {
  return Benchmarks().emplace(name, Benchmark{run, default_repeats, uses_model}).second;
}

absl::StatusOr<Facts> Describe(const Session& session, Report& report) {
  ASSIGN_OR_RETURN(Facts facts, session.GetFacts());
  report.settings["model"] = facts.model;
  report.settings["device"] = facts.device;
  report.settings["groups"] = absl::StrCat(facts.groups);
  return facts;
}

absl::StatusOr<Sides> OpenSides(const Options& options, const std::vector<std::string>& first,
                                const std::vector<std::string>& second, Report& report) {
  if (!options.target.server.empty()) {
    return absl::InvalidArgumentError(report.name +
                                      " starts a worker for each side, so it cannot take --server");
  }
  report.settings["one_side_adds"] = absl::StrJoin(first, " ");
  report.settings["other_side_adds"] = absl::StrJoin(second, " ");
  Sides sides;
  ASSIGN_OR_RETURN(sides[0], Session::Open(options.target, first));
  ASSIGN_OR_RETURN(sides[1], Session::Open(options.target, second));
  RETURN_IF_ERROR(Describe(sides[0], report).status());
  for (const Session& session : sides) {
    RETURN_IF_ERROR(session.Generate(ColdCall(64, 4)).status());  // To warm up.
  }
  return sides;
}

std::string PoolFlag(const Options& options, int64_t kv_tokens) {
  const int64_t chosen = options.group.kv_tokens;
  return absl::StrCat("--kv-tokens=", chosen > 0 ? chosen : kv_tokens);
}

}  // namespace pando::bench
