#ifndef PANDO_WORKER_VISION_ENCODER_CACHE_H_
#define PANDO_WORKER_VISION_ENCODER_CACHE_H_

#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "base/cache_keys.h"

namespace pando {

// Names a picture or a clip. With the namespace in it, no tenant can tell what another has sent.
struct PictureKey {
  bool operator==(const PictureKey&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const PictureKey& key) {
    return Hash::combine(std::move(hash), key.cache_namespace, key.digest, key.tokens);
  }

  std::string cache_namespace;
  MediaDigest digest = {};
  int tokens = 0;
};

// The language model's input for a picture: [token][hidden].
using Embeddings = std::shared_ptr<const std::vector<float>>;

// What the tower made of the most recently used pictures. Thread-safe.
class EncoderCache {
 public:
  explicit EncoderCache(int64_t capacity) : capacity_(capacity) {}

  // What an entry of `values` floats counts for.
  static int64_t BytesOf(const PictureKey& key, int64_t values);

  // Null if it is not cached. Only Use makes an entry recent.
  Embeddings Use(const PictureKey& key);
  Embeddings Peek(const PictureKey& key) const;
  // Evicts to make room. An entry that is larger than the whole cache is not kept.
  void Put(const PictureKey& key, Embeddings embeddings);
  void Clear();

  // Most recent first.
  std::vector<PictureKey> Keys() const;
  int64_t bytes() const;
  int64_t capacity() const { return capacity_; }

 private:
  struct Entry {
    int64_t bytes() const { return BytesOf(key, std::ssize(*embeddings)); }

    PictureKey key;
    Embeddings embeddings;
  };

  void Erase(std::list<Entry>::iterator entry);

  const int64_t capacity_;
  mutable absl::Mutex mutex_;
  std::list<Entry> entries_;  // Most recent first.
  absl::flat_hash_map<PictureKey, std::list<Entry>::iterator> by_key_;
  int64_t bytes_ = 0;
};

}  // namespace pando

#endif  // PANDO_WORKER_VISION_ENCODER_CACHE_H_
