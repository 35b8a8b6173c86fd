#ifndef PANDO_WORKER_VISION_HELD_FILES_H_
#define PANDO_WORKER_VISION_HELD_FILES_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "worker/vision/encoder_cache.h"

namespace pando {

// Bounds the memory of the files that open requests have brought. Even a request that hit the cache
// keeps its files, since it may be preempted and lose that KV. Thread-safe.
class HeldFiles {
 public:
  using File = std::shared_ptr<const std::string>;

  explicit HeldFiles(int64_t limit) : limit_(limit) {}

  // Gives the one copy for this key, which counts until the last pointer to it has gone. That must
  // be before this is destroyed. ResourceExhausted if there is no room.
  absl::StatusOr<File> Hold(const PictureKey& key, File file);
  int64_t bytes() const;

 private:
  void Release(const PictureKey& key, int64_t bytes);

  const int64_t limit_;
  mutable absl::Mutex mutex_;
  absl::flat_hash_map<PictureKey, std::weak_ptr<const std::string>> files_;
  int64_t bytes_ = 0;
};

}  // namespace pando

#endif  // PANDO_WORKER_VISION_HELD_FILES_H_
