#include <algorithm>
#include <chrono>
#include <filesystem>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/format.h"
#include "base/json.h"
#include "base/status_macros.h"
#include "cli/command.h"
#include "cli/grammar_walk.h"
#include "grammar/compile.h"
#include "grammar/schema/document.h"
#include "grammar/schema/json_schema.h"
#include "net/hub.h"

namespace pando {
namespace {

using grammar::JsonNode;

struct Case {
  int line;
  absl::Status unreadable;  // The line is JSON, but past a limit or with a repeated key.
  std::string kind;
  std::string source;
  std::vector<std::string> texts;
};

struct Outcome {
  absl::Status compiled;
  absl::Status walked;
  double compile_us = 0;
  std::vector<bool> accepted;
  std::vector<double> mask_us;
  std::vector<std::string> samples;
};

absl::StatusOr<Case> ReadCase(std::string_view line) {
  Case result;
  const auto document = grammar::JsonDocument::Parse(line, std::numeric_limits<size_t>::max());
  if (!document.ok()) {
    if (!Json::accept(line)) return document.status();
    result.unreadable = document.status();
    return result;
  }
  const JsonNode& root = (*document)->root();
  int constraints = 0;
  for (const std::string_view kind : {"regex", "json_schema", "grammar"}) {
    const JsonNode* source = root.Find(kind);
    if (source == nullptr || source->kind == JsonNode::Kind::kNull) continue;
    if (kind != "json_schema" && !source->is_string()) return source->Error("must be a string");
    result.kind = kind;
    result.source = source->is_string() ? source->text : source->Dump();
    ++constraints;
  }
  if (constraints != 1) {
    return absl::InvalidArgumentError(
        "a case is an object with exactly one of regex, json_schema and grammar");
  }
  if (const JsonNode* texts = root.Find("texts")) {
    if (!texts->is_array()) return texts->Error("must be a list of strings");
    for (const JsonNode* text : texts->children) {
      if (!text->is_string()) return text->Error("must be a string");
      result.texts.push_back(text->text);
    }
  }
  return result;
}

absl::StatusOr<std::vector<Case>> ReadCases(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string file, ReadFile(path));
  if (file.find('\0') != std::string::npos) {
    return absl::InvalidArgumentError(path + " is not UTF-8 text; save it as that");
  }
  std::vector<Case> cases;
  int number = 0;
  for (const std::string_view line : absl::StrSplit(file, '\n')) {
    ++number;
    if (absl::StripAsciiWhitespace(line).empty()) continue;
    absl::StatusOr<Case> read = ReadCase(line);
    if (!read.ok()) return WithContext(read.status(), absl::StrCat(path, ", line ", number));
    read->line = number;
    cases.push_back(*std::move(read));
  }
  return cases;
}

absl::StatusOr<std::shared_ptr<const grammar::Grammar>> Compile(const Case& one,
                                                                const GrammarWalker& walker) {
  RETURN_IF_ERROR(one.unreadable);
  if (one.kind == "regex") return grammar::CompileRegex(walker.vocabulary(), one.source);
  if (one.kind == "grammar") return grammar::CompileGbnf(walker.vocabulary(), one.source);
  return grammar::CompileJsonSchema(walker.vocabulary(), one.source);
}

Json MessageOrNull(const absl::Status& status) {
  return status.ok() ? Json() : Json(status.message());
}

void PrintCase(const Case& one, const Outcome& outcome) {
  if (!outcome.compiled.ok()) {
    absl::PrintF("line %d: refused: %s\n", one.line, outcome.compiled.message());
    return;
  }
  absl::PrintF("line %d: compiled in %.0f µs", one.line, outcome.compile_us);
  if (std::vector<double> times = outcome.mask_us; !times.empty()) {
    std::ranges::sort(times);
    absl::PrintF("; a mask took %.1f µs at the median, and %.1f at most", times[times.size() / 2],
                 times.back());
  }
  absl::PrintF("\n");
  for (size_t i = 0; i < one.texts.size(); ++i) {
    absl::PrintF("  %s  %s\n", outcome.accepted[i] ? "accepted" : "rejected",
                 DumpJson(one.texts[i]));
  }
  for (const std::string& text : outcome.samples) absl::PrintF("  sample    %s\n", DumpJson(text));
  if (!outcome.walked.ok()) absl::PrintF("  a step failed: %s\n", outcome.walked.message());
}

class GrammarCommand final : public Command {
 public:
  std::string Summary() const override {
    return "Compile regexes, JSON Schemas and grammars, and try texts against them";
  }

  std::vector<Flag> Flags() override {
    return {{"--model", &model_, "A hub id or a folder. Only its tokenizer is read"},
            {"--revision", &revision_, "A hub model's branch, tag or commit"},
            {"--cases", &cases_,
             "A .jsonl file. Each line has one of regex, json_schema or grammar, and texts"},
            {"--samples", &samples_, "Random walks through each case's masks", {}, 0, 100'000},
            {"--seed", &seed_, "For the random walks"},
            {"--json", &json_, "Print one JSON object"}};
  }

  absl::Status Run() override {
    if (cases_.empty()) return UsageError("--cases is required");
    ASSIGN_OR_RETURN(const std::vector<Case> cases, ReadCases(cases_));
    ASSIGN_OR_RETURN(auto tokenizer, LoadTokenizer());
    GrammarWalker walker(std::move(tokenizer));
    Json results = Json::array();
    for (const Case& one : cases) {
      const Outcome outcome = Try(one, walker);
      if (!json_) {
        PrintCase(one, outcome);
        continue;
      }
      results.push_back({{"error", MessageOrNull(outcome.compiled)},
                         {"step_error", MessageOrNull(outcome.walked)},
                         {"accepted", outcome.accepted},
                         {"compile_us", outcome.compile_us},
                         {"mask_us", outcome.mask_us},
                         {"samples", outcome.samples}});
    }
    if (json_) absl::PrintF("%s\n", DumpJson({{"cases", std::move(results)}}));
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<std::shared_ptr<const Tokenizer>> LoadTokenizer() const {
    LocalModel local = {.folder = model_};
    if (std::error_code error; !std::filesystem::is_directory(model_, error)) {
      ASSIGN_OR_RETURN(local, ResolveModel({model_, revision_, ModelParts::kText}));
    }
    ASSIGN_OR_RETURN(const TextFiles files, LoadTextFiles(local.folder));
    return Tokenizer::Create(files);
  }

  Outcome Try(const Case& one, GrammarWalker& walker) const {
    Outcome outcome = {.accepted = std::vector<bool>(one.texts.size())};
    const auto start = std::chrono::steady_clock::now();
    const auto compiled = Compile(one, walker);
    std::optional<grammar::Matcher> matcher;
    if (compiled.ok()) matcher.emplace(*compiled);
    const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
    outcome.compile_us = took.count();
    outcome.compiled = compiled.status();
    if (!matcher) return outcome;

    for (size_t i = 0; i < one.texts.size(); ++i) {
      const absl::StatusOr<bool> accepted = walker.Accepts(*matcher, one.texts[i], outcome.mask_us);
      outcome.walked.Update(accepted.status());
      outcome.accepted[i] = accepted.value_or(false);
    }
    std::seed_seq seeds = {seed_, one.line};
    std::mt19937 random(seeds);
    for (int i = 0; i < samples_; ++i) {
      const auto sample = walker.Sample(*matcher, random);
      outcome.walked.Update(sample.status());
      if (sample.ok() && sample->has_value()) outcome.samples.push_back(**sample);
    }
    return outcome;
  }

  std::string model_;
  std::string revision_;
  std::string cases_;
  int samples_ = 0;
  int seed_ = 0;
  bool json_ = false;
};

const bool kGrammarRegistered = RegisterCommand<GrammarCommand>("grammar");

}  // namespace
}  // namespace pando
