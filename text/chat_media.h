#ifndef PANDO_TEXT_CHAT_MEDIA_H_
#define PANDO_TEXT_CHAT_MEDIA_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "text/chat.h"
#include "text/placeholders.h"

namespace pando {

// The picture or clip that each of a chat's placeholders stands for: the one that its span names,
// or else the next of its kind that no span names. InvalidArgument unless each stands once.
absl::StatusOr<std::vector<Media>> MatchMedia(std::span<const ChatMessage> messages,
                                              const RenderedChat& chat,
                                              const Placeholders& placeholders);

}  // namespace pando

#endif  // PANDO_TEXT_CHAT_MEDIA_H_
