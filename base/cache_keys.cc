#include "base/cache_keys.h"

#include <algorithm>

namespace pando {
namespace {

// Thirty bits of the digest. The top two are 10, which makes the key negative and not -1.
int32_t HeadingKey(const MediaDigest& digest, int index) {
  uint32_t word = 0;
  for (int i = 0; i < 4; ++i) word = word << 8 | digest[4 * index + i];
  return static_cast<int32_t>(word >> 2 | 0x80000000U);
}

}  // namespace

std::vector<int32_t> CacheKeys(std::span<const int32_t> tokens, std::span<const MediaSpan> media) {
  std::vector<int32_t> keys;
  keys.reserve(tokens.size() + media.size() * kHeadingKeys);
  int done = 0;
  for (const MediaSpan& span : media) {
    keys.insert(keys.end(), tokens.begin() + done, tokens.begin() + span.offset);
    for (int i = 0; i < kHeadingKeys; ++i) keys.push_back(HeadingKey(span.digest, i));
    keys.insert(keys.end(), span.tokens, kMediaRowKey);
    done = span.offset + span.tokens;
  }
  keys.insert(keys.end(), tokens.begin() + done, tokens.end());
  return keys;
}

int KeysOfTokens(int tokens, std::span<const MediaSpan> media) {
  int keys = tokens;
  for (const MediaSpan& span : media) keys += span.offset < tokens ? kHeadingKeys : 0;
  return keys;
}

int TokensOfKeys(int keys, std::span<const MediaSpan> media) {
  for (const MediaSpan& span : media) keys -= std::clamp(keys - span.offset, 0, kHeadingKeys);
  return keys;
}

}  // namespace pando
