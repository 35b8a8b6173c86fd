#include "cli/generation.h"

#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <iterator>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/format.h"
#include "base/status_macros.h"
#include "base/utf8.h"
#include "cli/terminal.h"
#include "google/protobuf/json/json.h"

namespace pando {
namespace {

absl::StatusOr<std::string> ReadText(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  if (!IsValidUtf8(text)) return absl::InvalidArgumentError(path + " is not UTF-8 text");
  return std::string(absl::StripPrefix(text, kByteOrderMark));
}

}  // namespace

std::vector<Flag> GenerationFlags::Flags() {
  return client.Before({
      {"--model", &model, "The served name, if there are several"},
      {"--system", &system, "A system message to begin the chat with"},
      {"--max-tokens", &max_tokens, "The longest answer"},
      {"--temperature", &temperature, "0 always takes the likeliest token"},
      {"--top-k", &top_k, "Sample from this many likeliest tokens. 0: from all"},
      {"--top-p", &top_p, "Sample from the likeliest tokens with this much probability", {}, 0, 1},
      {"--min-p", &min_p, "Leave out tokens below this share of the likeliest", {}, 0, 1},
      {"--repetition-penalty", &repetition_penalty, "Above 1, discourages tokens seen before"},
      {"--seed", &seed, "Makes sampling repeatable"},
      {"--stop", &stop, "End the answer before this text. Repeatable"},
      {"--ignore-eos", &ignore_eos, "Go on past the model's end token"},
      {"--regex", &regex, "Hold the answer to this regular expression"},
      {"--json-schema", &json_schema_file, "Hold the answer to the JSON Schema in this file"},
      {"--grammar", &grammar_file, "Hold the answer to the GBNF grammar in this file"},
      {"--choice", &choices, "Answer with one of these texts. Repeatable"},
      {"--cache-salt", &cache_salt, "Share cache entries only with requests that give the same"},
      {"--timeout", &timeout_seconds, "Seconds that one request may take. 0: no limit"},
  });
}

absl::StatusOr<v1::GenerateRequest> GenerationFlags::Request() const {
  if (!IsValidUtf8(model) || !IsValidUtf8(system) || !IsValidUtf8(cache_salt) ||
      !IsValidUtf8(regex) || !std::ranges::all_of(stop, IsValidUtf8) ||
      !std::ranges::all_of(choices, IsValidUtf8)) {
    return UsageError(
        "--model, --system, --stop, --regex, --choice and --cache-salt must be valid UTF-8");
  }
  v1::GenerateRequest request;
  request.set_model(model);
  request.set_cache_salt(cache_salt);
  if (!system.empty()) AddMessage("system", system, request);
  v1::Sampling& sampling = *request.mutable_sampling();
  sampling.set_max_tokens(max_tokens);
  sampling.set_temperature(static_cast<float>(temperature));
  sampling.set_top_k(top_k);
  sampling.set_top_p(static_cast<float>(top_p));
  sampling.set_min_p(static_cast<float>(min_p));
  sampling.set_repetition_penalty(static_cast<float>(repetition_penalty));
  sampling.set_ignore_eos(ignore_eos);
  if (seed >= 0) sampling.set_seed(seed);
  for (const std::string& text : stop) sampling.add_stop(text);
  for (const std::string& text : choices) sampling.add_choices(text);
  if (!regex.empty()) sampling.set_regex(regex);
  if (!json_schema_file.empty()) {
    ASSIGN_OR_RETURN(*sampling.mutable_json_schema(), ReadText(json_schema_file));
  }
  if (!grammar_file.empty()) {
    ASSIGN_OR_RETURN(*sampling.mutable_grammar(), ReadText(grammar_file));
  }
  return request;
}

absl::Duration GenerationFlags::Timeout() const {
  return timeout_seconds > 0 ? absl::Seconds(timeout_seconds) : absl::InfiniteDuration();
}

absl::StatusOr<std::string> ReadPrompt(const std::vector<std::string>& words,
                                       const std::string& other_flag) {
  std::string prompt = absl::StrJoin(words, " ");
  if (words.empty()) {
    if (isatty(STDIN_FILENO) != 0) {
      return UsageError("give a prompt as an argument or on standard input, or use " + other_flag);
    }
    prompt.assign(std::istreambuf_iterator<char>(std::cin), {});
    // The line's end is the file's or `echo`'s, not the prompt's.
    if (prompt.ends_with('\n')) prompt.resize(prompt.size() - (prompt.ends_with("\r\n") ? 2 : 1));
  }
  if (!IsValidUtf8(prompt)) return absl::InvalidArgumentError("the prompt is not valid UTF-8");
  return prompt;
}

void AddMessage(const std::string& role, const std::string& content, v1::GenerateRequest& request) {
  v1::Message& message = *request.add_messages();
  message.set_role(role);
  message.set_content(content);
}

absl::StatusOr<std::string> PrintAnswer(const Client& client, const v1::GenerateRequest& request,
                                        absl::Duration timeout,
                                        const std::function<bool()>& interrupted) {
  const absl::Time start = SteadyNow();
  absl::Time first = absl::InfiniteFuture();
  std::string text;
  v1::Usage usage;
  bool cut_short = false;
  const absl::StatusOr<std::string> worker =
      client.GenerateStream(request, timeout, [&](const v1::GenerateResponse& message) {
        if (interrupted()) return false;
        first = std::min(first, SteadyNow());
        usage.MergeFrom(message.usage());
        for (const v1::Choice& choice : message.choices()) {
          Print(choice.text());
          text += choice.text();
          cut_short |= choice.finish_reason() == v1::FINISH_REASON_LENGTH;
        }
        return true;
      });
  if (worker.ok() || !text.empty()) Print("\n");
  if (interrupted()) return text;
  if (!worker.ok()) return worker.status();
  Note(absl::StrFormat(
      "[%s of %s prompt tokens cached; first token in %.2f s; %s generated in %.2f s%s; worker %s]",
      WithCommas(usage.cached_tokens()), WithCommas(usage.prompt_tokens()),
      absl::ToDoubleSeconds(first - start), WithCommas(usage.completion_tokens()),
      absl::ToDoubleSeconds(SteadyNow() - start), cut_short ? ", cut at the length limit" : "",
      *worker));
  return text;
}

std::string ToJsonText(const google::protobuf::Message& message) {
  google::protobuf::json::PrintOptions options;
  options.preserve_proto_field_names = true;
  options.always_print_fields_with_no_presence = true;
  options.unquote_int64_if_possible = true;
  std::string text;
  // It can fail only for types that Pando's messages don't use.
  google::protobuf::json::MessageToJsonString(message, &text, options).IgnoreError();
  return text;
}

}  // namespace pando
