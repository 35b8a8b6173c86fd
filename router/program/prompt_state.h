#ifndef PANDO_ROUTER_PROGRAM_PROMPT_STATE_H_
#define PANDO_ROUTER_PROGRAM_PROMPT_STATE_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "router/request/request.h"

namespace pando::router::program {

// At least 1, so that a prompt with any is not empty.
inline size_t BytesOf(const Media& media) { return 1 + (media.bytes ? media.bytes->size() : 0); }

// What a branch has written so far: a raw text, or messages from its first turn on.
class PromptState {
 public:
  void Append(std::string_view text);
  void OpenTurn(const std::string& role);
  // `placeholder` stands for it in a raw text.
  void Show(const Media& media, std::string_view placeholder);

  size_t bytes() const { return bytes_; }  // Of its text and its media.

  // A request that goes on from here. It has no model and no sampling.
  Request Continuation() &&;
  // One that scores each of `choices` as what comes next.
  Request Scoring(std::vector<std::string> choices) &&;

 private:
  std::string text_;
  std::vector<Media> media_;  // Of the raw text.
  std::vector<ChatMessage> messages_;
  size_t bytes_ = 0;
};

}  // namespace pando::router::program

#endif  // PANDO_ROUTER_PROGRAM_PROMPT_STATE_H_
