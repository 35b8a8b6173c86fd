#include "router/api/grpc/messages.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "router/fleet/wire.h"
#include "router/request/errors.h"
#include "router/request/validation.h"

namespace pando::router {
namespace {

template <typename Wire>
absl::Status RefuseUnknownFields(const Wire& wire) {
  if (wire.unknown_fields().empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(wire.GetTypeName(), " has field number ",
                                                 wire.unknown_fields().field(0).number(),
                                                 ", which this version of Pando does not know"));
}

absl::Status ReadPin(v1::PinTime time, Breakpoint place, Request& request) {
  if (time == v1::PIN_TIME_UNSPECIFIED) return absl::OkStatus();
  if (!v1::PinTime_IsValid(time)) {
    return FieldError("pin", absl::StrCat("is ", time, ", which is not a known time"));
  }
  place.seconds = time == v1::PIN_TIME_1_HOUR ? 3600 : 300;
  request.breakpoints.push_back(place);
  return absl::OkStatus();
}

absl::StatusOr<ChatMessage> ReadMessage(const v1::Message& wire) {
  RETURN_IF_ERROR(RefuseUnknownFields(wire));
  ChatMessage message = {
      .role = wire.role(), .content = wire.content(), .tool_call_id = wire.tool_call_id()};
  for (const v1::ToolCall& call : wire.tool_calls()) {
    RETURN_IF_ERROR(RefuseUnknownFields(call));
    message.tool_calls.push_back({call.id(), call.name(), call.arguments()});
  }
  for (const v1::Media& each : wire.media()) {
    if (each.offset() < 0) return FieldError("media.offset", "must be at least 0");
    ASSIGN_OR_RETURN(Media media, FromWire(each));
    message.media.push_back({static_cast<size_t>(each.offset()), std::move(media)});
  }
  return message;
}

absl::Status ReadTools(const v1::GenerateRequest& wire, Request& request) {
  for (const v1::Tool& tool : wire.tools()) {
    RETURN_IF_ERROR(RefuseUnknownFields(tool));
    Tool& read = request.prompt_options.chat.tools.emplace_back(
        Tool{.name = tool.name(), .parameters = tool.parameters()});
    if (!tool.description().empty()) read.description = tool.description();
  }
  const v1::ToolChoice& choice = wire.tool_choice();
  RETURN_IF_ERROR(RefuseUnknownFields(choice));
  if (!v1::ToolChoice::Mode_IsValid(choice.mode())) {
    return FieldError("tool_choice.mode",
                      absl::StrCat("is ", choice.mode(), ", which is not a known mode"));
  }
  ToolChoice& read = request.tool_choice;
  read = {.name = choice.name(), .parallel = !choice.has_parallel() || choice.parallel()};
  if (choice.mode() == v1::ToolChoice::MODE_NONE) read.mode = ToolChoice::Mode::kNone;
  if (choice.mode() == v1::ToolChoice::MODE_REQUIRED) read.mode = ToolChoice::Mode::kRequired;
  return absl::OkStatus();
}

template <typename Wire>
size_t SourceBytes(const Wire& wire) {
  size_t bytes = 0;
  for (const v1::Media& media : wire.media()) bytes += media.data().size() + media.url().size();
  return bytes;
}

// The fields that all requests with a prompt have.
template <typename Wire>
absl::StatusOr<Request> ReadPrompt(const Wire& wire) {
  RETURN_IF_ERROR(RefuseUnknownFields(wire));
  size_t text_bytes = wire.ByteSizeLong() - SourceBytes(wire);
  for (const v1::Message& message : wire.messages()) text_bytes -= SourceBytes(message);
  RETURN_IF_ERROR(CheckTextBytes(text_bytes));
  Request request{.model = wire.model()};
  request.prompt_options.chat.continue_final_message = wire.continue_final_message();
  if (wire.has_prompt()) request.prompts.emplace_back(wire.prompt());
  if (!wire.messages().empty()) {
    std::vector<ChatMessage> messages;
    for (const v1::Message& message : wire.messages()) {
      const Breakpoint end = {Breakpoint::After::kMessage, static_cast<int>(messages.size())};
      RETURN_IF_ERROR(ReadPin(message.pin(), end, request));
      ASSIGN_OR_RETURN(messages.emplace_back(), ReadMessage(message));
    }
    request.prompts.emplace_back(std::move(messages));
  }
  for (const v1::Media& each : wire.media()) {
    if (each.offset() != 0) {
      return FieldError("media.offset", "is for a message; a raw prompt has placeholders");
    }
    ASSIGN_OR_RETURN(request.prompt_options.media.emplace_back(), FromWire(each));
  }
  const char* fields = "prompt and messages";
  if constexpr (requires { wire.token_ids(); }) {
    fields = "prompt, messages and token_ids";
    if (!wire.token_ids().empty()) {
      request.prompts.emplace_back(
          std::vector<int32_t>(wire.token_ids().begin(), wire.token_ids().end()));
    }
    request.cache_salt = wire.cache_salt();
  }
  if (request.prompts.size() != 1) {
    return absl::InvalidArgumentError(absl::StrCat("give exactly one of ", fields));
  }
  return request;
}

}  // namespace

absl::StatusOr<Request> ReadRequest(const v1::GenerateRequest& wire, bool stream) {
  ASSIGN_OR_RETURN(Request request, ReadPrompt(wire));
  RETURN_IF_ERROR(RefuseUnknownFields(wire.sampling()));
  request.sampling = FromWire(wire.sampling());
  RETURN_IF_ERROR(ReadTools(wire, request));
  RETURN_IF_ERROR(ReadPin(wire.pin(), {}, request));
  request.layout = wire.layout();
  request.modules.assign(wire.modules().begin(), wire.modules().end());
  request.stream = stream;
  return request;
}

absl::StatusOr<Request> ReadRequest(const v1::ScoreRequest& wire) {
  ASSIGN_OR_RETURN(Request request, ReadPrompt(wire));
  request.candidates.emplace(wire.candidates().begin(), wire.candidates().end());
  request.sampling.max_tokens = 0;
  return request;
}

absl::StatusOr<Request> ReadRequest(const v1::TokenizeRequest& wire) {
  ASSIGN_OR_RETURN(Request request, ReadPrompt(wire));
  request.prompt_options.add_special_tokens =
      !wire.has_add_special_tokens() || wire.add_special_tokens();
  return request;
}

void WriteOutput(const Output& output, v1::GenerateResponse& wire) {
  for (const Choice& choice : output.choices) ToWire(choice, *wire.add_choices());
  for (const TokenLogprob& entry : output.prompt_logprobs) {
    ToWire(entry, *wire.add_prompt_logprobs());
  }
}

void WriteScores(const std::vector<Output>& outputs, v1::ScoreResponse& wire) {
  for (const Output& output : outputs) {
    v1::CandidateScore& score = *wire.add_scores();
    double sum = 0;
    for (const TokenLogprob& entry : output.prompt_logprobs) {
      sum += entry.logprob.value_or(0);
      ToWire(entry, *score.add_tokens());
    }
    score.set_logprob(sum);
    score.set_mean_logprob(sum / std::max(1, score.tokens_size()));
    wire.add_ranking(output.prompt);
  }
  std::ranges::stable_sort(*wire.mutable_ranking(), std::greater(),
                           [&](int candidate) { return wire.scores(candidate).logprob(); });
}

}  // namespace pando::router
