#ifndef PANDO_TEXT_TURNS_H_
#define PANDO_TEXT_TURNS_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/chat.h"
#include "text/traced_string.h"

// The messages that a template is given, which differ from a request's where it cannot write tools
// or several calls.

namespace pando {

// What each origin of a TracedString stands for, as a span with no text.
class Origins {
 public:
  int Add(const Span& source) {
    sources_.push_back(source);
    return static_cast<int>(sources_.size()) - 1;
  }
  Span operator[](int origin) const { return origin < 0 ? Span() : sources_[origin]; }

 private:
  std::vector<Span> sources_;
};

// How a template takes the content of a message.
struct ContentForm {
  bool parts = false;  // As a list of texts, pictures and clips, and not as one string.
  std::string image;   // The placeholders' spellings.
  std::string video;
};

// Of a filler between two parts of text, which no template is given.
inline constexpr int kBreakOrigin = -3;

// It points into the messages.
struct Turn {
  std::string_view role;
  TracedString content;
  int origin = TracedString::kNoOrigin;  // Of all but the content.
  const std::string* name = nullptr;
  std::span<const ToolCall> calls;
  std::string_view call_id;
};

// One for each message. A picture or clip becomes its placeholder and a line break.
std::vector<Turn> ToTurns(std::span<const ChatMessage> messages, const ChatOptions& options,
                          const ContentForm& form, Origins& origins);

// Gives each call a turn of its own, followed by its result.
std::vector<Turn> SeparateCalls(std::vector<Turn> turns);

// Writes calls and their results as the text of an assistant and of a user.
std::vector<Turn> SpellOutCalls(std::vector<Turn> turns);

// Puts `tools`, each a line of JSON, and how to call them at the start of the system's turn. For a
// template that takes none, both go at the start of the user's.
void DescribeTools(std::span<const TracedString> tools, bool takes_system_message,
                   std::vector<Turn>& turns);

}  // namespace pando

#endif  // PANDO_TEXT_TURNS_H_
