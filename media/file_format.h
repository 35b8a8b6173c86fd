#ifndef PANDO_MEDIA_FILE_FORMAT_H_
#define PANDO_MEDIA_FILE_FORMAT_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "media/media.h"

namespace pando {

enum class FileFormat : uint8_t { kJpeg, kPng, kWebp, kMp4, kMatroska, kAvi, kGif };

// The format of a file of that kind, by its first bytes alone. Refuses a file that is empty, too
// large or of another format, which it names if it can.
absl::StatusOr<FileFormat> IdentifyFile(std::string_view file, Media::Kind kind);

std::string_view FormatName(FileFormat format);

}  // namespace pando

#endif  // PANDO_MEDIA_FILE_FORMAT_H_
