#include "worker/service/run_media.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/format.h"
#include "pando/v1/worker.pb.h"

namespace pando {
namespace {

absl::Status Bad(size_t index, std::string_view why) {
  return absl::InvalidArgumentError(absl::StrCat("picture or clip ", index + 1, ": ", why));
}

absl::StatusOr<std::vector<MediaSpan>> SpansOf(
    const google::protobuf::RepeatedPtrField<v1::PlacedMedia>& media, int prompt_tokens) {
  std::vector<MediaSpan> spans;
  int end = 0;
  for (const v1::PlacedMedia& placed : media) {
    MediaSpan span = {.offset = placed.offset(), .tokens = placed.tokens()};
    if (span.offset < end || span.tokens < 1 || span.tokens > prompt_tokens - span.offset) {
      return Bad(spans.size(), absl::StrCat("its ", span.tokens, " tokens at offset ", span.offset,
                                            " must lie between ", end, " and ", prompt_tokens));
    }
    if (placed.digest().size() != span.digest.size()) {
      return Bad(spans.size(), "its digest must have 32 bytes");
    }
    std::ranges::copy(placed.digest(), span.digest.begin());
    end = span.offset + span.tokens;
    spans.push_back(span);
  }
  return spans;
}

}  // namespace

absl::StatusOr<std::vector<MediaSpan>> ReadSpans(const v1::FindPrefixRequest& request) {
  return SpansOf(request.media(), request.prompt_size());
}

absl::StatusOr<std::vector<MediaSpan>> ReadSpans(const v1::RunRequest& request) {
  return SpansOf(request.media(), request.prompt_size());
}

absl::StatusOr<std::vector<DescribedMedia>> TakeMedia(v1::RunRequest& request,
                                                      std::span<const MediaSpan> spans,
                                                      const Processor& processor) {
  std::vector<DescribedMedia> taken;
  for (int i = 0; i < request.media_size(); ++i) {
    v1::Media& given = *request.mutable_media(i)->mutable_media();
    if (!given.has_data()) return Bad(i, "a worker takes only a file's bytes");
    if (!v1::Media::Kind_IsValid(given.kind())) return Bad(i, "its kind is unknown");
    Media media = {
        .kind = given.kind() == v1::Media::KIND_VIDEO ? Media::Kind::kVideo : Media::Kind::kImage,
        .bytes = std::make_shared<const std::string>(std::move(*given.mutable_data())),
        .frames = given.frames()};
    const absl::StatusOr<MediaDescription> description = processor.Describe(media);
    if (!description.ok()) return Bad(i, description.status().message());
    if (description->digest != spans[i].digest) return Bad(i, "the digest is not that of its file");
    if (description->tokens != spans[i].tokens) {
      return Bad(i, absl::StrCat("its file makes ", WithCommas(description->tokens),
                                 " tokens, not ", WithCommas(spans[i].tokens)));
    }
    taken.push_back({std::move(media), *description});
  }
  return taken;
}

}  // namespace pando
