// Extraction into a JSON Schema: what forced text gains, and what masks cost.

#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/log.h"
#include "base/prefix_hash.h"
#include "base/status_macros.h"
#include "tools/bench/bench.h"
#include "tools/bench/concurrently.h"

namespace pando::bench {
namespace {

constexpr int kMaxTokens = 400;

constexpr const char* kSchema = R"({
  "type": "object",
  "properties": {
    "full_name": {"type": "string", "maxLength": 40},
    "age": {"type": "integer", "minimum": 0, "maximum": 120},
    "city": {"type": "string", "maxLength": 30},
    "occupation": {"type": "string", "maxLength": 30},
    "employer": {"type": "string", "maxLength": 40},
    "years_of_experience": {"type": "integer", "minimum": 0, "maximum": 80},
    "marital_status": {"enum": ["single", "married", "divorced", "widowed"]},
    "number_of_children": {"type": "integer", "minimum": 0, "maximum": 20},
    "has_driving_license": {"type": "boolean"},
    "hobby": {"type": "string", "maxLength": 30}
  },
  "required": ["full_name", "age", "city", "occupation", "employer", "years_of_experience",
               "marital_status", "number_of_children", "has_driving_license", "hobby"],
  "additionalProperties": false
})";

// The same instruction and worked example, and then a made-up person.
std::string ExtractionPrompt(int person) {
  const auto pick = [person](const char* field, std::array<const char*, 4> options) {
    return options[StableHash(field, person) % options.size()];
  };
  return absl::StrFormat(
      "Turn each text into a JSON record.\n\n"
      "Text: Ana Silva, 41, has been a nurse for 15 years, now at Harbour Clinic in Porto. She is "
      "married with 2 children, drives, and enjoys sailing.\nJSON:\n"
      R"({"full_name": "Ana Silva", "age": 41, "city": "Porto", "occupation": "nurse", )"
      R"("employer": "Harbour Clinic", "years_of_experience": 15, "marital_status": "married", )"
      R"("number_of_children": 2, "has_driving_license": true, "hobby": "sailing"})"
      "\n\nText: %s %s, %d, works as a %s at %s in %s, with %d years of experience. She is %s, has "
      "%d children, %s, and enjoys %s.\nJSON:\n",
      pick("first", {"Mira", "Helen", "Yuki", "Amara"}),
      pick("last", {"Novak", "Brandt", "Okafor", "Larsen"}), 30 + person * 7 % 31,
      pick("job", {"teacher", "pilot", "chemist", "baker"}),
      pick("employer", {"Northwind", "Blue Valley School", "Atlas Works", "Green Mill"}),
      pick("city", {"Oslo", "Lagos", "Kyoto", "Denver"}), 2 + person % 9,
      pick("status", {"single", "married", "divorced", "widowed"}), person % 4,
      person % 2 == 0 ? "drives" : "does not drive",
      pick("hobby", {"chess", "hiking", "painting", "gardening"}));
}

enum Mode : uint8_t { kStepwise, kForced, kFree, kModes };

// Each mode has a cache of its own, which holds the instruction and no person.
absl::Status Compare(const Session& session, int people, int concurrency, const std::string& prefix,
                     Report& report) {
  std::array<std::string, kModes> salts;
  std::array<std::vector<Answer>, kModes> answers;
  std::array<double, kModes> seconds = {};
  std::vector<std::vector<int32_t>> prompts(people + 1);
  for (int person = 0; person <= people; ++person) {
    ASSIGN_OR_RETURN(prompts[person], session.Tokenize(ExtractionPrompt(person)));
  }
  const auto ask = [&](int mode, int person) -> absl::Status {
    Call call = {.tokens = prompts[person], .max_tokens = kMaxTokens, .salt = salts[mode]};
    if (mode == kFree) {
      call.max_tokens = static_cast<int>(answers[kStepwise][person].tokens.size());
    } else {
      call.json_schema = kSchema;
      call.forced_text = mode == kForced;
    }
    ASSIGN_OR_RETURN(answers[mode][person], session.Generate(call));
    return absl::OkStatus();
  };
  for (int mode = 0; mode < kModes; ++mode) {
    salts[mode] = FreshSalt();
    answers[mode].resize(people + 1);
    RETURN_IF_ERROR(ask(mode, people));
  }
  for (int first = 0; first < people; first += concurrency) {
    const int count = std::min(concurrency, people - first);
    for (int mode = 0; mode < kModes; ++mode) {
      ASSIGN_OR_RETURN(const double taken,
                       TimeConcurrently(count, count, [&](int i) { return ask(mode, first + i); }));
      seconds[mode] += taken;
    }
  }

  double same = 0;
  double tokens = 0;
  for (int person = 0; person < people; ++person) {
    if (answers[kForced][person].text == answers[kStepwise][person].text) ++same;
    tokens += static_cast<double>(answers[kStepwise][person].tokens.size());
  }
  report.Add(prefix + "speedup", seconds[kStepwise] / seconds[kForced]);
  report.Add(prefix + "constrained_over_free", seconds[kFree] / seconds[kStepwise]);
  report.Add(prefix + "requests_per_s", people / seconds[kForced]);
  report.Add(prefix + "same_answers", same / people);
  report.Add(prefix + "mean_output_tokens", tokens / people);
  return absl::OkStatus();
}

absl::StatusOr<Report> RunJson(const Options& options) {
  const int people = options.requests > 0 ? options.requests : 6;
  const int batch = options.concurrency > 0 ? options.concurrency : 8;
  Report report = {.name = "json",
                   .settings = {{"prompts", "generated: one example, and a person to extract"},
                                {"requests", absl::StrCat(people)},
                                {"batch", absl::StrCat(batch)}}};
  ASSIGN_OR_RETURN(const Session session, Session::Open(options.target));
  RETURN_IF_ERROR(Describe(session, report).status());
  for (int repeat = 1; repeat <= options.repeats; ++repeat) {
    Log(Severity::kInfo, "measuring", {{"repeat", repeat}, {"of", options.repeats}});
    RETURN_IF_ERROR(Compare(session, people, 1, "", report));
    RETURN_IF_ERROR(Compare(session, batch, batch, "batched_", report));
  }
  return report;
}

const bool kJsonRegistered = Register("json", RunJson);

}  // namespace
}  // namespace pando::bench
