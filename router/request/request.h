#ifndef PANDO_ROUTER_REQUEST_REQUEST_H_
#define PANDO_ROUTER_REQUEST_REQUEST_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "text/chat.h"

// A request and its answer, whichever API carried them. inference.proto describes the fields.

namespace pando::router {

// A rule that Constraint::grammar names and does not define.
struct GrammarRule {
  enum class Kind { kJsonSchema, kRegex, kTextWithout };

  std::string name;
  Kind kind = Kind::kJsonSchema;
  std::string body;
};

// At most one of the first four is set.
struct Constraint {
  std::optional<std::string> regex;
  std::optional<std::string> json_schema;
  std::optional<std::string> grammar;
  std::optional<std::vector<std::string>> choices;
  std::vector<GrammarRule> rules;
  bool forced_text = true;
};

struct Sampling {
  std::optional<int> max_tokens;
  std::optional<float> temperature;
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> presence_penalty;
  std::optional<float> frequency_penalty;
  std::optional<float> repetition_penalty;
  std::map<int32_t, float> logit_bias;
  std::optional<uint64_t> seed;
  std::vector<std::string> stop;
  bool ignore_eos = false;
  int n = 1;
  std::optional<int> logprobs;
  std::optional<int> prompt_logprobs_from;
  Constraint constraint;
};

struct ToolChoice {
  enum class Mode { kAuto, kNone, kRequired };

  Mode mode = Mode::kAuto;
  std::string name;  // If not empty, this tool must be called.
  bool parallel = true;
  std::vector<std::string> allowed;  // If not empty, only these tools may be called.
};

// The end of a prefix to pin.
struct Breakpoint {
  enum class After { kPrompt, kTool, kMessage };

  After after = After::kPrompt;
  int index = 0;                // Of the tool or the message.
  std::optional<size_t> bytes;  // Into the message's content. Unset: all of the message.
  int seconds = 300;
  int media = 0;  // With `bytes`: how many of the message's media stand before it.
};

using Prompt = std::variant<std::string, std::vector<int32_t>, std::vector<ChatMessage>>;

struct PromptOptions {
  bool add_special_tokens = true;  // For a text.
  ChatOptions chat;                // For messages.
  // For texts and token ids: one for each placeholder token, in order within each kind.
  std::vector<Media> media;
  // How many of `media` each prompt takes, in turn. Empty: there is one prompt, or no media.
  std::vector<int> media_counts;
};

class DeathToll;

struct Request {
  std::string model;            // Empty: the only one.
  std::vector<Prompt> prompts;  // Each is routed and answered by itself.
  PromptOptions prompt_options;
  // If set, there is one prompt, and an answer for each candidate with its tokens'
  // log-probabilities as `prompt_logprobs`.
  std::optional<std::vector<std::string>> candidates;
  Sampling sampling;
  ToolChoice tool_choice;  // Among prompt_options.chat.tools.
  std::vector<Breakpoint> breakpoints;
  std::string layout;
  std::vector<std::string> modules;
  std::string tenant;  // Set by the relay, from the key.
  std::string cache_salt;
  bool echo = false;
  bool stream = false;
  bool continues = false;           // Set by the relay: it is part of an errand.
  std::shared_ptr<DeathToll> toll;  // Set if it shares one with other calls of a program.
};

struct TokenLogprob {
  int32_t token_id = 0;
  std::optional<float> logprob;
  std::string token;  // Bytes, which need not be whole characters.
  std::vector<TokenLogprob> top;
};

enum class Finish { kNotYet, kStop, kLength, kToolCalls };

// In a stream, what is new of a call: only its first part has the id and the name.
struct ToolCallPart {
  int index = 0;
  ToolCall call;
};

struct Choice {
  int index = 0;
  std::string text;
  Finish finish = Finish::kNotYet;
  std::vector<int32_t> token_ids;
  std::vector<TokenLogprob> logprobs;
  std::optional<std::string> stop_string;
  std::vector<ToolCallPart> tool_calls;
};

struct Usage {
  int prompt_tokens = 0;
  int cached_tokens = 0;
  int completion_tokens = 0;
  int cache_write_tokens = 0;
  int cache_write_1h_tokens = 0;
};

// The answer to one prompt or candidate: all of it, or in a stream what is new.
struct Output {
  int prompt = 0;
  std::vector<Choice> choices;
  // Only in a prompt's first output, and only if they were asked for.
  std::optional<std::string> echo;
  std::vector<TokenLogprob> prompt_logprobs;
  Usage usage;  // Of this prompt, so far.
};

// What is known about a request apart from its answer.
struct Receipt {
  std::string request_id;
  std::string model;   // Empty unless it is one that is served.
  std::string worker;  // The address of the first group to answer.
  Usage usage;         // Summed over the prompts that have ended.
  Usage usage_so_far;  // Of the prompt whose output is being delivered.
  bool approximate = false;
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_REQUEST_REQUEST_H_
