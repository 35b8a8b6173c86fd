#include "worker/vision/held_files.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/format.h"

namespace pando {

absl::StatusOr<HeldFiles::File> HeldFiles::Hold(const PictureKey& key, File file) {
  const absl::MutexLock lock(mutex_);
  if (const auto found = files_.find(key); found != files_.end()) {
    if (File held = found->second.lock()) return held;
  }
  if (bytes_ + std::ssize(*file) > limit_) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the worker's queue is full: its requests hold ", HumanBytes(bytes_),
                     " of pictures and clips, and ", HumanBytes(limit_), " is the most"));
  }
  bytes_ += std::ssize(*file);
  const std::string* const contents = file.get();
  File held(contents, [this, key, owner = std::move(file)](const std::string*) mutable {
    Release(key, std::ssize(*std::exchange(owner, nullptr)));
  });
  files_[key] = held;
  return held;
}

int64_t HeldFiles::bytes() const {
  const absl::MutexLock lock(mutex_);
  return bytes_;
}

void HeldFiles::Release(const PictureKey& key, int64_t bytes) {
  const absl::MutexLock lock(mutex_);
  bytes_ -= bytes;
  // A newer copy may have taken the place.
  const auto found = files_.find(key);
  if (found != files_.end() && found->second.expired()) files_.erase(found);
}

}  // namespace pando
