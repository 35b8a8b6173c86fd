#ifndef PANDO_BASE_CACHE_KEYS_H_
#define PANDO_BASE_CACHE_KEYS_H_

#include <array>
#include <cstdint>
#include <span>
#include <vector>

// What trees, tiers and prefix hashes know a prompt by. A text token is its own key, and the keys
// of a picture are negative. They start with a heading that spells the picture's digest. A heading
// takes KV slots but stands for no token: nothing is computed for it, or attends to it. So two
// prompts share a picture's rows only if they share its whole digest.

namespace pando {

using MediaDigest = std::array<uint8_t, 32>;

// The tokens of a prompt that stand for one picture or clip.
struct MediaSpan {
  int offset = 0;
  int tokens = 0;
  MediaDigest digest = {};
};

inline constexpr int kHeadingKeys = 8;
// The key of every row of a picture. No key of a heading equals it.
inline constexpr int32_t kMediaRowKey = -1;

constexpr bool IsHeadingKey(int32_t key) { return key < kMediaRowKey; }

// Here and below, `media` is in order, within the prompt, and does not overlap.
std::vector<int32_t> CacheKeys(std::span<const int32_t> tokens, std::span<const MediaSpan> media);

// How many keys the first `tokens` tokens have. A heading goes with its picture's first row.
int KeysOfTokens(int tokens, std::span<const MediaSpan> media);

// How many tokens the first `keys` keys stand for.
int TokensOfKeys(int keys, std::span<const MediaSpan> media);

}  // namespace pando

#endif  // PANDO_BASE_CACHE_KEYS_H_
