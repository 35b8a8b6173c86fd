// What two of a worker's switches change: speculation its speed, and int8 weights its predictions.

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/format.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "base/utf8.h"
#include "tools/bench/bench.h"
#include "tools/bench/concurrently.h"
#include "tools/bench/prompts.h"

namespace pando::bench {
namespace {

using Tokens = std::vector<int32_t>;

constexpr int kNewTokens = 64;
constexpr int kCopiedRun = 4;

constexpr int kWindowTokens = 512;
constexpr int kWindows = 24;
constexpr int kFewestScoredTokens = 10'000;

// Of the output's runs of a few tokens, the share that the prompt or the earlier output has too.
double CopiedShare(const Tokens& prompt, std::span<const int32_t> output) {
  const int runs = static_cast<int>(output.size()) - kCopiedRun + 1;
  double copied = 0;
  for (int i = 0; i < runs; ++i) {
    const auto run = output.subspan(i, kCopiedRun);
    if (!std::ranges::search(prompt, run).empty() ||
        !std::ranges::search(output.first(i + kCopiedRun - 1), run).empty()) {
      ++copied;
    }
  }
  return copied / std::max(1, runs);
}

struct Decoded {
  double prompt_seconds = 0;
  double seconds = 0;
  std::vector<Tokens> outputs;
};

// Each request has a cache of its own, so none drafts from another's answer.
absl::Status Decode(const Session& session, std::span<const Tokens> prompts, Decoded& decoded) {
  const int count = static_cast<int>(prompts.size());
  const size_t first = decoded.outputs.size();
  decoded.outputs.resize(first + count);
  const std::string salt = FreshSalt();
  for (const int max_tokens : {0, kNewTokens}) {
    const auto ask = [&](int i) -> absl::Status {
      const Call call = {
          .tokens = prompts[i], .max_tokens = max_tokens, .salt = absl::StrCat(salt, "-", i)};
      ASSIGN_OR_RETURN(Answer answer, session.Generate(call));
      decoded.outputs[first + i] = std::move(answer.tokens);
      return absl::OkStatus();
    };
    ASSIGN_OR_RETURN(const double seconds, TimeConcurrently(count, count, ask));
    (max_tokens == 0 ? decoded.prompt_seconds : decoded.seconds) += seconds;
  }
  return absl::OkStatus();
}

// The sides take turns, `at_once` prompts at a time, and each goes first as often as the other.
absl::Status CompareDecoding(const Sides& sides, std::span<const Tokens> prompts, int at_once,
                             int turn, const std::string& name, Report& report) {
  std::array<Decoded, 2> decoded;
  for (size_t first = 0; first < prompts.size(); first += at_once, ++turn) {
    for (const int side : {turn % 2, 1 - turn % 2}) {
      RETURN_IF_ERROR(Decode(sides[side], prompts.subspan(first, at_once), decoded[side]));
    }
  }
  const auto& [on, off] = decoded;
  const auto count = static_cast<double>(prompts.size());
  double same = 0;
  double copied = 0;
  for (size_t i = 0; i < prompts.size(); ++i) {
    if (on.outputs[i] == off.outputs[i]) ++same;
    copied += CopiedShare(prompts[i], off.outputs[i]);
  }
  report.Add(name + "speedup", off.seconds / on.seconds);
  report.Add(name + "speedup_with_prompt",
             (off.prompt_seconds + off.seconds) / (on.prompt_seconds + on.seconds));
  report.Add(name + "tokens_per_s", count * kNewTokens / on.seconds);
  report.Add(name + "copied_share", copied / count);
  report.Add(name + "same_answers", same / count);
  return absl::OkStatus();
}

absl::StatusOr<Report> RunSpeculation(const Options& options) {
  const int alone = Or(options.requests, 4);
  const int batch = Or(options.concurrency, 8);
  ASSIGN_OR_RETURN(const Prompts copying, CopyingPrompts(options.data, std::max(alone, batch)));
  ASSIGN_OR_RETURN(const Prompts open, OpenPrompts(options.data, std::max(alone, batch)));
  Report report = {.name = "speculation",
                   .settings = {{"copy_prompts", copying.source},
                                {"open_prompts", open.source},
                                {"requests", absl::StrCat(alone)},
                                {"batch", absl::StrCat(batch)},
                                {"new_tokens", absl::StrCat(kNewTokens)}}};
  ASSIGN_OR_RETURN(const Sides sides, OpenSides(options, {"--no-speculation=false"}, {}, report));
  std::map<std::string, std::vector<Tokens>> tasks;
  for (size_t i = 0; i < copying.conversations.size(); ++i) {
    ASSIGN_OR_RETURN(tasks["copy_"].emplace_back(), sides[0].Tokenize(copying.conversations[i][0]));
    const Call chat = {.messages = {{"user", open.conversations[i][0]}}};
    ASSIGN_OR_RETURN(tasks["open_"].emplace_back(), sides[0].TokenizeMessages(chat));
  }
  for (int repeat = 1; repeat <= options.repeats; ++repeat) {
    Log(Severity::kInfo, "measuring", {{"repeat", repeat}, {"of", options.repeats}});
    for (const auto& [name, all] : tasks) {
      const std::span<const Tokens> prompts = all;
      RETURN_IF_ERROR(CompareDecoding(sides, prompts.first(alone), 1, repeat, name, report));
      RETURN_IF_ERROR(
          CompareDecoding(sides, prompts.first(batch), batch, repeat, "batched_" + name, report));
    }
  }
  return report;
}

absl::StatusOr<std::string> TextToScore(const Options& options) {
  if (options.text.empty()) {
    if (!options.data.empty()) return EnglishText(options.data);
    return absl::InvalidArgumentError("perplexity needs real text; give --text FILE or --data");
  }
  ASSIGN_OR_RETURN(std::string text, ReadFile(options.text));
  if (IsValidUtf8(text)) return text;
  return absl::InvalidArgumentError(options.text + " is not UTF-8 text; save it as that");
}

absl::Status ComparePerplexity(const Sides& sides, const Tokens& tokens, int windows,
                               Report& report) {
  std::array<std::vector<float>, 2> logprobs;
  for (int window = 0; window < windows; ++window) {
    const auto first = tokens.begin() + window * kWindowTokens;
    const Call call = {.tokens = Tokens(first, first + kWindowTokens),
                       .salt = FreshSalt(),
                       .prompt_logprobs = true};
    for (const int side : {0, 1}) {
      ASSIGN_OR_RETURN(const Answer answer, sides[side].Generate(call));
      if (answer.prompt_logprobs.size() != kWindowTokens - 1) {
        return absl::InternalError("the router did not score every token of a prompt");
      }
      logprobs[side].insert(logprobs[side].end(), answer.prompt_logprobs.begin(),
                            answer.prompt_logprobs.end());
    }
  }
  const auto count = static_cast<double>(logprobs[0].size());
  double loss = 0;
  double added_loss = 0;
  double squares = 0;
  for (size_t i = 0; i < logprobs[0].size(); ++i) {
    const double difference = logprobs[0][i] - logprobs[1][i];
    loss -= logprobs[0][i] / count;
    added_loss += difference / count;
    squares += difference * difference / count;
  }
  report.Add("scored_tokens", count);
  report.Add("perplexity", std::exp(loss));
  report.Add("int8_perplexity", std::exp(loss + added_loss));
  report.Add("perplexity_change", std::expm1(added_loss));
  report.Add("change_standard_error",
             std::sqrt(std::max(0.0, squares - added_loss * added_loss) / count));
  return absl::OkStatus();
}

absl::StatusOr<Report> RunPerplexity(const Options& options) {
  constexpr size_t kMostBytesInToken = 16;  // On average. It only bounds what is tokenized.
  ASSIGN_OR_RETURN(const std::string text, TextToScore(options));
  Report report = {.name = "perplexity",
                   .settings = {{"text", options.text.empty() ? "MT-Bench (LMSYS), GSM8K (OpenAI)"
                                                              : options.text},
                                {"window_tokens", absl::StrCat(kWindowTokens)}}};
  ASSIGN_OR_RETURN(const Sides sides,
                   OpenSides(options, {"--weights=stored"}, {"--weights=int8"}, report));
  const int wanted = Or(options.requests, kWindows);
  ASSIGN_OR_RETURN(
      const Tokens tokens,
      sides[0].Tokenize(ToValidUtf8(text.substr(0, kMostBytesInToken * kWindowTokens * wanted))));
  const int windows = std::min<int>(wanted, static_cast<int>(tokens.size()) / kWindowTokens);
  const int fewest = Or(options.requests, kFewestScoredTokens / (kWindowTokens - 1) + 1);
  if (windows < fewest) {
    return absl::InvalidArgumentError(
        absl::StrCat("the text has ", WithCommas(std::ssize(tokens)), " tokens, but ",
                     WithCommas(int64_t{fewest} * kWindowTokens), " are needed"));
  }
  for (int repeat = 0; repeat < options.repeats; ++repeat) {
    RETURN_IF_ERROR(ComparePerplexity(sides, tokens, windows, report));
  }
  return report;
}

const bool kSwitchesRegistered = Register("speculation", RunSpeculation) &&
                                 Register("perplexity", RunPerplexity, /*default_repeats=*/1);

}  // namespace
}  // namespace pando::bench
