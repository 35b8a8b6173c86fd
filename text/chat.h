#ifndef PANDO_TEXT_CHAT_H_
#define PANDO_TEXT_CHAT_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "media/media.h"
#include "text/text_files.h"
#include "text/tokenizer.h"

namespace pando {

struct Tool {
  std::string name;
  std::optional<std::string> description;
  std::string parameters;  // A JSON Schema, as text. Empty: no arguments.
};

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // A JSON object, as text.
};

struct ChatMedia {
  size_t offset = 0;  // How many bytes of the message's content stand before it.
  Media media;
};

struct ChatMessage {
  std::string role;
  std::string content;
  std::optional<std::string> name;
  std::vector<ToolCall> tool_calls;  // Of an assistant.
  std::string tool_call_id;          // Of the role "tool".
  std::vector<ChatMedia> media;      // In order.
  // Where in the content a client's parts of text begin, in order, for a template that takes parts.
  std::vector<size_t> breaks;
};

struct ChatOptions {
  // Ends with the opening of the assistant's turn.
  bool add_generation_prompt = true;
  // Ends with the last message's content, for the model to go on with. Overrides the above.
  bool continue_final_message = false;
  std::vector<Tool> tools;
  // A JSON object of further variables for the template, as text. Its strings are content.
  std::string variables;
  // A message's index and an offset into its content, in order. A span ends at each.
  std::vector<std::pair<int, size_t>> cuts;
  // False sets the template's `enable_thinking` to false, unless `variables` has it.
  bool thinking = true;
};

// How a model writes calls to tools. docs/tools.md shows each.
enum class CallFormat { kPlain, kLlama, kQwen, kMistralList, kMistralArgs };

struct RenderedChat {
  std::vector<Span> spans;  // In order; together they are the whole prompt.
  std::vector<int32_t> tokens;
  // One for each placeholder among `tokens`, in the order in which the template wrote them.
  std::vector<Media> media;
};

// A model's way of writing a conversation as a prompt. Immutable and thread-safe.
class ChatTemplate {
 public:
  // Uses a plain template of Pando's if `files` has none.
  ChatTemplate(const TextFiles& files, std::shared_ptr<const Tokenizer> tokenizer);

  // FailedPrecondition, with the reason, if the template does not parse. Render then gives the
  // same error, and raw prompts are unaffected.
  const absl::Status& status() const { return status_; }

  // InvalidArgument if there is no message, or if the template raises an error (with the
  // template's own words), fails on these messages, exceeds its limits, or does not write each
  // picture and clip once. The model must take their kinds.
  absl::StatusOr<RenderedChat> Render(std::span<const ChatMessage> messages,
                                      const ChatOptions& options = {},
                                      const TokenMemo* memo = nullptr) const;

  // The tokens of spans that Render gave, to which more may have been added. As the processor of a
  // model that takes pictures does, it adds the start token if the template wrote none.
  absl::StatusOr<std::vector<int32_t>> Encode(std::span<Span> spans, const TokenMemo* memo) const;

  CallFormat call_format() const { return call_format_; }

  // Add these to a chat request's stop strings. Empty unless the plain template is in use, under
  // which no token ends a turn.
  const std::vector<std::string>& stop_strings() const { return stop_strings_; }

 private:
  struct Compiled;

  std::shared_ptr<const Tokenizer> tokenizer_;
  Placeholders placeholders_;
  std::shared_ptr<const Compiled> compiled_;
  absl::Status status_;
  CallFormat call_format_ = CallFormat::kPlain;
  std::vector<std::string> stop_strings_;
};

}  // namespace pando

#endif  // PANDO_TEXT_CHAT_H_
