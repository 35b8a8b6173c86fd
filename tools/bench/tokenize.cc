// What the router saves by remembering the tokens of a conversation that grows.

#include <ctime>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "text/chat.h"
#include "text/token_cache.h"
#include "tools/bench/bench.h"
#include "tools/bench/prompts.h"

namespace pando::bench {
namespace {

constexpr int kMessages = 200;
constexpr size_t kMessageBytes = 2000;
constexpr int kTimedTurns = 5;

double ThreadSeconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

absl::StatusOr<std::vector<ChatMessage>> Conversation(const Options& options, Report& report) {
  ASSIGN_OR_RETURN(const Prompts prompts, FewShotPrompts(options.data, 1000));
  report.settings["prompts"] = prompts.source;
  std::vector<ChatMessage> messages;
  for (size_t next = 0; messages.size() < kMessages;) {
    ChatMessage& message = messages.emplace_back(messages.size() % 2 == 0 ? "user" : "assistant");
    while (message.content.size() < kMessageBytes) {
      // Only a prompt's last question is its own. The number keeps a repeated one distinct.
      const std::string& prompt = prompts.conversations[next % prompts.conversations.size()][0];
      absl::StrAppend(&message.content, next++, prompt.substr(prompt.rfind("\n\n") + 1));
    }
  }
  return messages;
}

// `encode` gives the tokens of the conversation's first `count` messages.
template <typename Encode>
absl::Status TimeLastTurns(const std::string& name, Encode encode, Report& report) {
  TokenCache cache(size_t{64} << 20);
  const TokenMemo memo(cache, "");
  RETURN_IF_ERROR(encode(kMessages - 2 * kTimedTurns - 1, &memo).status());
  double anew = 0;
  double remembered = 0;
  for (int count = kMessages - 2 * kTimedTurns + 1; count < kMessages; count += 2) {
    const double start = ThreadSeconds();
    ASSIGN_OR_RETURN(const std::vector<int32_t> expected, encode(count, nullptr));
    const double middle = ThreadSeconds();
    ASSIGN_OR_RETURN(const std::vector<int32_t> tokens, encode(count, &memo));
    remembered += ThreadSeconds() - middle;
    anew += middle - start;
    if (tokens != expected) return absl::InternalError("remembered tokens differ from new ones");
    report.settings[name + "_tokens"] = absl::StrCat(tokens.size());
  }
  report.Add(name + "_anew_ms", anew / kTimedTurns * 1e3);
  report.Add(name + "_remembered_ms", remembered / kTimedTurns * 1e3);
  report.Add(name + "_speedup", anew / remembered);
  return absl::OkStatus();
}

absl::StatusOr<Report> RunTokenize(const Options& options) {
  if (options.weights_folder.empty()) {
    return absl::InvalidArgumentError(
        "bench tokenize reads a checkpoint's tokenizer; leave out --server and --random-weights");
  }
  ASSIGN_OR_RETURN(const TextFiles files, LoadTextFiles(options.weights_folder));
  ASSIGN_OR_RETURN(const auto tokenizer, Tokenizer::Create(files));
  const ChatTemplate chat(files, tokenizer);
  Report report = {.name = "tokenize"};
  ASSIGN_OR_RETURN(const std::vector<ChatMessage> messages, Conversation(options, report));

  const auto as_chat = [&](int count,
                           const TokenMemo* memo) -> absl::StatusOr<std::vector<int32_t>> {
    ASSIGN_OR_RETURN(RenderedChat rendered,
                     chat.Render(std::span(messages).first(count), {}, memo));
    return std::move(rendered.tokens);
  };
  const auto as_text = [&](int count, const TokenMemo* memo) {
    std::string text;
    for (int i = 0; i < count; ++i) text += messages[i].content;
    return tokenizer->Encode(text, /*add_special_tokens=*/true, memo);
  };
  for (int repeat = 0; repeat < options.repeats; ++repeat) {
    RETURN_IF_ERROR(TimeLastTurns("chat", as_chat, report));
    RETURN_IF_ERROR(TimeLastTurns("text", as_text, report));
  }
  return report;
}

const bool kTokenizeRegistered = Register("tokenize", RunTokenize);

}  // namespace
}  // namespace pando::bench
