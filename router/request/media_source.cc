#include "router/request/media_source.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/format.h"

namespace pando::router {
namespace {

constexpr int kMaxUrlBytes = 8192;

absl::StatusOr<Media> InDataUrl(Media::Kind kind, std::string_view url) {
  const size_t comma = url.find(',');
  if (comma == url.npos || !absl::EndsWithIgnoreCase(url.substr(0, comma), ";base64")) {
    return absl::InvalidArgumentError("must have the form data:TYPE;base64,DATA");
  }
  return MediaInBase64(kind, url.substr(comma + 1));
}

absl::StatusOr<Media> OnTheWeb(Media::Kind kind, std::string_view url) {
  if (url.size() > kMaxUrlBytes) {
    return absl::InvalidArgumentError(absl::StrCat("is over ", WithCommas(kMaxUrlBytes), " bytes"));
  }
  if (std::ranges::any_of(url, absl::ascii_iscntrl)) {
    return absl::InvalidArgumentError("has a control character");
  }
  return Media{.kind = kind, .url = std::string(url)};
}

template <typename Pointer, typename AnyRequest>
std::vector<Pointer> Collect(AnyRequest& request) {
  std::vector<Pointer> all;
  all.reserve(request.prompt_options.media.size());
  for (auto& media : request.prompt_options.media) all.push_back(&media);
  for (auto& prompt : request.prompts) {
    auto* messages = std::get_if<std::vector<ChatMessage>>(&prompt);
    if (messages == nullptr) continue;
    for (auto& message : *messages) {
      for (auto& shown : message.media) all.push_back(&shown.media);
    }
  }
  return all;
}

}  // namespace

absl::StatusOr<Media> MediaInBase64(Media::Kind kind, std::string_view text) {
  std::string bytes;
  if (!absl::Base64Unescape(text, &bytes)) return absl::InvalidArgumentError("is not valid base64");
  if (bytes.empty()) return absl::InvalidArgumentError("is empty");
  return Media{.kind = kind, .bytes = std::make_shared<const std::string>(std::move(bytes))};
}

absl::StatusOr<Media> MediaAt(Media::Kind kind, std::string_view source) {
  const auto has = [&](std::string_view scheme) {
    return absl::StartsWithIgnoreCase(source, scheme);
  };
  if (has("data:")) return InDataUrl(kind, source);
  if (has("http://") || has("https://")) return OnTheWeb(kind, source);
  // Of the files that are taken, only a JPEG's base64 starts with a slash.
  if (!source.starts_with('/') || source.starts_with("/9j/")) {
    absl::StatusOr<Media> media = MediaInBase64(kind, source);
    if (media.ok() || source.empty()) return media;
  }
  return absl::InvalidArgumentError(
      "must be base64, a data: URL or an http(s) URL; the server never reads a path");
}

std::vector<Media*> MediaOf(Request& request) { return Collect<Media*>(request); }

std::vector<const Media*> MediaOf(const Request& request) { return Collect<const Media*>(request); }

int64_t MediaBytes(const Request& request) {
  int64_t bytes = 0;
  for (const Media* media : MediaOf(request)) {
    if (media->bytes != nullptr) bytes += std::ssize(*media->bytes);
  }
  return bytes;
}

}  // namespace pando::router
