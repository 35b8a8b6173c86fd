#include "worker/service/run_request.h"

#include <algorithm>
#include <array>
#include <limits>
#include <string_view>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "pando/v1/worker.pb.h"
#include "worker/service/run_media.h"

namespace pando {
namespace {

constexpr int kMaxChoices = 128;
// A router adds a chat template's stop strings to its client's.
constexpr int kMaxStops = 128;
constexpr int kMaxStopBytes = 1024;
constexpr int kMaxPullAddressBytes = 1024;
constexpr int kMaxPins = 16;
constexpr int kMaxPinSeconds = 24 * 3600;
constexpr double kLargestInt = std::numeric_limits<int32_t>::max();

// Keeps the first complaint, so that fields can be read one after another.
class Checker {
 public:
  template <typename T>
  T InRange(std::string_view what, T value, double lowest, double highest) {
    const auto number = static_cast<double>(value);
    if (status_.ok() && !(number >= lowest && number <= highest)) {  // A NaN fails too.
      status_ =
          absl::InvalidArgumentError(absl::StrCat(what, " is ", value, " but must be from ", lowest,
                                                  " to ", static_cast<int64_t>(highest)));
    }
    return value;
  }

  std::vector<int32_t> Tokens(std::string_view what,
                              const google::protobuf::RepeatedField<int32_t>& tokens, int limit) {
    for (const int32_t token : tokens) InRange(what, token, 0, limit - 1);
    return {tokens.begin(), tokens.end()};
  }

  std::string Namespace(const std::string& name) {
    InRange("the length of cache_namespace", name.size(), 0, kMaxNamespaceBytes);
    if (status_.ok() && name.starts_with(kPrivateNamespace)) {
      status_ = absl::InvalidArgumentError("cache_namespace starts with the byte 0xFF");
    }
    return name;
  }

  const absl::Status& status() const { return status_; }

 private:
  absl::Status status_;
};

SampleRequest ReadDrawSettings(const v1::Sampling& in, Checker& check) {
  SampleRequest out;
  out.temperature =
      in.has_temperature() ? check.InRange("temperature", in.temperature(), 0, 100) : 1;
  out.top_k = std::max(0, check.InRange("top_k", in.top_k(), -1, kLargestInt));
  if (in.has_top_p()) out.top_p = check.InRange("top_p", in.top_p(), 0, 1);
  out.min_p = check.InRange("min_p", in.min_p(), 0, 1);
  out.presence_penalty = check.InRange("presence_penalty", in.presence_penalty(), -2, 2);
  out.frequency_penalty = check.InRange("frequency_penalty", in.frequency_penalty(), -2, 2);
  if (in.has_repetition_penalty()) {
    out.repetition_penalty =
        check.InRange("repetition_penalty", in.repetition_penalty(), 0.01F, 100);
  }
  if (in.has_logprobs())
    out.top_logprobs = check.InRange("logprobs", in.logprobs(), 0, kMaxTopLogprobs);
  return out;
}

void ReadSampling(const v1::Sampling& in, const ServedModel& model, Checker& check,
                  ParsedRun& run) {
  RequestSpec& spec = run.spec;
  spec.sampling = ReadDrawSettings(in, check);
  spec.seed = in.seed();
  if (in.has_n()) spec.choices = check.InRange("n", in.n(), 1, kMaxChoices);
  if (in.has_max_tokens())
    spec.max_tokens = check.InRange("max_tokens", in.max_tokens(), 0, kLargestInt);
  if (in.has_prompt_logprobs_from()) {
    spec.score_prompt_from =
        check.InRange("prompt_logprobs_from", in.prompt_logprobs_from(), 0, kLargestInt);
  }
  for (const auto& [token, bias] : in.logit_bias()) {
    spec.biases.push_back(
        {.token = check.InRange("a token id in logit_bias", token, 0, model.sampleable_tokens - 1),
         .bias = check.InRange("a value of logit_bias", bias, -100, 100)});
  }
  check.InRange("the number of stop strings", in.stop_size(), 0, kMaxStops);
  for (const std::string& stop : in.stop()) {
    check.InRange("the length of a stop string", stop.size(), 1, kMaxStopBytes);
    run.text.stop_strings.push_back(stop);
  }
  // A constraint that is complete ends the output even so.
  if (!in.ignore_eos() || run.constraint) run.text.end_tokens = model.end_tokens;
}

std::optional<ConstraintSpec> ReadConstraint(const v1::RunRequest& request, Checker& check) {
  using Kind = ConstraintSpec::Kind;
  const v1::Sampling& in = request.sampling();
  const std::array given = {in.has_regex(), in.has_json_schema(), in.has_grammar(),
                            !in.choices().empty()};
  if (check.InRange("the number of constraints", std::ranges::count(given, true), 0, 1) == 0) {
    return std::nullopt;
  }
  ConstraintSpec spec = {.kind = Kind::kChoices,
                         .choices = {in.choices().begin(), in.choices().end()},
                         .starts_text = request.starts_text(),
                         .forced_text = !in.has_forced_text() || in.forced_text(),
                         .ends_late = in.ignore_eos()};
  if (in.has_regex()) std::tie(spec.kind, spec.text) = std::pair(Kind::kRegex, in.regex());
  if (in.has_grammar()) std::tie(spec.kind, spec.text) = std::pair(Kind::kGrammar, in.grammar());
  if (in.has_json_schema()) {
    std::tie(spec.kind, spec.text) = std::pair(Kind::kJsonSchema, in.json_schema());
  }
  for (const v1::GrammarRule& rule : request.grammar_rules()) {
    if (rule.has_json_schema()) {
      spec.rules.push_back({rule.name(), Kind::kJsonSchema, rule.json_schema()});
    } else if (rule.has_regex()) {
      spec.rules.push_back({rule.name(), Kind::kRegex, rule.regex()});
    } else {
      spec.rules.push_back({rule.name(), Kind::kTextWithout, rule.text_without()});
    }
  }
  return spec;
}

void ReadPins(const v1::RunRequest& request, Checker& check, RequestSpec& spec) {
  spec.tenant = request.tenant();
  check.InRange("the number of pins", request.pins_size(), 0,
                request.layout().empty() ? kMaxPins : 0);
  int shortest = 1;
  for (const v1::Pin& pin : request.pins()) {
    shortest = check.InRange("a pin's length", pin.tokens(), shortest, request.prompt_size());
    const int seconds = check.InRange("a pin's seconds", pin.seconds(), 1, kMaxPinSeconds);
    spec.pins.push_back({.tokens = pin.tokens(), .life = absl::Seconds(seconds)});
  }
}

// Turns the prompt and its pins from tokens into keys.
absl::Status ReadPictures(v1::RunRequest& request, const ServedModel& model, ParsedRun& run) {
  if (model.processor == nullptr) {
    return absl::InvalidArgumentError(model.name + " is a text model, and takes no pictures");
  }
  if (!request.layout().empty()) {
    return absl::InvalidArgumentError("a prompt with modules cannot have pictures");
  }
  RequestSpec& spec = run.spec;
  ASSIGN_OR_RETURN(spec.media, ReadSpans(request));
  ASSIGN_OR_RETURN(run.media, TakeMedia(request, spec.media, *model.processor));
  for (const MediaSpan& span : spec.media) spec.placeholders.push_back(spec.prompt[span.offset]);
  spec.prompt = CacheKeys(spec.prompt, spec.media);
  for (PinSpec& pin : spec.pins) pin.tokens = KeysOfTokens(pin.tokens, spec.media);
  return absl::OkStatus();
}

absl::Status CheckFingerprint(uint64_t fingerprint, const ServedModel& model) {
  if (fingerprint == model.fingerprint) return absl::OkStatus();
  return absl::UnavailableError("the prompt was tokenized for other weights or text files");
}

}  // namespace

absl::Status AddLayout(const v1::AddLayoutRequest& request, const ServedModel& model,
                       Layouts& layouts) {
  RETURN_IF_ERROR(CheckFingerprint(request.fingerprint(), model));
  Checker check;
  Layout layout = {.cache_namespace = check.Namespace(request.cache_namespace()),
                   .id = request.layout(),
                   .tenant = request.tenant()};
  const int context = model.group.executor->limits().max_context;
  check.InRange("the number of modules", request.modules_size(), 1, context);
  int64_t tokens = 0;
  for (const v1::LayoutModule& module : request.modules()) {
    tokens += check.InRange("a module's tokens", module.tokens_size(), 1, context);
    layout.modules.push_back({module.name(), check.Tokens("a token id in a module", module.tokens(),
                                                          model.group.vocabulary_size)});
  }
  check.InRange("the number of tokens in the layout", tokens, 1, context - 1);
  RETURN_IF_ERROR(check.status());
  layouts.Add(std::move(layout));
  return absl::OkStatus();
}

absl::StatusOr<ParsedRun> ParseRunRequest(v1::RunRequest& request, const ServedModel& model,
                                          Layouts& layouts) {
  RETURN_IF_ERROR(CheckFingerprint(request.fingerprint(), model));
  if (request.prompt().empty()) return absl::InvalidArgumentError("prompt is empty");

  Checker check;
  ParsedRun run = {
      .text = {.tokenizer = model.tokenizer.get(), .starts_text = request.starts_text()},
      .constraint = ReadConstraint(request, check)};
  const int vocabulary = model.group.vocabulary_size;
  run.spec.prompt = check.Tokens("a token id in the prompt", request.prompt(), vocabulary);
  run.spec.cache_namespace = check.Namespace(request.cache_namespace());
  run.text.shown_tokens = check.Tokens("a shown token", request.shown_tokens(), vocabulary);
  run.spec.recurrence = {
      .tokens = check.InRange("seen_tokens", request.seen_tokens(), 0, kLargestInt),
      .times = check.InRange("seen_times", request.seen_times(), 0, kLargestInt)};
  run.spec.interrupted = request.interrupted();
  check.InRange("the number of shown tokens", request.shown_tokens_size(), 0, vocabulary);
  check.InRange("the length of tenant", request.tenant().size(), 0, kMaxNamespaceBytes);
  check.InRange("the length of pull.address", request.pull().address().size(), 0,
                kMaxPullAddressBytes);
  ReadPins(request, check, run.spec);
  ReadSampling(request.sampling(), model, check, run);
  check.InRange("the number of resumed choices", request.resume_size(), 0, run.spec.choices);
  RETURN_IF_ERROR(check.status());

  const int context = model.group.executor->limits().max_context;
  for (const v1::Resumption& resume : request.resume()) {
    check.InRange("the number of resumed tokens", resume.token_ids_size(), 0, context);
    run.spec.earlier_outputs.push_back(
        {.tokens = check.Tokens("a resumed token id", resume.token_ids(), vocabulary)});
    run.text.delivered_bytes.push_back(
        check.InRange("text_offset", resume.text_offset(), 0, kLargestInt));
  }
  RETURN_IF_ERROR(check.status());
  if (!request.media().empty()) RETURN_IF_ERROR(ReadPictures(request, model, run));
  if (!request.layout().empty()) {
    const std::vector<std::string> names(request.modules().begin(), request.modules().end());
    RETURN_IF_ERROR(layouts.Pick(request.layout(), names, run.spec));
  }
  run.pull = {request.pull().address(), request.pull().tokens()};
  return run;
}

}  // namespace pando
