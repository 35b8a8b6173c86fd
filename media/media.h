#ifndef PANDO_MEDIA_MEDIA_H_
#define PANDO_MEDIA_MEDIA_H_

#include <cstdint>
#include <memory>
#include <string>

namespace pando {

// A picture or a clip, as a request brings it. Copies share the bytes.
struct Media {
  enum class Kind : uint8_t { kImage, kVideo };

  Kind kind = Kind::kImage;
  std::shared_ptr<const std::string> bytes;  // A whole file. Null until `url` has been fetched.
  std::string url;
  int frames = 0;  // How many to take of a clip, evenly spaced. 0: the default.
};

}  // namespace pando

#endif  // PANDO_MEDIA_MEDIA_H_
