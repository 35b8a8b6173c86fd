#ifndef PANDO_ROUTER_REQUEST_MEDIA_SOURCE_H_
#define PANDO_ROUTER_REQUEST_MEDIA_SOURCE_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "media/media.h"
#include "router/request/request.h"

// The pictures and clips of a request, before any model has seen them.

namespace pando::router {

// These two give InvalidArgument with words that follow a field's name, such as "is empty".
absl::StatusOr<Media> MediaInBase64(Media::Kind kind, std::string_view text);
// Takes a data: URL or bare base64, or an http(s) URL, which is left to be fetched. Never a path.
absl::StatusOr<Media> MediaAt(Media::Kind kind, std::string_view source);

std::vector<Media*> MediaOf(Request& request);
std::vector<const Media*> MediaOf(const Request& request);

// Of the files that are at hand.
int64_t MediaBytes(const Request& request);

}  // namespace pando::router

#endif  // PANDO_ROUTER_REQUEST_MEDIA_SOURCE_H_
