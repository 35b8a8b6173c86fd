// The time to a long prompt's first token from host memory, from disk and with modules, against
// computing it.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/prefix_hash.h"
#include "base/status_macros.h"
#include "grpcpp/channel.h"
#include "net/grpc_status.h"
#include "pando/v1/admin.grpc.pb.h"
#include "pando/v1/cache.grpc.pb.h"
#include "pando/v1/inference.grpc.pb.h"
#include "tools/bench/bench.h"
#include "tools/bench/scratch_folder.h"

namespace pando::bench {
namespace {

namespace fs = std::filesystem;

constexpr int kPromptTokens = 4000;
constexpr int kPoolTokens = kPromptTokens + 32;  // So one prompt evicts another.
constexpr int kDocuments = 4;
constexpr const char* kQuestion =
    "Which of these four reports names the river most often, and why?";

struct Prompt {
  std::vector<std::string> documents;
  std::vector<int32_t> tokens;  // Of the documents and the question, as one text.
};

std::vector<std::string> Documents(int words) {
  constexpr std::array kWords = {"river",  "market", "harbour", "winter", "bridge", "the",
                                 "garden", "and",    "letter",  "near",   "old",    "road."};
  std::vector<std::string> documents(kDocuments);
  for (int i = 0; i < words; ++i) {
    absl::StrAppend(&documents[i % kDocuments], " ",
                    kWords[StableHash(absl::StrCat(i)) % kWords.size()]);
  }
  for (std::string& document : documents) document += ".\n";
  return documents;
}

// The one with the most words that fits kPromptTokens.
absl::StatusOr<Prompt> MakePrompt(const Session& session) {
  Prompt best;
  for (int low = 1, high = kPromptTokens; low <= high;) {
    const int words = (low + high) / 2;
    Prompt prompt = {Documents(words)};
    ASSIGN_OR_RETURN(prompt.tokens,
                     session.Tokenize(absl::StrJoin(prompt.documents, "") + kQuestion));
    if (prompt.tokens.size() > kPromptTokens) {
      high = words - 1;
    } else {
      low = words + 1;
      best = std::move(prompt);
    }
  }
  return best;
}

// Returns the seconds to the first token of a request that picks all documents as modules.
absl::StatusOr<double> TimeModules(const Session& session, const Prompt& prompt, Report& report) {
  v1::RegisterModulesRequest modules;
  v1::GenerateRequest request;
  for (const std::string& document : prompt.documents) {
    v1::PromptModule& module = *modules.add_modules();
    module.set_name(absl::StrCat("report", modules.modules_size()));
    module.set_text(document);
    request.add_modules(module.name());
  }
  v1::RegisterModulesResponse layout;
  grpc::ClientContext registering;
  RETURN_IF_ERROR(FromGrpcStatus(
      v1::Cache::Stub(session.channel()).RegisterModules(&registering, modules, &layout)));

  request.set_layout(layout.layout());
  request.set_prompt(kQuestion);
  request.mutable_sampling()->set_max_tokens(1);
  v1::GenerateResponse response;
  grpc::ClientContext generating;
  const absl::Time start = SteadyNow();
  RETURN_IF_ERROR(FromGrpcStatus(
      v1::Inference::Stub(session.channel()).Generate(&generating, request, &response)));
  const double seconds = absl::ToDoubleSeconds(SteadyNow() - start);
  report.Add("modules_cached_tokens", response.usage().cached_tokens());
  return seconds;
}

absl::Status AwaitDisk(const Session& session, int tokens) {
  v1::Admin::Stub stub(session.channel());
  for (const absl::Time end = SteadyNow() + absl::Minutes(1); SteadyNow() < end;) {
    grpc::ClientContext context;
    v1::GetStatusResponse status;
    RETURN_IF_ERROR(FromGrpcStatus(stub.GetStatus(&context, {}, &status)));
    if (status.groups(0).load().disk_kv_tokens() >= tokens) return absl::OkStatus();
    absl::SleepFor(absl::Milliseconds(50));
  }
  return absl::UnavailableError(
      "the prompts did not reach the disk; point TMPDIR at one with room");
}

// Makes the next read of these files come from the disk itself.
void DropFromPageCache(const std::string& folder) {
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    const FileDescriptor file(open(entry.path().c_str(), O_RDONLY | O_CLOEXEC));
    fdatasync(file.get());
    posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED);
  }
}

absl::StatusOr<Session> OpenWarm(const Target& target, const std::vector<std::string>& flags) {
  ASSIGN_OR_RETURN(Session session, Session::Open(target, flags));
  RETURN_IF_ERROR(session.Generate({.tokens = {1, 2, 3}, .max_tokens = 1}).status());
  return session;
}

absl::Status MeasureOnce(const Options& options, int64_t prompt_bytes, Report& report) {
  ASSIGN_OR_RETURN(const auto scratch, ScratchFolder::Create());
  const std::string& folder = scratch->path();
  const std::string room = absl::StrCat(4 * prompt_bytes);
  const std::vector<std::string> flags = {"--kv-tokens",       absl::StrCat(kPoolTokens),
                                          "--host-cache",      room,
                                          "--disk-cache",      folder,
                                          "--disk-cache-size", room};
  Prompt prompt;
  Call call = {.max_tokens = 1, .salt = FreshSalt()};
  Answer cold;
  double computing = 0;
  const auto add = [&](const std::string& tier, double seconds) {
    report.Add(tier + "_ttft_s", seconds);
    report.Add(tier + "_ttft_speedup", computing / seconds);
  };
  const auto time_hit = [&](const Session& session, const std::string& tier) -> absl::Status {
    ASSIGN_OR_RETURN(const Answer hit, session.Generate(call));
    add(tier, hit.first_token_seconds);
    report.Add(tier + "_cached_tokens", hit.cached_tokens);
    report.Add(tier + "_same_answer", hit.tokens == cold.tokens ? 1 : 0);
    return absl::OkStatus();
  };
  {
    ASSIGN_OR_RETURN(const Session session, OpenWarm(options.target, flags));
    RETURN_IF_ERROR(Describe(session, report).status());
    ASSIGN_OR_RETURN(prompt, MakePrompt(session));
    call.tokens = prompt.tokens;
    ASSIGN_OR_RETURN(cold, session.Generate(call));
    ASSIGN_OR_RETURN(
        const Answer evicting,
        session.Generate({.tokens = call.tokens, .max_tokens = 1, .salt = FreshSalt()}));
    computing = std::min(cold.first_token_seconds, evicting.first_token_seconds);
    report.Add("computed_ttft_s", computing);
    report.Add("prompt_tokens", cold.prompt_tokens);
    RETURN_IF_ERROR(time_hit(session, "host"));
    RETURN_IF_ERROR(AwaitDisk(session, cold.prompt_tokens + evicting.prompt_tokens));
  }
  DropFromPageCache(folder);
  ASSIGN_OR_RETURN(const Session session, OpenWarm(options.target, flags));
  RETURN_IF_ERROR(time_hit(session, "disk"));
  ASSIGN_OR_RETURN(const double with_modules, TimeModules(session, prompt, report));
  add("modules", with_modules);
  return absl::OkStatus();
}

absl::StatusOr<Report> RunTiers(const Options& options) {
  if (!options.target.server.empty()) {
    return absl::InvalidArgumentError("tiers restarts its worker, so it cannot take --server");
  }
  ASSIGN_OR_RETURN(const ModelConfig config, options.find_config());
  const int64_t prompt_bytes = int64_t{kPromptTokens} * 2 * config.layers * config.kv_heads *
                               config.head_dim *
                               SizeOf(options.group.kv_dtype.value_or(DType::kF16));
  Report report = {.name = "tiers",
                   .settings = {{"prompts", "generated: four documents and a question"},
                                {"kv_tokens", absl::StrCat(kPoolTokens)},
                                {"disk", fs::temp_directory_path()}}};
  for (int repeat = 1; repeat <= options.repeats; ++repeat) {
    Log(Severity::kInfo, "measuring", {{"repeat", repeat}, {"of", options.repeats}});
    RETURN_IF_ERROR(MeasureOnce(options, prompt_bytes, report));
  }
  return report;
}

const bool kTiersRegistered = Register("tiers", RunTiers);

}  // namespace
}  // namespace pando::bench
