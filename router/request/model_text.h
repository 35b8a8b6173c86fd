#ifndef PANDO_ROUTER_REQUEST_MODEL_TEXT_H_
#define PANDO_ROUTER_REQUEST_MODEL_TEXT_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/cache_keys.h"
#include "media/processor.h"
#include "router/policy/hashed_prompt.h"
#include "router/request/request.h"
#include "text/chat.h"
#include "text/token_cache.h"
#include "text/tokenizer.h"

namespace pando::router {

struct ModelLimits {
  uint64_t fingerprint = 0;
  int context_tokens = 0;
  int vocabulary_size = 0;
};

// A breakpoint, in tokens.
struct Pin {
  int tokens = 0;
  int seconds = 0;
};

// The tokens from the end of the part before. They are the template's own if both indices are -1.
struct PromptPart {
  int end_token = 0;
  int message = -1;
  int tool = -1;
};

// The pictures and clips of a prompt, in order.
struct PromptMedia {
  std::vector<MediaSpan> spans;
  std::vector<Media> files;
};

class MediaExpander;
struct ToolPlan;

// One prompt or candidate of a request, as a group takes it.
struct EncodedPrompt {
  std::span<const int32_t> tokens() const { return media.spans.empty() ? prompt->tokens : ids; }
  int KeysOf(int tokens) const { return KeysOfTokens(tokens, media.spans); }
  int TokensOf(int keys) const { return TokensOfKeys(keys, media.spans); }

  std::shared_ptr<const HashedPrompt> prompt;  // Of keys, as is every count that routing gives.
  std::optional<int> logprobs_from;
  bool is_chat = false;
  std::vector<Pin> pins;                  // Shortest first.
  std::vector<PromptPart> parts;          // Of a chat, in order.
  std::shared_ptr<const ToolPlan> tools;  // Null unless the request has tools.
  PromptMedia media;
  std::vector<int32_t> ids;  // Only with media: otherwise the keys are the tokens.
};

// Turns requests into tokens for the groups of one fingerprint. Thread-safe. Errors
// are InvalidArgument, or FailedPrecondition if the chat template is broken.
class ModelText {
 public:
  static absl::StatusOr<std::shared_ptr<const ModelText>> Create(
      const ModelLimits& limits, TextFiles files, const ProcessorFiles& processor_files = {});
  ModelText(const ModelLimits& limits, const TextFiles& files,
            std::shared_ptr<const Tokenizer> tokenizer, std::shared_ptr<const Processor> processor);

  // One for each prompt, or for each candidate. `request` must have been validated, and its
  // media fetched. Text that was
  // lately encoded under the same `cache_salt` is not tokenized again.
  absl::StatusOr<std::vector<EncodedPrompt>> Encode(const Request& request) const;

  // Of the first prompt. Not limited by the context. It remembers nothing of the text.
  absl::StatusOr<std::vector<int32_t>> Tokenize(const Request& request) const;
  absl::StatusOr<std::string> Detokenize(std::span<const int32_t> tokens) const;

  // How a raw prompt spells a picture or a clip. Empty if the model takes none.
  std::string_view placeholder(Media::Kind kind) const;
  absl::Status CheckTakes(Media::Kind kind) const;
  // For tokens that cannot come with media.
  absl::Status CheckNoPlaceholder(std::string_view field, std::span<const int32_t> tokens) const;

  const Tokenizer& tokenizer() const { return *tokenizer_; }
  const ModelLimits& limits() const { return limits_; }
  const std::vector<std::string>& chat_stops() const { return chat_.stop_strings(); }

 private:
  struct Continuations {
    std::vector<std::vector<int32_t>> tokens;
    int first_scored = 0;
  };

  // It has spans and media only if `prompt` is a chat.
  absl::StatusOr<RenderedChat> Render(const Prompt& prompt, const PromptOptions& options,
                                      const TokenMemo* memo) const;
  absl::StatusOr<EncodedPrompt> EncodePrompt(const Request& request, const Prompt& prompt,
                                             std::span<const Media> media, const TokenMemo& memo,
                                             MediaExpander& expander) const;
  absl::StatusOr<std::vector<EncodedPrompt>> EncodeCandidates(const Request& request,
                                                              const TokenMemo& memo,
                                                              MediaExpander& expander) const;
  absl::StatusOr<Continuations> Continue(const Request& request, RenderedChat chat,
                                         const TokenMemo& memo) const;
  absl::StatusOr<EncodedPrompt> Finish(const Request& request, std::vector<int32_t> tokens,
                                       PromptMedia media, std::optional<int> logprobs_from) const;
  absl::Status CheckMedia(const Request& request) const;
  absl::Status CheckIds(std::string_view field, std::span<const int32_t> tokens) const;
  absl::Status CheckBytes(size_t bytes) const;
  absl::Status CheckLength(size_t tokens) const;

  ModelLimits limits_;
  std::shared_ptr<const Tokenizer> tokenizer_;
  std::shared_ptr<const Processor> processor_;  // Null for a text model.
  Placeholders placeholders_;
  ChatTemplate chat_;
  const std::unique_ptr<TokenCache> recent_tokens_;
  size_t longest_token_bytes_ = 1;
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_REQUEST_MODEL_TEXT_H_
