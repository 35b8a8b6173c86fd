#include "router/request/model_text.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/format.h"
#include "base/status_macros.h"
#include "router/request/errors.h"
#include "router/request/media_expander.h"
#include "router/request/media_source.h"
#include "router/request/prompt_places.h"
#include "router/request/tool_plan.h"
#include "router/request/validation.h"

namespace pando::router {
namespace {

// What routing assumes of an answer whose length is open.
constexpr int kTypicalOutputTokens = 128;
// About two and a half million tokens.
constexpr size_t kTokenCacheBytes = 32 << 20;
// Each candidate holds a copy of the prompt.
constexpr int64_t kMaxScoredTokens = 4'000'000;
constexpr int64_t kMaxEchoedTokens = 500'000;

// Every choice repeats its prompt, and each of its tokens' alternatives.
absl::Status CheckEchoes(const Sampling& sampling, const std::vector<EncodedPrompt>& prompts) {
  int64_t echoed = 0;
  for (const EncodedPrompt& each : prompts) echoed += std::ssize(each.tokens());
  echoed *= int64_t{sampling.n} * (1 + sampling.logprobs.value_or(0));
  if (sampling.n == 1 || echoed <= kMaxEchoedTokens) return absl::OkStatus();
  return FieldError("echo", absl::StrCat("would write ", WithCommas(echoed),
                                         " tokens and alternatives for n choices but the limit is ",
                                         WithCommas(kMaxEchoedTokens)));
}

size_t PromptBytes(const Prompt& prompt) {
  if (const auto* text = std::get_if<std::string>(&prompt)) return text->size();
  size_t bytes = 0;
  if (const auto* messages = std::get_if<std::vector<ChatMessage>>(&prompt)) {
    for (const ChatMessage& message : *messages) {
      bytes += message.content.size();
      for (const ToolCall& call : message.tool_calls) bytes += call.arguments.size();
    }
  }
  return bytes;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const ModelText>> ModelText::Create(
    const ModelLimits& limits, TextFiles files, const ProcessorFiles& processor_files) {
  ASSIGN_OR_RETURN(std::shared_ptr<const Processor> processor, Processor::Parse(processor_files));
  if (processor != nullptr)
    files.placeholders = {processor->image_token(), processor->video_token()};
  for (const Media::Kind kind : kMediaKinds) {
    const std::optional<int32_t> token = files.placeholders.Of(kind);
    if (token && (*token < 0 || *token >= limits.vocabulary_size)) {
      return absl::InvalidArgumentError(absl::StrCat("the token for a ", NounOf(kind), " is ",
                                                     *token, ", which is outside the vocabulary"));
    }
  }
  ASSIGN_OR_RETURN(auto tokenizer, Tokenizer::Create(files));
  return std::make_shared<const ModelText>(limits, files, std::move(tokenizer),
                                           std::move(processor));
}

ModelText::ModelText(const ModelLimits& limits, const TextFiles& files,
                     std::shared_ptr<const Tokenizer> tokenizer,
                     std::shared_ptr<const Processor> processor)
    : limits_(limits),
      tokenizer_(std::move(tokenizer)),
      processor_(std::move(processor)),
      placeholders_(files.placeholders),
      chat_(files, tokenizer_),
      recent_tokens_(std::make_unique<TokenCache>(kTokenCacheBytes)) {
  for (int32_t token = 0; token < tokenizer_->size(); ++token) {
    longest_token_bytes_ = std::max(longest_token_bytes_, tokenizer_->TokenBytes(token).size());
  }
}

absl::StatusOr<std::vector<EncodedPrompt>> ModelText::Encode(const Request& request) const {
  for (const auto& [token, bias] : request.sampling.logit_bias) {
    RETURN_IF_ERROR(CheckIds("logit_bias", {&token, 1}));
  }
  for (const Prompt& prompt : request.prompts) RETURN_IF_ERROR(CheckBytes(PromptBytes(prompt)));
  RETURN_IF_ERROR(CheckMedia(request));

  const TokenMemo memo(*recent_tokens_, request.cache_salt);
  MediaExpander expander(processor_.get(), placeholders_, *tokenizer_);
  if (request.candidates) return EncodeCandidates(request, memo, expander);
  std::vector<EncodedPrompt> encoded;
  std::span<const Media> media = request.prompt_options.media;
  const std::vector<int>& counts = request.prompt_options.media_counts;
  for (size_t i = 0; i < request.prompts.size(); ++i) {
    const size_t count = counts.empty() ? media.size() : counts[i];
    ASSIGN_OR_RETURN(encoded.emplace_back(),
                     EncodePrompt(request, request.prompts[i], media.first(count), memo, expander));
    media = media.subspan(count);
  }
  if (request.echo) RETURN_IF_ERROR(CheckEchoes(request.sampling, encoded));
  return encoded;
}

absl::StatusOr<EncodedPrompt> ModelText::EncodePrompt(const Request& request, const Prompt& prompt,
                                                      std::span<const Media> media,
                                                      const TokenMemo& memo,
                                                      MediaExpander& expander) const {
  const bool is_chat = std::holds_alternative<std::vector<ChatMessage>>(prompt);
  RenderedChat rendered;
  if (const auto* text = std::get_if<std::string>(&prompt);
      text != nullptr && !request.layout.empty()) {
    ASSIGN_OR_RETURN(rendered.tokens, tokenizer_->EncodeContinuation(*text));
  } else {
    PromptOptions options = request.prompt_options;
    options.chat.cuts = CutsAt(request.breakpoints);
    ASSIGN_OR_RETURN(rendered, Render(prompt, options, &memo));
  }
  if (!request.layout.empty() && !rendered.spans.empty()) {
    // The layout has the start token that a template writes.
    const std::span<const int32_t> start = tokenizer_->start_tokens();
    std::vector<int32_t>& tokens = rendered.tokens;
    if (std::ranges::mismatch(start, tokens).in1 == start.end()) {
      tokens.erase(tokens.begin(), tokens.begin() + std::ssize(start));
    }
    rendered.spans.clear();
  }
  if (!is_chat) {
    ASSIGN_OR_RETURN(rendered.media, expander.Match(rendered.tokens, media));
  }
  ASSIGN_OR_RETURN(std::vector<MediaSpan> spans, expander.Expand(rendered));
  ASSIGN_OR_RETURN(EncodedPrompt encoded, Finish(request, std::move(rendered.tokens),
                                                 {std::move(spans), std::move(rendered.media)},
                                                 request.sampling.prompt_logprobs_from));
  encoded.is_chat = is_chat;
  encoded.pins = FindPins(request.breakpoints, rendered.spans, std::ssize(encoded.tokens()));
  encoded.parts = FindParts(rendered.spans);
  if (!request.prompt_options.chat.tools.empty()) {
    ASSIGN_OR_RETURN(ToolPlan plan, PlanTools(request, chat_.call_format(), *tokenizer_));
    encoded.tools = std::make_shared<const ToolPlan>(std::move(plan));
  }
  return encoded;
}

absl::StatusOr<RenderedChat> ModelText::Render(const Prompt& prompt, const PromptOptions& options,
                                               const TokenMemo* memo) const {
  if (const auto* messages = std::get_if<std::vector<ChatMessage>>(&prompt)) {
    RETURN_IF_ERROR(ValidateChat(*messages, options.chat));
    return chat_.Render(*messages, options.chat, memo);
  }
  RenderedChat raw;
  if (const auto* text = std::get_if<std::string>(&prompt)) {
    ASSIGN_OR_RETURN(raw.tokens, tokenizer_->Encode(*text, options.add_special_tokens, memo));
  } else {
    raw.tokens = std::get<std::vector<int32_t>>(prompt);
  }
  return raw;
}

absl::StatusOr<std::vector<int32_t>> ModelText::Tokenize(const Request& request) const {
  RETURN_IF_ERROR(CheckMedia(request));
  const PromptOptions& options = request.prompt_options;
  ASSIGN_OR_RETURN(RenderedChat rendered, Render(request.prompts[0], options, nullptr));
  MediaExpander expander(processor_.get(), placeholders_, *tokenizer_);
  if (!options.media.empty()) {
    ASSIGN_OR_RETURN(rendered.media, expander.Match(rendered.tokens, options.media));
  }
  RETURN_IF_ERROR(expander.Expand(rendered).status());
  return std::move(rendered.tokens);
}

absl::StatusOr<std::string> ModelText::Detokenize(std::span<const int32_t> tokens) const {
  RETURN_IF_ERROR(CheckIds("tokens", tokens));
  int64_t bytes = 0;
  for (const int32_t token : tokens) bytes += std::ssize(tokenizer_->TokenBytes(token));
  if (bytes > kMaxRequestBytes) {
    return FieldError("tokens",
                      absl::StrCat("spell ", WithCommas(bytes), " bytes but the limit is ",
                                   WithCommas(kMaxRequestBytes)));
  }
  return tokenizer_->Decode(tokens);
}

absl::StatusOr<std::vector<EncodedPrompt>> ModelText::EncodeCandidates(
    const Request& request, const TokenMemo& memo, MediaExpander& expander) const {
  const std::vector<std::string>& candidates = *request.candidates;
  ASSIGN_OR_RETURN(RenderedChat chat, Render(request.prompts[0], request.prompt_options, &memo));
  if (!std::holds_alternative<std::vector<ChatMessage>>(request.prompts[0])) {
    ASSIGN_OR_RETURN(chat.media, expander.Match(chat.tokens, request.prompt_options.media));
  }
  RenderedChat whole = chat;
  RETURN_IF_ERROR(expander.Expand(whole).status());
  const auto size = static_cast<int>(whole.tokens.size());
  RETURN_IF_ERROR(CheckLength(size));
  if (const int64_t total = size * std::ssize(candidates); total > kMaxScoredTokens) {
    return FieldError("candidates",
                      absl::StrCat("times the prompt's tokens is ", WithCommas(total),
                                   " but the limit is ", WithCommas(kMaxScoredTokens)));
  }
  for (const std::string& candidate : candidates) RETURN_IF_ERROR(CheckBytes(candidate.size()));

  const int repeated = size - static_cast<int>(chat.tokens.size());
  ASSIGN_OR_RETURN(Continuations all, Continue(request, std::move(chat), memo));
  const int first_scored = all.first_scored + repeated;
  std::vector<Pin> pins = FindPins(request.breakpoints, whole.spans, size);
  for (Pin& pin : pins) pin.tokens = std::min(pin.tokens, first_scored);
  std::vector<EncodedPrompt> encoded;
  for (std::vector<int32_t>& tokens : all.tokens) {
    RenderedChat joined = {.tokens = std::move(tokens)};
    // A raw candidate could spell another placeholder.
    ASSIGN_OR_RETURN(joined.media, expander.Match(joined.tokens, whole.media));
    ASSIGN_OR_RETURN(std::vector<MediaSpan> spans, expander.Expand(joined));
    ASSIGN_OR_RETURN(encoded.emplace_back(),
                     Finish(request, std::move(joined.tokens),
                            {std::move(spans), std::move(joined.media)}, first_scored));
    encoded.back().pins = pins;
  }
  return encoded;
}

// A candidate can merge with the prompt's last tokens ("The answer is " and "yes"). So each is
// tokenized together with the prompt, as the model saw such text in training, and all are scored
// from the first token that any of them changed.
absl::StatusOr<ModelText::Continuations> ModelText::Continue(const Request& request,
                                                             RenderedChat chat,
                                                             const TokenMemo& memo) const {
  const Prompt& prompt = request.prompts[0];
  const std::vector<std::string>& candidates = *request.candidates;
  const std::vector<int32_t>& alone = chat.tokens;
  Continuations all{.first_scored = static_cast<int>(alone.size())};
  const auto* text = std::get_if<std::string>(&prompt);
  const auto* messages = std::get_if<std::vector<ChatMessage>>(&prompt);
  if (text != nullptr || messages != nullptr) {
    if (messages != nullptr) chat.spans.push_back({.message = static_cast<int>(messages->size())});
    for (const std::string& candidate : candidates) {
      if (messages != nullptr) chat.spans.back().text = candidate;
      ASSIGN_OR_RETURN(std::vector<int32_t> joined,
                       text != nullptr
                           ? tokenizer_->Encode(*text + candidate,
                                                request.prompt_options.add_special_tokens, &memo)
                           : chat_.Encode(chat.spans, &memo));
      const auto same = std::ranges::mismatch(alone, joined).in1 - alone.begin();
      all.first_scored =
          std::min({all.first_scored, static_cast<int>(same), static_cast<int>(joined.size()) - 1});
      all.tokens.push_back(std::move(joined));
    }
    if (all.first_scored > 0) return all;  // Nothing predicts a first token.
  }

  all.tokens.clear();
  all.first_scored = static_cast<int>(alone.size());
  for (const std::string& candidate : candidates) {
    ASSIGN_OR_RETURN(std::vector<int32_t> tokens, tokenizer_->EncodeContinuation(candidate));
    if (tokens.empty()) return FieldError("candidates", "has one that makes no token");
    tokens.insert(tokens.begin(), alone.begin(), alone.end());
    all.tokens.push_back(std::move(tokens));
  }
  return all;
}

absl::StatusOr<EncodedPrompt> ModelText::Finish(const Request& request, std::vector<int32_t> tokens,
                                                PromptMedia media,
                                                std::optional<int> logprobs_from) const {
  RETURN_IF_ERROR(CheckLength(tokens.size()));
  RETURN_IF_ERROR(CheckIds("prompt", tokens));
  if (logprobs_from > std::ssize(tokens)) {
    return FieldError("prompt_logprobs_from",
                      absl::StrCat("is ", WithCommas(*logprobs_from), " but the prompt has ",
                                   WithCommas(std::ssize(tokens)), " tokens"));
  }
  EncodedPrompt encoded{.logprobs_from = logprobs_from, .media = std::move(media)};
  const int reusable = std::max(0, logprobs_from.value_or(static_cast<int>(tokens.size())) - 1);
  if (!encoded.media.spans.empty()) {
    encoded.ids = std::move(tokens);
    tokens = CacheKeys(encoded.ids, encoded.media.spans);
  }
  auto prompt =
      std::make_shared<HashedPrompt>(limits_.fingerprint, request.cache_salt, std::move(tokens));
  prompt->reusable_tokens = encoded.KeysOf(reusable);
  prompt->output_tokens =
      request.sampling.n *
      std::min(request.sampling.max_tokens.value_or(kTypicalOutputTokens), kTypicalOutputTokens);
  encoded.prompt = std::move(prompt);
  return encoded;
}

std::string_view ModelText::placeholder(Media::Kind kind) const {
  return tokenizer_->TokenBytes(placeholders_.Of(kind).value_or(-1));
}

absl::Status ModelText::CheckTakes(Media::Kind kind) const {
  if (placeholders_.Of(kind)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the request has a ", NounOf(kind),
                                                 " but the model takes only text",
                                                 placeholders_.image ? " and pictures" : ""));
}

absl::Status ModelText::CheckMedia(const Request& request) const {
  for (const Media* media : MediaOf(request)) RETURN_IF_ERROR(CheckTakes(media->kind));
  if (!request.prompt_options.media.empty() &&
      std::holds_alternative<std::vector<ChatMessage>>(request.prompts[0])) {
    return FieldError("media", "is for a raw prompt; with messages, put it in a message");
  }
  return absl::OkStatus();
}

absl::Status ModelText::CheckNoPlaceholder(std::string_view field,
                                           std::span<const int32_t> tokens) const {
  for (const int32_t token : tokens) {
    if (const std::optional<Media::Kind> kind = placeholders_.KindOf(token)) {
      return FieldError(
          field, absl::StrCat("spells ", placeholder(*kind), " but cannot hold a ", NounOf(*kind)));
    }
  }
  return absl::OkStatus();
}

absl::Status ModelText::CheckIds(std::string_view field, std::span<const int32_t> tokens) const {
  for (const int32_t token : tokens) {
    if (token < 0 || token >= limits_.vocabulary_size) {
      return FieldError(field,
                        absl::StrCat("has token id ", token, " but the model's ids are 0 to ",
                                     limits_.vocabulary_size - 1));
    }
  }
  return absl::OkStatus();
}

// Spares the time and memory of tokenizing what cannot fit.
absl::Status ModelText::CheckBytes(size_t bytes) const {
  constexpr size_t kQuickBytes = 1 << 20;
  if (bytes <= std::max(kQuickBytes, longest_token_bytes_ * limits_.context_tokens)) {
    return absl::OkStatus();
  }
  return ContextError(absl::StrCat("prompt has ", HumanBytes(static_cast<int64_t>(bytes)),
                                   " of text but the model's context is ",
                                   WithCommas(limits_.context_tokens), " tokens; shorten it"));
}

absl::Status ModelText::CheckLength(size_t tokens) const {
  if (tokens == 0) return FieldError("prompt", "is empty");
  const auto count = static_cast<int64_t>(tokens);
  if (count <= limits_.context_tokens) return absl::OkStatus();
  return ContextError(absl::StrCat("prompt has ", WithCommas(count),
                                   " tokens but the model's context is ",
                                   WithCommas(limits_.context_tokens), "; shorten it by ",
                                   WithCommas(count - limits_.context_tokens)));
}

}  // namespace pando::router
