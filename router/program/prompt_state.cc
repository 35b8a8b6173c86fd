#include "router/program/prompt_state.h"

#include <algorithm>
#include <utility>

namespace pando::router::program {

void PromptState::Append(std::string_view text) {
  (messages_.empty() ? text_ : messages_.back().content) += text;
  bytes_ += text.size();
}

void PromptState::OpenTurn(const std::string& role) { messages_.push_back({.role = role}); }

void PromptState::Show(const Media& media, std::string_view placeholder) {
  if (messages_.empty()) {
    text_ += placeholder;
    media_.push_back(media);
  } else {
    messages_.back().media.push_back({messages_.back().content.size(), media});
  }
  bytes_ += BytesOf(media);
}

Request PromptState::Continuation() && {
  Request request;
  if (messages_.empty()) {
    request.prompts.emplace_back(std::move(text_));
    request.prompt_options.media = std::move(media_);
    return request;
  }
  const ChatMessage& last = messages_.back();
  if (messages_.size() > 1 && last.role == "assistant" && last.content.empty() &&
      last.media.empty()) {
    messages_.pop_back();  // The template opens that turn, as it does for any chat.
  } else {
    request.prompt_options.chat.continue_final_message = true;
  }
  request.prompts.emplace_back(std::move(messages_));
  return request;
}

Request PromptState::Scoring(std::vector<std::string> choices) && {
  Request request = std::move(*this).Continuation();
  if (request.prompt_options.chat.continue_final_message) {
    // Templates trim a message, so the space that ends it goes with the choices.
    ChatMessage& last = std::get<std::vector<ChatMessage>>(request.prompts[0]).back();
    std::string& content = last.content;
    size_t end = content.find_last_not_of(" \t\n\r") + 1;
    if (!last.media.empty()) end = std::max(end, last.media.back().offset);
    for (std::string& choice : choices) choice.insert(0, content, end);
    content.resize(end);
  }
  request.candidates = std::move(choices);
  request.sampling.max_tokens = 0;
  return request;
}

}  // namespace pando::router::program
