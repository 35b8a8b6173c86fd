#include "router/api/openai/responses.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "base/utf8.h"
#include "router/api/json/json_text.h"
#include "router/api/openai/logprobs.h"

namespace pando::router {
namespace {

constexpr const char* kNull = "null";

int64_t Characters(std::string_view text) { return std::ranges::count_if(text, StartsCharacter); }

const char* FinishJson(Finish finish, bool functions = false) {
  if (finish == Finish::kNotYet) return kNull;
  if (finish == Finish::kToolCalls) return functions ? R"("function_call")" : R"("tool_calls")";
  return finish == Finish::kStop ? R"("stop")" : R"("length")";
}

std::string StringIfAny(std::string_view text) { return text.empty() ? "" : JsonString(text); }

std::string FunctionJson(const ToolCall& call) {
  return JsonObject({{"name", StringIfAny(call.name)}, {"arguments", JsonString(call.arguments)}});
}

// The `count` choices with the highest log-probability for each token, the best first.
std::vector<Choice> Best(std::vector<Choice> choices, int count) {
  std::ranges::stable_sort(choices, std::greater(), [](const Choice& choice) {
    double sum = 0;
    for (const TokenLogprob& entry : choice.logprobs) sum += entry.logprob.value_or(0);
    return sum / std::max<double>(1, choice.logprobs.size());
  });
  choices.resize(count);
  for (int i = 0; i < count; ++i) choices[i].index = i;
  return choices;
}

std::string UsageJson(const Usage& usage) {
  return JsonObject({
      {"prompt_tokens", usage.prompt_tokens},
      {"completion_tokens", usage.completion_tokens},
      {"total_tokens", usage.prompt_tokens + usage.completion_tokens},
      {"prompt_tokens_details", JsonObject({{"cached_tokens", usage.cached_tokens},
                                            {"cache_write_tokens", usage.cache_write_tokens}})},
  });
}

}  // namespace

absl::StatusOr<Request> OpenAiTranslation::Read(std::string_view body) {
  ASSIGN_OR_RETURN(asked_, ReadGenerateBody(endpoint_, body));
  stream_ = asked_.request.stream;
  created_ = absl::ToUnixSeconds(absl::Now());
  return std::exchange(asked_.request, {});
}

std::string OpenAiTranslation::Whole(const Receipt& receipt, std::span<const Output> outputs) {
  std::string choices;
  for (const Output& output : outputs) {
    const bool ranks = std::ssize(output.choices) > asked_.choices;
    const auto best = ranks ? Best(output.choices, asked_.choices) : std::vector<Choice>();
    for (const Choice& choice : ranks ? best : output.choices) {
      absl::StrAppend(&choices, choices.empty() ? "" : ",", WriteChoice(output, choice));
    }
  }
  return Envelope(receipt, choices, UsageJson(receipt.usage));
}

std::string OpenAiTranslation::Events(const Receipt& receipt, const Output& output) {
  std::string events;
  const auto add = [&](const Choice& choice) {
    events += ServerSentEvent(
        Envelope(receipt, WriteChoice(output, choice), asked_.include_usage ? kNull : ""));
  };
  // The prompt comes once, but every choice starts with it. And OpenAI's clients can gather a
  // chat's choices and log-probabilities only if they open in order, and empty.
  const bool opens_chats =
      endpoint_ == Endpoint::kChat && (asked_.choices > 1 || asked_.logprobs) && progress_.empty();
  for (int index = 0; (output.echo || opens_chats) && index < asked_.choices; ++index) {
    add({.index = index});
  }
  for (const Choice& choice : output.choices) {
    if (!choice.text.empty() || !choice.logprobs.empty() || !choice.tool_calls.empty() ||
        choice.finish != Finish::kNotYet) {
      add(choice);
    }
  }
  return events;
}

std::string OpenAiTranslation::LastEvents(const Receipt& receipt) {
  return (asked_.include_usage ? ServerSentEvent(Envelope(receipt, "", UsageJson(receipt.usage)))
                               : "") +
         ServerSentEvent("[DONE]");
}

std::string OpenAiTranslation::WriteChoice(const Output& output, const Choice& choice) {
  Progress& progress = progress_[output.prompt * asked_.choices + choice.index];
  std::string json = endpoint_ == Endpoint::kChat ? ChatChoice(choice, progress)
                                                  : CompletionChoice(output, choice, progress);
  progress.begun = true;
  return json;
}

std::string OpenAiTranslation::CompletionChoice(const Output& output, const Choice& choice,
                                                Progress& progress) const {
  const std::string echo = progress.begun ? "" : output.echo.value_or("");
  std::string logprobs = kNull;
  if (asked_.logprobs) {
    std::vector<std::reference_wrapper<const TokenLogprob>> entries;
    if (!progress.begun) {
      entries.assign(output.prompt_logprobs.begin(), output.prompt_logprobs.end());
      // A start token or a leading space is among the tokens but not in the text.
      progress.characters = Characters(echo);
      for (const TokenLogprob& entry : entries) progress.characters -= Characters(entry.token);
    }
    entries.insert(entries.end(), choice.logprobs.begin(), choice.logprobs.end());
    const auto offset = [&](const TokenLogprob& entry) {
      const int64_t start = progress.characters;
      progress.characters += Characters(entry.token);
      return std::max<int64_t>(0, start);
    };
    logprobs = JsonObject({{"tokens", JsonList(entries, TokenJson)},
                           {"token_logprobs", JsonList(entries, LogprobJson)},
                           {"top_logprobs", JsonList(entries, TopLogprobsJson)},
                           {"text_offset", JsonList(entries, offset)}});
  }
  return JsonObject({{"index", output.prompt * asked_.choices + choice.index},
                     {"text", JsonString(echo + choice.text)},
                     {"logprobs", logprobs},
                     {"finish_reason", FinishJson(choice.finish)}});
}

std::string OpenAiTranslation::ChatChoice(const Choice& choice, const Progress& progress) const {
  const bool only_calls = choice.text.empty() && !choice.tool_calls.empty();
  const std::string message = JsonObject({
      {"role", progress.begun ? "" : R"("assistant")"},
      {"content", only_calls ? kNull : JsonString(choice.text)},
      {asked_.functions ? "function_call" : "tool_calls", CallsJson(choice)},
  });
  return JsonObject({
      {"index", choice.index},
      {stream_ ? "delta" : "message", message},
      {"logprobs", asked_.logprobs
                       ? JsonObject({{"content", JsonList(choice.logprobs, ChatLogprobJson)}})
                       : kNull},
      {"finish_reason", FinishJson(choice.finish, asked_.functions)},
  });
}

std::string OpenAiTranslation::CallsJson(const Choice& choice) const {
  if (choice.tool_calls.empty()) return "";
  if (asked_.functions) return FunctionJson(choice.tool_calls[0].call);
  return JsonList(choice.tool_calls, [&](const ToolCallPart& part) {
    return JsonObject({{"index", stream_ ? absl::StrCat(part.index) : ""},
                       {"id", StringIfAny(part.call.id)},
                       {"type", part.call.id.empty() ? "" : R"("function")"},
                       {"function", FunctionJson(part.call)}});
  });
}

std::string OpenAiTranslation::Envelope(const Receipt& receipt, const std::string& choices,
                                        const std::string& usage) const {
  const bool chat = endpoint_ == Endpoint::kChat;
  const char* chat_object = stream_ ? "chat.completion.chunk" : "chat.completion";
  return JsonObject({{"id", JsonString((chat ? "chatcmpl-" : "cmpl-") + receipt.request_id)},
                     {"object", JsonString(chat ? chat_object : "text_completion")},
                     {"created", created_},
                     {"model", JsonString(receipt.model)},
                     {"choices", absl::StrCat("[", choices, "]")},
                     {"usage", usage},
                     {"approximate", receipt.approximate ? "true" : ""}});
}

}  // namespace pando::router
