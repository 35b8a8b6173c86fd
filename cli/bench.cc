#include "tools/bench/bench.h"

#include <array>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "cli/child_command.h"
#include "cli/client.h"
#include "cli/command.h"
#include "cli/model_config.h"
#include "cli/tls_flags.h"
#include "net/hub.h"

namespace pando {
namespace {

constexpr std::array<std::string_view, 12> kWorkerFlags = {
    "--model",    "--revision",    "--served-name", "--random-weights",
    "--tp",       "--device",      "--threads",     "--kv-tokens",
    "--kv-dtype", "--step-tokens", "--weights",     "--token-gap-seconds"};

class Bench final : public Command {
 public:
  std::string Summary() const override { return "Measure speed, and what the cache gains"; }

  std::vector<Flag> Flags() override {
    std::vector<Flag> flags = {
        {"name", &name_, "The benchmark", Names()},
        {"--server", &options_.target.server,
         "A running router's gRPC address. Default: start a worker and a router"},
        ApiKeyFlag(options_.target.api_key),
        {"--data", &options_.data, "A folder with gsm8k/ and mt-bench/. Default: generate prompts"},
        {"--repeats", &options_.repeats, "How often to measure. 0: the default", {}, 0, 1000},
        {"--requests",
         &options_.requests,
         "Requests or chats a repeat. 0: the default",
         {},
         0,
         1e6},
        {"--concurrency", &options_.concurrency, "Requests at once. 0: the default", {}, 0, 4096},
        {"--text", &options_.text, "For perplexity: a file of text. Default: text from --data"},
        {"--pictures",
         &options_.pictures,
         "For vision: over how many to watch memory. 0: the default",
         {},
         0,
         1e6},
        {"--json", &json_, "Print one JSON object"}};
    for (const std::string_view name : kWorkerFlags)
      flags.push_back(*worker_.Find(std::string(name)));
    return tls_.AddTo(std::move(flags));
  }

  absl::Status Run() override {
    if (name_.empty()) return UsageError("name a benchmark: " + absl::StrJoin(Names(), ", "));
    const bench::Benchmark& benchmark = bench::Benchmarks().at(name_);
    if (options_.repeats == 0) options_.repeats = benchmark.default_repeats;
    bench::Target& target = options_.target;
    auto& model = worker_.Value<std::string>("--model");
    const bool random = worker_.Value<bool>("--random-weights");
    options_.default_model = model.empty();
    // Drafts would blur what the others measure. A benchmark that wants them turns them on.
    worker_.Value<bool>("--no-speculation") = true;
    // `vision` has a default model of its own, and loads a named one in this process too.
    const bool finds_model = name_ == "vision" ? !model.empty() : !random && benchmark.uses_model;
    std::string folder;
    if (!target.server.empty()) {
      RETURN_IF_ERROR(Client::For(target.server, target.api_key).status());
      ASSIGN_OR_RETURN(target.channel.tls, tls_.Open());
    } else if (finds_model) {
      // Downloaded here, where its progress shows and is not timed.
      ASSIGN_OR_RETURN(const LocalModel local,
                       ResolveModel({model, worker_.Value<std::string>("--revision"),
                                     random ? ModelParts::kText : ModelParts::kWeights}));
      if (model.empty()) model = local.name;
      folder = local.folder;
      if (!random) options_.weights_folder = folder;
    }
    target.served_name = worker_.Value<std::string>("--served-name");
    target.worker = worker_.Options();
    options_.group = {.model_folder = folder,
                      .random_weights = random,
                      .device = worker_.Value<std::string>("--device"),
                      .tp = worker_.Value<int>("--tp"),
                      .threads = worker_.Value<int>("--threads"),
                      .kv_tokens = worker_.Value<int64_t>("--kv-tokens"),
                      .kv_dtype = ParseDType(worker_.Value<std::string>("--kv-dtype")),
                      .int8_weights = worker_.Value<std::string>("--weights") == "int8"};
    options_.token_gap_seconds = worker_.Value<double>("--token-gap-seconds");
    options_.find_config = [this] { return FindConfig(); };

    ASSIGN_OR_RETURN(bench::Report report, benchmark.run(options_));
    report.settings["repeats"] = std::to_string(options_.repeats);
    if (target.server.empty() && benchmark.uses_model)
      report.settings["command"] = absl::StrJoin(target.worker.arguments, " ");
    if (!target.server.empty()) report.settings["speculation"] = "as the server has it";
    if (random) report.settings["weights"] = "random";
    absl::PrintF("%s", json_ ? ToJson(report) : ToText(report));
    return absl::OkStatus();
  }

 private:
  static std::vector<std::string> Names() {
    std::vector<std::string> names;
    for (const auto& [name, benchmark] : bench::Benchmarks()) names.push_back(name);
    return names;
  }

  absl::StatusOr<ModelConfig> FindConfig() {
    const auto& model = worker_.Value<std::string>("--model");
    if (model.empty() && !options_.target.server.empty()) {
      return UsageError(name_ +
                        " measures this machine, so with --server it needs the server's "
                        "--model, and its --tp, --threads and --kv-dtype if they were set");
    }
    return FindModelConfig(model, worker_.Value<std::string>("--revision"));
  }

  ChildCommand worker_{"worker"};
  bench::Options options_;
  std::string name_;
  TlsFlags tls_{TlsOptions::Role::kClient};
  bool json_ = false;
};

const bool kBenchRegistered = RegisterCommand<Bench>("bench");

}  // namespace
}  // namespace pando
