#ifndef PANDO_TEXT_TOKENIZER_H_
#define PANDO_TEXT_TOKENIZER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "text/text_files.h"

namespace pando {

class TokenMemo;

// A stretch of a prompt. Only the template's own text can spell a special token.
struct Span {
  static constexpr int kTemplate = -1;
  static constexpr int kOption = -2;  // The request's text outside its messages, such as a tool.

  std::string text;
  int message = kTemplate;  // Otherwise the index of the message that the text came from.
  // The model wrote this content, so markup that is not special (<think>) turns back into tokens.
  bool by_model = false;
  // The tokens whose first byte lies in this span. Set by Tokenizer::EncodeSpans.
  int token_begin = 0;
  int token_end = 0;
  int tool = -1;  // The index of the tool that the text came from, if it did.
  // Which part of the message's content it is from, as ChatOptions::cuts divides that. -1 if none.
  int part = -1;
  int media = -1;  // Which of the message's media the template wrote this for, if any.

  bool is_content() const { return message != kTemplate && media < 0; }
};

struct DecodeOptions {
  bool skip_special_tokens = false;
  // SentencePiece models put a space before a text's first word. It is dropped if the tokens start
  // a text, and kept if they continue one.
  bool starts_text = true;
};

// Turns text into token ids and back, as the `tokenizers` package does. Immutable and thread-safe.
// Every way to encode gives InvalidArgument for text that is not UTF-8. A `memo` spares the work on
// text that it has seen, and never changes the result.
class Tokenizer {
 public:
  // Names whatever in the files is malformed or unsupported. If `files.tokenizer` is empty, ids
  // 0 to 255 are the bytes, 256 is the start token <s> and 257 is the end token </s>. A placeholder
  // is special, whatever the files say, and is spelled <image> or <video> if they lack it.
  static absl::StatusOr<std::shared_ptr<const Tokenizer>> Create(const TextFiles& files);
  ~Tokenizer();

  // A raw prompt: text that spells a special token becomes that token. `add_special_tokens` adds
  // what the model expects around a text, such as its start token.
  absl::StatusOr<std::vector<int32_t>> Encode(std::string_view text, bool add_special_tokens,
                                              const TokenMemo* memo = nullptr) const;

  // Raw text that follows other tokens: nothing is added, not even a leading space.
  absl::StatusOr<std::vector<int32_t>> EncodeContinuation(std::string_view text) const;

  // The spans as one text, with no token added. Text between special tokens is tokenized whole,
  // across the edges of spans.
  absl::StatusOr<std::vector<int32_t>> EncodeSpans(std::span<Span> spans,
                                                   const TokenMemo* memo = nullptr) const;

  // Valid UTF-8, with U+FFFD for each broken character. Unknown ids decode to nothing.
  std::string Decode(std::span<const int32_t> tokens, const DecodeOptions& options = {}) const;

  // What a token adds in the middle of a text, which need not be whole characters. A special token
  // gives its spelling, and an unknown id nothing. Valid while the tokenizer lives.
  std::string_view TokenBytes(int32_t token) const;

  bool IsSpecial(int32_t token) const;

  // One more than the largest id.
  int32_t size() const;

  // tokenizer_config.json's eos_token.
  std::optional<int32_t> eos_token() const;

  // Names such as "bos_token", each with its token's spelling.
  std::span<const std::pair<std::string, std::string>> named_tokens() const;

  // What `add_special_tokens` puts before a text.
  std::span<const int32_t> start_tokens() const;

  // Whether decoding drops a space from the start of a text.
  bool strips_leading_space() const;

 private:
  struct Parts;
  class Encoder;

  explicit Tokenizer(std::unique_ptr<const Parts> parts);

  std::unique_ptr<const Parts> parts_;
};

}  // namespace pando

#endif  // PANDO_TEXT_TOKENIZER_H_
