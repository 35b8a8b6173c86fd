#ifndef PANDO_MEDIA_BYTE_ORDER_H_
#define PANDO_MEDIA_BYTE_ORDER_H_

#include <cstdint>
#include <string_view>

// Integers of up to eight bytes, as files store them.

namespace pando {

inline uint64_t BigEndian(std::string_view bytes) {
  uint64_t value = 0;
  for (const char byte : bytes) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

inline uint64_t LittleEndian(std::string_view bytes) {
  uint64_t value = 0;
  for (size_t i = bytes.size(); i > 0; --i) value = value << 8 | static_cast<uint8_t>(bytes[i - 1]);
  return value;
}

}  // namespace pando

#endif  // PANDO_MEDIA_BYTE_ORDER_H_
