#ifndef PANDO_MEDIA_CONTAINER_H_
#define PANDO_MEDIA_CONTAINER_H_

#include <string_view>

#include "media/file_format.h"

namespace pando {

// Whether a clip ends inside something whose length it states. ffmpeg would give the frames before
// the cut as if they were all.
bool IsTruncatedClip(std::string_view file, FileFormat format);

}  // namespace pando

#endif  // PANDO_MEDIA_CONTAINER_H_
