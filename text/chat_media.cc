#include "text/chat_media.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"

namespace pando {
namespace {

using Place = std::pair<int, int>;  // A message's index, and one among its media.

absl::Status Unfit(std::string_view deed, Media::Kind kind, std::string_view rest) {
  return absl::InvalidArgumentError(
      absl::StrCat("the chat template ", deed, " a ", NounOf(kind), rest,
                   "; send a raw prompt, or serve the model with another --chat-template"));
}

std::string Of(Place place) { return absl::StrCat(" of messages[", place.first, "]"); }

}  // namespace

absl::StatusOr<std::vector<Media>> MatchMedia(std::span<const ChatMessage> messages,
                                              const RenderedChat& chat,
                                              const Placeholders& placeholders) {
  std::map<Place, const Media*> unused;
  for (int i = 0; i < std::ssize(messages); ++i) {
    for (int j = 0; j < std::ssize(messages[i].media); ++j) {
      unused[{i, j}] = &messages[i].media[j].media;
    }
  }
  std::vector<Media> matched;
  std::vector<size_t> unnamed;  // Of `matched`, which so far has only their kinds.
  for (const Span& span : chat.spans) {
    for (int at = span.token_begin; at < span.token_end; ++at) {
      const std::optional<Media::Kind> kind = placeholders.KindOf(chat.tokens[at]);
      if (!kind) continue;
      const Place place = {span.message, span.media};
      if (span.media < 0 || messages[span.message].media[span.media].media.kind != kind) {
        unnamed.push_back(matched.size());
        matched.push_back({.kind = *kind});
      } else if (const auto entry = unused.extract(place)) {
        matched.push_back(*entry.mapped());
      } else {
        return Unfit("repeats", *kind, Of(place));
      }
    }
  }
  for (const size_t index : unnamed) {
    const Media::Kind kind = matched[index].kind;
    const auto next =
        std::ranges::find(unused, kind, [](const auto& entry) { return entry.second->kind; });
    if (next == unused.end()) {
      return Unfit("writes more placeholders for", kind, " than the messages have");
    }
    matched[index] = *unused.extract(next).mapped();
  }
  if (unused.empty()) return matched;
  return Unfit("leaves out", unused.begin()->second->kind, Of(unused.begin()->first));
}

}  // namespace pando
