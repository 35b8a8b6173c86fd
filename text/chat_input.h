#ifndef PANDO_TEXT_CHAT_INPUT_H_
#define PANDO_TEXT_CHAT_INPUT_H_

#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "text/chat.h"
#include "text/jinja/value.h"
#include "text/turns.h"

namespace pando {

// Follows the content of a message that is left open, to show where the template put its end. The
// space shows whether the template trims it.
inline constexpr std::string_view kOpenEnd = "OPEN ";
inline constexpr int kOpenEndOrigin = -2;
static_assert(Span::kTemplate == TracedString::kNoOrigin);

// A conversation as the variables of a template.
struct ChatInput {
  jinja::Record variables;
  Origins origins;
};

// InvalidArgument names what is not UTF-8, is not JSON, is misplaced or is too large for a
// template.
absl::StatusOr<ChatInput> ToChatInput(std::span<const ChatMessage> messages,
                                      const ChatOptions& options, CallFormat format,
                                      const ContentForm& form, bool takes_system_message);

}  // namespace pando

#endif  // PANDO_TEXT_CHAT_INPUT_H_
