// Ten short questions about a picture, the tower's speed, and memory over many pictures.

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "tools/bench/bench.h"
#include "tools/bench/concurrently.h"
#include "tools/bench/costs.h"
#include "tools/bench/scratch_folder.h"
#include "tools/bench/vision_inputs.h"
#include "worker/executor/tower_timing.h"

namespace pando::bench {
namespace {

constexpr std::array kQuestions = {"What is in this picture?",
                                   "Which colour covers most of it?",
                                   "How many circles are there?",
                                   "Is it a photograph or a drawing?",
                                   "Where is its brightest part?",
                                   "Does it show any people?",
                                   "Give it a title.",
                                   "Can you read any text in it?",
                                   "Describe its top left corner.",
                                   "Would it suit a book cover?"};
constexpr int kAsked = kQuestions.size();
constexpr int kCaptionTokens = 8;
// In the test of memory, each cache holds about so many pictures.
constexpr int kCachedPictures = 2;

struct PicturePass {
  double seconds = 0;
  std::array<Answer, kAsked> answers;

  double Sum(int Answer::* count) const {
    double sum = 0;
    for (const Answer& answer : answers) sum += answer.*count;
    return sum;
  }
};

// All questions at once. With `cache`, the picture starts cold all the same.
absl::StatusOr<PicturePass> AskAbout(const Session& session, const std::string& picture, bool cache,
                                     int concurrency) {
  PicturePass pass;
  const std::string shared_salt = FreshSalt();
  const auto ask = [&](int i) -> absl::Status {
    const std::string salt = cache ? shared_salt : FreshSalt();
    const Call call = {.messages = {{"user", kQuestions[i]}},
                       .max_tokens = kCaptionTokens,
                       .salt = salt,
                       .picture = WithComment(picture, salt)};
    ASSIGN_OR_RETURN(pass.answers[i], session.Generate(call));
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(pass.seconds, TimeConcurrently(kAsked, concurrency, ask));
  return pass;
}

absl::StatusOr<Answer> AskOnce(const Session& session, int seed, const std::string& salt) {
  return session.Generate({.messages = {{"user", kQuestions[0]}},
                           .max_tokens = 1,
                           .salt = salt,
                           .picture = DrawPicture(seed)});
}

absl::Status ComparePictureWithNoCache(const Session& session, const Options& options, int repeat,
                                       Report& report) {
  const int pictures = Or(options.requests, 1);
  const int concurrency = Or(options.concurrency, kAsked);
  double seconds = 0;
  double seconds_without = 0;
  for (int i = 0; i < pictures; ++i) {
    const std::string picture = DrawPicture(repeat * pictures + i);
    ASSIGN_OR_RETURN(const PicturePass cached, AskAbout(session, picture, true, concurrency));
    ASSIGN_OR_RETURN(const PicturePass plain, AskAbout(session, picture, false, concurrency));
    seconds += cached.seconds;
    seconds_without += plain.seconds;
    double same = 0;
    for (int q = 0; q < kAsked; ++q)
      same += cached.answers[q].tokens == plain.answers[q].tokens ? 1 : 0;
    const double prompt_tokens = cached.Sum(&Answer::prompt_tokens);
    report.Add("same_answers", same / kAsked);
    report.Add("mean_prompt_tokens", prompt_tokens / kAsked);
    report.Add("hit_rate", cached.Sum(&Answer::cached_tokens) / prompt_tokens);
  }
  report.Add("speedup", seconds_without / seconds);
  report.Add("requests_per_s", pictures * kAsked / seconds);
  report.Add("requests_per_s_without_cache", pictures * kAsked / seconds_without);
  return absl::OkStatus();
}

absl::Status MeasureTower(const Options& options, const Facts& facts, int kv_tokens,
                          Report& report) {
  GroupOptions group = options.group;
  group.kv_tokens = kv_tokens;
  const int ranks = IsGpu(facts) ? group.tp : 1;
  for (int repeat = 0; repeat < options.repeats; ++repeat) {
    ASSIGN_OR_RETURN(const TowerSpeed tower, TimeTower(group, absl::Seconds(1.5)));
    ASSIGN_OR_RETURN(const double peak, MeasurePeakFlops(options, facts));
    report.Add("tower_of_peak", tower.flops_per_second / peak / ranks);
    report.Add("tower_tile_s", tower.seconds_per_tile);
    report.Add("tower_tile_gflop", tower.tile_flops / 1e9);
    report.Add("peak_gflop_per_s", peak / 1e9);
  }
  return absl::OkStatus();
}

// The caches are small, so that they are full after the first few pictures.
absl::Status WatchMemory(const Options& options, int prompt_tokens, Report& report) {
  const int settling = 2 * kCachedPictures;
  const int pictures = std::max(settling + 1, Or(options.pictures, 16));
  ASSIGN_OR_RETURN(const ModelConfig config, options.find_config());
  const int64_t rows = int64_t{kCachedPictures} * prompt_tokens;
  const std::vector<std::string> flags = {
      absl::StrCat("--kv-tokens=", rows + 64),
      absl::StrCat("--encoder-cache=", rows * config.hidden * sizeof(float))};
  ASSIGN_OR_RETURN(const Session session, Session::Open(options.target, flags));
  const std::string salt = FreshSalt();
  const int early = std::max(settling, pictures / 10);
  std::vector<double> resident;
  for (int seed = 0; seed < pictures; ++seed) {
    if (seed % 100 == 0)
      Log(Severity::kInfo, "watching memory", {{"picture", seed}, {"of", pictures}});
    RETURN_IF_ERROR(AskOnce(session, seed, salt).status());
    resident.push_back(
        (MemoryOf(*session.worker(), "VmRSS:") + MemoryOf(*session.router(), "VmRSS:")) / 1e6);
  }
  report.settings["memory"] = absl::StrCat("of the worker and the router, after ", early, " and ",
                                           pictures, " different pictures");
  report.Add("memory_early_mb", resident[early - 1]);
  report.Add("memory_last_mb", resident.back());
  report.Add("memory_most_mb", std::ranges::max(resident));
  report.Add("memory_growth_mb", resident.back() - resident[early - 1]);
  return absl::OkStatus();
}

absl::StatusOr<Report> Measure(const Options& options) {
  Report report = {.name = "vision",
                   .settings = {{"pictures", "generated: JPEG, 640 by 480"},
                                {"questions", absl::StrCat(kAsked, " a picture")},
                                {"new_tokens", absl::StrCat(kCaptionTokens)}}};
  Facts facts;
  Answer first;
  {
    ASSIGN_OR_RETURN(const Session session, Session::Open(options.target));
    ASSIGN_OR_RETURN(facts, Describe(session, report));
    ASSIGN_OR_RETURN(first, AskOnce(session, -1, FreshSalt()));  // To warm up.
    for (int repeat = 1; repeat <= options.repeats; ++repeat) {
      Log(Severity::kInfo, "measuring", {{"repeat", repeat}, {"of", options.repeats}});
      RETURN_IF_ERROR(ComparePictureWithNoCache(session, options, repeat, report));
    }
  }
  if (!options.target.server.empty()) return report;
  RETURN_IF_ERROR(MeasureTower(options, facts, first.prompt_tokens, report));
  RETURN_IF_ERROR(WatchMemory(options, first.prompt_tokens, report));
  return report;
}

absl::StatusOr<Report> RunVision(const Options& given) {
  if (!given.default_model || !given.target.server.empty()) return Measure(given);
  ASSIGN_OR_RETURN(const auto scratch, ScratchFolder::Create());
  const std::string& folder = scratch->path();
  RETURN_IF_ERROR(WriteVisionShape(folder));
  Options options = given;
  options.group.model_folder = folder;
  options.group.random_weights = true;
  options.find_config = [&] { return LoadModelConfig(folder); };
  std::vector<std::string>& flags = options.target.worker.arguments;
  flags.insert(flags.end(), {"--model=" + folder, "--random-weights"});
  ASSIGN_OR_RETURN(Report report, Measure(options));
  report.settings["model"] = kVisionShape;
  report.settings["weights"] = "random";
  return report;
}

const bool kVisionRegistered = Register("vision", RunVision);

}  // namespace
}  // namespace pando::bench
