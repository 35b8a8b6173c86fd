#include "router/request/media_expander.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/format.h"
#include "base/status_macros.h"
#include "router/request/validation.h"

namespace pando::router {
namespace {

std::string Several(int64_t count, std::string_view noun) {
  return absl::StrCat(WithCommas(count), " ", noun, count == 1 ? "" : "s");
}

// Where a place between two tokens of the short prompt lies in the expanded one.
int Moved(int place, std::span<const MediaSpan> media) {
  for (const MediaSpan& span : media) place += span.offset < place ? span.tokens - 1 : 0;
  return place;
}

}  // namespace

absl::StatusOr<std::vector<Media>> MediaExpander::Match(std::span<const int32_t> tokens,
                                                        std::span<const Media> given) const {
  for (const Media::Kind kind : kMediaKinds) {
    const std::optional<int32_t> token = placeholders_.Of(kind);
    if (!token) continue;
    const int64_t places = std::ranges::count(tokens, *token);
    const int64_t files = std::ranges::count(given, kind, &Media::kind);
    if (places == files) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "the prompt has ", Several(places, absl::StrCat(tokenizer_.TokenBytes(*token), " token")),
        " but comes with ", Several(files, NounOf(kind)), "; it needs one for each"));
  }
  std::vector<Media> matched;
  if (given.empty()) return matched;
  auto picture = given.begin();
  auto clip = given.begin();
  for (const int32_t token : tokens) {
    const std::optional<Media::Kind> kind = placeholders_.KindOf(token);
    if (!kind) continue;
    auto& next = kind == Media::Kind::kImage ? picture : clip;
    next = std::ranges::find(next, given.end(), *kind, &Media::kind);
    matched.push_back(*next++);
  }
  return matched;
}

absl::StatusOr<std::vector<MediaSpan>> MediaExpander::Expand(RenderedChat& prompt) {
  std::vector<MediaSpan> media;
  if (prompt.media.empty()) return media;
  int64_t bytes = 0;
  for (const Media& each : prompt.media) bytes += std::ssize(*each.bytes);
  RETURN_IF_ERROR(CheckMediaBytes(bytes));

  std::vector<int32_t> tokens;
  for (const int32_t token : prompt.tokens) {
    if (!placeholders_.KindOf(token)) {
      tokens.push_back(token);
      continue;
    }
    ASSIGN_OR_RETURN(const MediaDescription file, Describe(prompt.media, media.size()));
    media.push_back({static_cast<int>(tokens.size()), file.tokens, file.digest});
    tokens.insert(tokens.end(), file.tokens, token);
  }
  prompt.tokens = std::move(tokens);
  for (Span& span : prompt.spans) {
    span.token_begin = Moved(span.token_begin, media);
    span.token_end = Moved(span.token_end, media);
  }
  return media;
}

absl::StatusOr<MediaDescription> MediaExpander::Describe(std::span<const Media> all, size_t index) {
  const Media& media = all[index];
  const std::tuple key(media.bytes.get(), media.kind, media.frames);
  if (const auto known = described_.find(key); known != described_.end()) return known->second;
  const absl::StatusOr<MediaDescription> description = processor_->Describe(media);
  if (description.ok()) return described_[key] = *description;
  const int64_t number = 1 + std::ranges::count(all.first(index), media.kind, &Media::kind);
  return WithContext(description.status(), absl::StrCat(NounOf(media.kind), " ", number));
}

}  // namespace pando::router
