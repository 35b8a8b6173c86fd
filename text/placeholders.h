#ifndef PANDO_TEXT_PLACEHOLDERS_H_
#define PANDO_TEXT_PLACEHOLDERS_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "media/media.h"

namespace pando {

inline constexpr Media::Kind kMediaKinds[] = {Media::Kind::kImage, Media::Kind::kVideo};

// For errors.
constexpr std::string_view NounOf(Media::Kind kind) {
  return kind == Media::Kind::kImage ? "picture" : "clip";
}

// The tokens that stand for a picture and for a clip. A text model has neither.
struct Placeholders {
  std::optional<int32_t> Of(Media::Kind kind) const {
    return kind == Media::Kind::kImage ? image : video;
  }

  std::optional<Media::Kind> KindOf(int32_t token) const {
    if (token == image) return Media::Kind::kImage;
    if (token == video) return Media::Kind::kVideo;
    return std::nullopt;
  }

  std::optional<int32_t> image;
  std::optional<int32_t> video;
};

}  // namespace pando

#endif  // PANDO_TEXT_PLACEHOLDERS_H_
