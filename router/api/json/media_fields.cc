#include "router/api/json/media_fields.h"

#include <optional>
#include <utility>

#include "router/request/media_source.h"
#include "router/request/validation.h"

namespace pando::router {
namespace {

using Decoder = absl::StatusOr<Media> (*)(Media::Kind, std::string_view);

Media ReadString(Fields& fields, std::string_view name, const JsonNode* value, Media::Kind kind,
                 Decoder decode) {
  if (value == nullptr) return {};
  if (!value->is_string()) fields.Fail(name, "must be a string");
  if (!fields.ok()) return {};
  absl::StatusOr<Media> media = decode(kind, value->text());
  if (!media.ok()) fields.Fail(name, media.status().message());
  return std::move(media).value_or(Media());
}

}  // namespace

Media ReadMedia(Fields& fields, std::string_view name, const JsonNode* value, Media::Kind kind) {
  if (value == nullptr || !value->is_object())
    return ReadString(fields, name, value, kind, MediaAt);
  Media media;
  fields.Object(name, value, [&](Fields& object) {
    media = ReadString(object, "url", object.Require("url"), kind, MediaAt);
    if (kind == Media::Kind::kImage) return ReadDetail(object);
    const std::optional<int> frames = object.Get<int>("frames");
    if (!frames) return;
    if (const std::string problem = FramesProblem(*frames); !problem.empty()) {
      object.Fail("frames", problem);
    }
    media.frames = *frames;
  });
  return media;
}

Media ReadBase64Picture(Fields& fields, std::string_view name) {
  return ReadString(fields, name, fields.Require(name), Media::Kind::kImage, MediaInBase64);
}

void ReadDetail(Fields& fields) {
  fields.OneOf("detail", fields.Take("detail"), {"auto", "low", "high", "original"});
}

}  // namespace pando::router
