#include "worker/vision/encoder_cache.h"

#include <iterator>

namespace pando {

int64_t EncoderCache::BytesOf(const PictureKey& key, int64_t values) {
  // The list and the map each hold the key.
  const int64_t overhead = 2 * (int64_t{sizeof(Entry)} + std::ssize(key.cache_namespace));
  return overhead + values * int64_t{sizeof(float)};
}

Embeddings EncoderCache::Use(const PictureKey& key) {
  const absl::MutexLock lock(mutex_);
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->embeddings;
}

Embeddings EncoderCache::Peek(const PictureKey& key) const {
  const absl::MutexLock lock(mutex_);
  const auto found = by_key_.find(key);
  return found == by_key_.end() ? nullptr : found->second->embeddings;
}

void EncoderCache::Put(const PictureKey& key, Embeddings embeddings) {
  Entry entry = {key, std::move(embeddings)};
  if (entry.bytes() > capacity_) return;
  const absl::MutexLock lock(mutex_);
  if (const auto found = by_key_.find(key); found != by_key_.end()) Erase(found->second);
  while (bytes_ + entry.bytes() > capacity_) Erase(std::prev(entries_.end()));
  bytes_ += entry.bytes();
  entries_.push_front(std::move(entry));
  by_key_[key] = entries_.begin();
}

void EncoderCache::Clear() {
  std::list<Entry> freed_last;
  const absl::MutexLock lock(mutex_);
  by_key_.clear();
  freed_last.swap(entries_);
  bytes_ = 0;
}

std::vector<PictureKey> EncoderCache::Keys() const {
  const absl::MutexLock lock(mutex_);
  std::vector<PictureKey> keys;
  keys.reserve(entries_.size());
  for (const Entry& entry : entries_) keys.push_back(entry.key);
  return keys;
}

int64_t EncoderCache::bytes() const {
  const absl::MutexLock lock(mutex_);
  return bytes_;
}

void EncoderCache::Erase(std::list<Entry>::iterator entry) {
  bytes_ -= entry->bytes();
  by_key_.erase(entry->key);
  entries_.erase(entry);
}

}  // namespace pando
