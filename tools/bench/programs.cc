// Workloads that are programs in Python. `python -m pando.bench` runs each pass.

#include "tools/bench/programs.h"

#include <sys/mman.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/json.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "net/tls.h"
#include "tools/bench/bench.h"
#include "tools/bench/optimal_hits.h"

namespace pando::bench {
namespace {

struct ProgramWorkload {
  const char* name;
  int programs;
  int sample;  // How many of them are also run alone.
};

struct ProgramPass {
  std::string source;
  double seconds = 0;
  double prompt_tokens = 0;
  double cached_tokens = 0;
  std::vector<std::string> answers;
  std::vector<Exchange> exchanges;
};

struct Passes {
  ProgramPass batch;
  ProgramPass alone;
};

// tools/pando keeps the binary in a checkout's .build, and a checkout can install what it needs.
ChildOptions PythonCommand() {
  std::error_code error;
  const auto folder = std::filesystem::canonical("/proc/self/exe", error).parent_path();
  const auto root = folder.parent_path();
  if (folder.filename() != ".build" || !FileExists(root / "python/pando/py.typed")) {
    return {.program = "/usr/bin/env", .arguments = {"python3"}};
  }
  return {.program = root / "tools/with",
          .arguments = {"language", "python3"},
          .environment = {{"PYTHONPATH", (root / "python").string()}}};
}

// Its standard output, or on a failure its standard error.
absl::StatusOr<std::string> RunPython(const Target& target,
                                      const std::vector<std::string>& arguments) {
  const FileDescriptor output(memfd_create("pando-bench-output", MFD_CLOEXEC));
  const FileDescriptor log(memfd_create("pando-bench-log", MFD_CLOEXEC));
  ChildOptions options = PythonCommand();
  options.arguments.insert(options.arguments.end(), arguments.begin(), arguments.end());
  options.environment["PANDO_API_KEY"] = target.api_key;
  const Tls* tls = target.channel.tls.get();
  options.environment["PANDO_TLS"] = tls != nullptr ? "true" : "";
  options.environment["PANDO_TLS_CA"] = tls != nullptr ? tls->options().authorities : "";
  options.environment["PANDO_TLS_NAME"] = tls != nullptr ? tls->options().name : "";
  options.output = output.get();
  options.error = log.get();
  ASSIGN_OR_RETURN(const auto python, ChildProcess::Start(options));
  const bool ok = python->Wait() == 0;
  ASSIGN_OR_RETURN(std::string text,
                   ReadFile(absl::StrCat("/proc/self/fd/", ok ? output.get() : log.get())));
  if (!ok) return absl::UnknownError(absl::StripAsciiWhitespace(text));
  return text;
}

absl::Status CheckPackage(const Target& target, const ProgramWorkload& workload) {
  Log(Severity::kInfo, "looking for the Python package");
  absl::Status found = RunPython(target, {"-c", "import pando.bench.workloads"}).status();
  if (found.ok()) return found;
  const std::string_view why = found.message();
  return absl::FailedPreconditionError(absl::StrCat(
      workload.name, " is a Python program, and python3 cannot import the package pando-lm (",
      why.substr(why.rfind('\n') + 1),
      "); run `pip install .` in a checkout of Pando, or use tools/pando there"));
}

absl::StatusOr<ProgramPass> RunPass(const Target& target, std::vector<std::string> arguments,
                                    int sample, int concurrency) {
  arguments.push_back(absl::StrCat("--sample=", sample));
  arguments.push_back(absl::StrCat("--concurrency=", concurrency));
  ASSIGN_OR_RETURN(const std::string text, RunPython(target, arguments));
  ASSIGN_OR_RETURN(const Json json, ParseJson(text));
  try {
    ProgramPass pass;
    json.at("source").get_to(pass.source);
    json.at("seconds").get_to(pass.seconds);
    json.at("prompt_tokens").get_to(pass.prompt_tokens);
    json.at("cached_tokens").get_to(pass.cached_tokens);
    json.at("answers").get_to(pass.answers);
    for (const Json& each : json.at("exchanges")) {
      Exchange& exchange = pass.exchanges.emplace_back();
      each.at("prompt").get_to(exchange.prompt);
      each.at("output").get_to(exchange.output);
    }
    return pass;
  } catch (const Json::exception& error) {
    return absl::FailedPreconditionError(
        absl::StrCat("the package pando-lm is not of this version of Pando: ", error.what()));
  }
}

absl::StatusOr<Passes> RunPasses(const Options& options, const ProgramWorkload& workload,
                                 int concurrency, bool cache, Report& report) {
  const Target& target = options.target;
  ASSIGN_OR_RETURN(const Session session,
                   cache ? Session::Open(target) : Session::Open(target, {"--no-prefix-cache"}));
  RETURN_IF_ERROR(Describe(session, report).status());
  std::vector<std::string> arguments = {"-m",
                                        "pando.bench",
                                        workload.name,
                                        "--server=" + session.address(),
                                        "--model=" + target.served_name,
                                        "--data=" + options.data,
                                        absl::StrCat("--programs=", workload.programs)};
  if (cache) arguments.emplace_back("--cache");
  Passes passes;
  ASSIGN_OR_RETURN(passes.batch, RunPass(target, arguments, workload.programs, concurrency));
  if (!cache) arguments.emplace_back("--call-by-call");
  ASSIGN_OR_RETURN(passes.alone, RunPass(target, arguments, workload.sample, 1));
  return passes;
}

void CompareBatches(const ProgramPass& cached, const ProgramPass& plain, Report& report) {
  const auto programs = static_cast<double>(cached.answers.size());
  const auto requests = static_cast<double>(cached.exchanges.size());
  const auto optimal = static_cast<double>(OptimalHits(cached.exchanges));
  double same = 0;
  for (size_t i = 0; i < std::min(cached.answers.size(), plain.answers.size()); ++i) {
    if (cached.answers[i] == plain.answers[i]) ++same;
  }
  report.settings["prompts"] = cached.source;
  report.Add("speedup", plain.seconds / cached.seconds);
  report.Add("requests_per_program", requests / programs);
  report.Add("mean_prompt_tokens", cached.prompt_tokens / requests);
  report.Add("hit_rate", cached.cached_tokens / cached.prompt_tokens);
  report.Add("hit_rate_of_optimal", optimal > 0 ? cached.cached_tokens / optimal : 1);
  report.Add("same_answers", same / programs);
}

absl::StatusOr<Report> MeasurePrograms(const Options& options, ProgramWorkload workload) {
  RETURN_IF_ERROR(CheckPackage(options.target, workload));
  if (options.requests > 0) workload.programs = options.requests;
  if (options.requests > 0) workload.sample = workload.programs;
  const int concurrency = options.concurrency > 0 ? options.concurrency : 16;
  Report report = {.name = workload.name, .settings = {{"concurrency", absl::StrCat(concurrency)}}};
  for (int repeat = 1; repeat <= options.repeats; ++repeat) {
    Log(Severity::kInfo, "measuring", {{"repeat", repeat}, {"of", options.repeats}});
    ASSIGN_OR_RETURN(const Passes cached, RunPasses(options, workload, concurrency, true, report));
    ASSIGN_OR_RETURN(const Passes plain, RunPasses(options, workload, concurrency, false, report));
    CompareBatches(cached.batch, plain.batch, report);
    CompareWithSequential({.programs = workload.programs,
                           .batch_seconds = cached.batch.seconds,
                           .sample = workload.sample,
                           .alone_seconds = cached.alone.seconds,
                           .sequential_seconds = plain.alone.seconds},
                          report);
  }
  return report;
}

constexpr ProgramWorkload kAgent = {"agent", 6, 2};
constexpr ProgramWorkload kExtraction = {"extraction", 16, 4};
constexpr ProgramWorkload kJudge = {"judge", 4, 2};
constexpr ProgramWorkload kRag = {"rag", 4, 2};
constexpr ProgramWorkload kSelfConsistency = {"self-consistency", 4, 2};
constexpr ProgramWorkload kSkeleton = {"skeleton", 8, 3};
constexpr ProgramWorkload kTreeOfThought = {"tree-of-thought", 4, 2};

template <const ProgramWorkload&... kWorkloads>
bool RegisterAll() noexcept {
  return (Register(kWorkloads.name,
                   [](const Options& options) { return MeasurePrograms(options, kWorkloads); }) &&
          ...);
}

const bool kProgramsRegistered =
    RegisterAll<kAgent, kExtraction, kJudge, kRag, kSelfConsistency, kSkeleton, kTreeOfThought>();

}  // namespace

void CompareWithSequential(const ProgramTimes& times, Report& report) {
  const double rate = times.programs / times.batch_seconds;
  const double sequential_latency = times.sequential_seconds / times.sample;
  report.settings["programs"] = absl::StrCat(times.programs);
  report.settings["programs_run_alone"] = absl::StrCat(times.sample);
  report.Add("programs_per_s", rate);
  report.Add("latency_s", times.alone_seconds / times.sample);
  report.Add("sequential_latency_s", sequential_latency);
  report.Add("speedup_over_sequential", rate * sequential_latency);
  report.Add("latency_speedup", times.sequential_seconds / times.alone_seconds);
}

}  // namespace pando::bench
