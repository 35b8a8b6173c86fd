#ifndef PANDO_ROUTER_API_JSON_MEDIA_FIELDS_H_
#define PANDO_ROUTER_API_JSON_MEDIA_FIELDS_H_

#include <string_view>

#include "media/media.h"
#include "router/api/json/fields.h"

// Readers for pictures and clips. What they return means nothing once `fields` has failed.

namespace pando::router {

// A string that MediaAt takes, or an object with that as its `url`, and `detail` or `frames`.
Media ReadMedia(Fields& fields, std::string_view name, const JsonNode* value, Media::Kind kind);

// A required field that holds a picture's bytes in base64.
Media ReadBase64Picture(Fields& fields, std::string_view name);

// OpenAI's `detail`, which changes nothing: a checkpoint's processor decides the resolution.
void ReadDetail(Fields& fields);

}  // namespace pando::router

#endif  // PANDO_ROUTER_API_JSON_MEDIA_FIELDS_H_
