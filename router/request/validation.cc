#include "router/request/validation.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/format.h"
#include "base/status_macros.h"
#include "media/limits.h"
#include "router/request/errors.h"
#include "router/request/media_source.h"
#include "router/request/refusal.h"
#include "text/json_node.h"

namespace pando::router {
namespace {

constexpr int kMaxMessages = 100'000;
constexpr int kMaxTools = 512;
constexpr int kMaxToolNameBytes = 128;
constexpr int kMaxStops = 64;
constexpr int kMaxStringBytes = 1024;
constexpr int kMaxMedia = 256;
constexpr int64_t kMaxMediaBytes = 48 << 20;
constexpr int kNoLimit = std::numeric_limits<int>::max();

template <typename T>
absl::Status CheckRange(std::string_view field, std::optional<T> value, T lowest, T highest) {
  if (!value || (*value >= lowest && *value <= highest)) return absl::OkStatus();  // Never a NaN.
  const std::string range = highest == std::numeric_limits<T>::max()
                                ? absl::StrCat("at least ", lowest)
                                : absl::StrCat("from ", lowest, " to ", highest);
  return FieldError(field, absl::StrCat("is ", *value, " but must be ", range));
}

absl::Status CheckSize(std::string_view field, size_t size, int lowest, int highest,
                       std::string_view unit) {
  if (size >= lowest && size <= highest) return absl::OkStatus();
  return FieldError(field,
                    absl::StrCat("has ", WithCommas(static_cast<int64_t>(size)), " ", unit,
                                 " but must have from ", lowest, " to ", WithCommas(highest)));
}

absl::Status ValidateConstraint(const Constraint& constraint) {
  std::vector<std::string_view> given;
  if (constraint.regex) given.emplace_back("regex");
  if (constraint.json_schema) given.emplace_back("json_schema");
  if (constraint.grammar) given.emplace_back("grammar");
  if (constraint.choices) given.emplace_back("choices");
  if (given.size() > 1) {
    return FieldError(given[0], absl::StrCat("cannot go with ", given[1], "; give one constraint"));
  }
  if (constraint.choices && constraint.choices->empty()) return FieldError("choices", "is empty");
  return absl::OkStatus();
}

absl::Status ValidateSampling(const Sampling& sampling) {
  RETURN_IF_ERROR(CheckRange("max_tokens", sampling.max_tokens, 0, kNoLimit));
  RETURN_IF_ERROR(CheckRange("temperature", sampling.temperature, 0.0F, 100.0F));
  RETURN_IF_ERROR(CheckRange("top_k", sampling.top_k, -1, kNoLimit));
  RETURN_IF_ERROR(CheckRange("top_p", sampling.top_p, 0.0F, 1.0F));
  RETURN_IF_ERROR(CheckRange("min_p", sampling.min_p, 0.0F, 1.0F));
  RETURN_IF_ERROR(CheckRange("presence_penalty", sampling.presence_penalty, -2.0F, 2.0F));
  RETURN_IF_ERROR(CheckRange("frequency_penalty", sampling.frequency_penalty, -2.0F, 2.0F));
  RETURN_IF_ERROR(CheckRange("repetition_penalty", sampling.repetition_penalty, 0.01F, 100.0F));
  RETURN_IF_ERROR(CheckRange<int>("n", sampling.n, 1, kMaxChoices));
  RETURN_IF_ERROR(CheckRange("logprobs", sampling.logprobs, 0, kMaxLogprobs));
  RETURN_IF_ERROR(CheckRange("prompt_logprobs_from", sampling.prompt_logprobs_from, 0, kNoLimit));
  for (const auto& [token, bias] : sampling.logit_bias) {
    RETURN_IF_ERROR(CheckRange<float>(absl::StrCat("logit_bias[", token, "]"), bias, -100, 100));
  }
  RETURN_IF_ERROR(CheckSize("stop", sampling.stop.size(), 0, kMaxStops, "strings"));
  for (size_t i = 0; i < sampling.stop.size(); ++i) {
    RETURN_IF_ERROR(CheckSize(absl::StrCat("stop[", i, "]"), sampling.stop[i].size(), 1,
                              kMaxStringBytes, "bytes"));
  }
  return ValidateConstraint(sampling.constraint);
}

absl::Status ValidateTools(std::span<const Tool> tools) {
  RETURN_IF_ERROR(CheckSize("tools", tools.size(), 0, kMaxTools, "items"));
  const auto fits = [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '-' || c == '.';
  };
  for (size_t i = 0; i < tools.size(); ++i) {
    const Tool& tool = tools[i];
    const std::string path = absl::StrCat("tools[", i, "].");
    RETURN_IF_ERROR(CheckSize(path + "name", tool.name.size(), 1, kMaxToolNameBytes, "bytes"));
    const std::string is = absl::StrCat("is \"", Excerpt(tool.name), "\"");
    if (!std::ranges::all_of(tool.name, fits)) {
      return FieldError(path + "name", is + " but may only have letters, digits, _, - and .");
    }
    if (std::ranges::count(tools.first(i), tool.name, &Tool::name) > 0) {
      return FieldError(path + "name", is + ", as is an earlier tool's");
    }
    if (tool.parameters.empty()) continue;
    const absl::StatusOr<JsonNode> schema = JsonNode::Parse(tool.parameters);
    if (!schema.ok()) {
      return FieldError(path + "parameters",
                        absl::StrCat("cannot be read: ", schema.status().message()));
    }
    if (!schema->is_object()) return FieldError(path + "parameters", "must be a JSON object");
  }
  return absl::OkStatus();
}

absl::Status ValidateToolChoice(const ToolChoice& choice, std::span<const Tool> tools) {
  if (choice.mode == ToolChoice::Mode::kRequired && tools.empty()) {
    return FieldError("tool_choice", "requires a call but there are no tools");
  }
  if (choice.mode == ToolChoice::Mode::kNone && !choice.name.empty()) {
    return FieldError("tool_choice", "both forbids calls and names a tool");
  }
  RETURN_IF_ERROR(CheckSize("tool_choice", choice.allowed.size(), 0, kMaxTools, "tools"));
  const auto check = [&](const std::string& name) {
    if (std::ranges::count(tools, name, &Tool::name) > 0) return absl::OkStatus();
    return FieldError("tool_choice",
                      absl::StrCat("names \"", Excerpt(name), "\", which is not among the tools"));
  };
  for (const std::string& name : choice.allowed) RETURN_IF_ERROR(check(name));
  return choice.name.empty() ? absl::OkStatus() : check(choice.name);
}

absl::Status ValidateCaching(const Request& request) {
  RETURN_IF_ERROR(CheckSize("cache_salt", request.cache_salt.size(), 0, kMaxStringBytes, "bytes"));
  if (request.breakpoints.size() > kMaxBreakpoints) {
    return absl::InvalidArgumentError(
        absl::StrCat("the request has ", request.breakpoints.size(),
                     " cache breakpoints (cache_control, pin) but the limit is ", kMaxBreakpoints));
  }
  if (request.layout.empty()) {
    return request.modules.empty() ? absl::OkStatus() : FieldError("modules", "needs a layout");
  }
  if (!request.breakpoints.empty()) return FieldError("layout", "cannot go with cache breakpoints");
  if (!MediaOf(request).empty()) return FieldError("layout", "cannot go with pictures or clips");
  if (request.echo || request.candidates || request.sampling.prompt_logprobs_from) {
    return FieldError("layout", "cannot go with echo or the prompt's log-probabilities");
  }
  return absl::OkStatus();
}

size_t TextBytes(const Request& request) {
  size_t bytes = 0;
  const auto add = [&](const auto&... texts) { bytes += (texts.size() + ...); };
  const auto add_if_set = [&](const std::optional<std::string>& text) {
    if (text) add(*text);
  };
  const auto add_each = [&](const std::optional<std::vector<std::string>>& texts) {
    if (!texts) return;
    for (const std::string& text : *texts) bytes += text.size() + 1;
  };
  for (const Prompt& prompt : request.prompts) {
    std::visit(add, prompt);
    const auto* messages = std::get_if<std::vector<ChatMessage>>(&prompt);
    if (messages == nullptr) continue;
    for (const ChatMessage& message : *messages) {
      add(message.role, message.content, message.tool_call_id);
      add_if_set(message.name);
      for (const ToolCall& call : message.tool_calls) add(call.id, call.name, call.arguments);
    }
  }
  for (const Tool& tool : request.prompt_options.chat.tools) {
    add(tool.name, tool.parameters);
    add_if_set(tool.description);
  }
  add(request.prompt_options.chat.variables, request.layout);
  const Constraint& constraint = request.sampling.constraint;
  add_if_set(constraint.regex);
  add_if_set(constraint.json_schema);
  add_if_set(constraint.grammar);
  add_each(constraint.choices);
  add_each(request.candidates);
  for (const std::string& name : request.modules) bytes += name.size() + 1;
  return bytes;
}

}  // namespace

absl::Status CheckTextBytes(size_t bytes) {
  if (bytes <= kMaxRequestBytes) return absl::OkStatus();
  return TooLargeError(absl::StrCat("the request has ", WithCommas(static_cast<int64_t>(bytes)),
                                    " bytes of text but the limit is ",
                                    WithCommas(kMaxRequestBytes)));
}

absl::Status CheckMediaBytes(int64_t bytes) {
  if (bytes <= kMaxMediaBytes) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the pictures and clips are over the limit of ",
                                                 WithCommas(kMaxMediaBytes), " bytes together"));
}

std::string FramesProblem(int frames) {
  if (frames >= 1 && frames <= kMaxFrames) return "";
  return absl::StrCat("is ", frames, " but must be from 1 to ", kMaxFrames);
}

absl::Status ValidateSize(const Request& request) {
  RETURN_IF_ERROR(CheckTextBytes(TextBytes(request)));
  return CheckSize("the request", MediaOf(request).size(), 0, kMaxMedia, "pictures and clips");
}

absl::Status Validate(const Request& request) {
  RETURN_IF_ERROR(ValidateSize(request));
  RETURN_IF_ERROR(CheckSize("prompt", request.prompts.size(), 1, kMaxPrompts, "items"));
  const ChatOptions& chat = request.prompt_options.chat;
  if (!std::holds_alternative<std::vector<ChatMessage>>(request.prompts[0])) {
    if (chat.continue_final_message) return FieldError("continue_final_message", "needs messages");
    if (!chat.tools.empty()) return FieldError("tools", "needs messages");
  }
  RETURN_IF_ERROR(CheckSize("tools", chat.tools.size(), 0, kMaxTools, "items"));
  RETURN_IF_ERROR(ValidateToolChoice(request.tool_choice, chat.tools));
  if (request.candidates) {
    const std::vector<std::string>& candidates = *request.candidates;
    RETURN_IF_ERROR(CheckSize("candidates", candidates.size(), 1, kMaxPrompts, "items"));
    for (size_t i = 0; i < candidates.size(); ++i) {
      if (candidates[i].empty()) return FieldError(absl::StrCat("candidates[", i, "]"), "is empty");
    }
  }
  RETURN_IF_ERROR(ValidateCaching(request));
  return ValidateSampling(request.sampling);
}

absl::Status ValidateMessages(std::span<const ChatMessage> messages) {
  constexpr std::array<std::string_view, 4> kRoles = {"system", "user", "assistant", "tool"};
  if (messages.empty()) return FieldError("messages", "is empty");
  RETURN_IF_ERROR(CheckSize("messages", messages.size(), 1, kMaxMessages, "items"));
  for (size_t i = 0; i < messages.size(); ++i) {
    if (std::ranges::find(kRoles, messages[i].role) == kRoles.end()) {
      return FieldError(absl::StrCat("messages[", i, "].role"),
                        absl::StrCat("is \"", Excerpt(messages[i].role), "\" but must be one of ",
                                     absl::StrJoin(kRoles, ", ")));
    }
    if (!messages[i].tool_calls.empty() && messages[i].role != "assistant") {
      return FieldError(absl::StrCat("messages[", i, "].tool_calls"), "needs the role assistant");
    }
    if (!messages[i].tool_call_id.empty() && messages[i].role != "tool") {
      return FieldError(absl::StrCat("messages[", i, "].tool_call_id"), "needs the role tool");
    }
  }
  return absl::OkStatus();
}

absl::Status ValidateChat(std::span<const ChatMessage> messages, const ChatOptions& options) {
  RETURN_IF_ERROR(ValidateMessages(messages));
  if (options.continue_final_message && !messages.back().tool_calls.empty()) {
    return FieldError("continue_final_message", "cannot go on with a message that calls a tool");
  }
  return ValidateTools(options.tools);
}

}  // namespace pando::router
