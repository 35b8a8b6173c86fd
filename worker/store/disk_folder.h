#ifndef PANDO_WORKER_STORE_DISK_FOLDER_H_
#define PANDO_WORKER_STORE_DISK_FOLDER_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "worker/store/bounded_calls.h"
#include "worker/store/folder_claim.h"
#include "worker/store/segment_file.h"

namespace pando {

// The segments in one group's folder. A file of a newer version is never read or deleted. Any
// method gives DeadlineExceeded if the disk keeps it waiting for `hang_limit`. Thread-safe.
class DiskFolder {
 public:
  DiskFolder(std::string root, SegmentKind kind,
             absl::Duration hang_limit = absl::InfiniteDuration())
      : root_(std::move(root)), kind_(kind), calls_(hang_limit) {}

  // As ClaimFolder, unless its claim still holds. All below need one to have succeeded.
  absl::Status Claim();

  std::string path() const { return claim()->path; }
  std::string PathOf(uint64_t id) const;

  // Its segments, least recently used first. Deletes those that are damaged or half written.
  absl::StatusOr<std::vector<SegmentHead>> Scan();
  // Whether so many bytes can be written now. It leaves no file.
  absl::Status CheckRoom(int64_t bytes);

  // As ReadSegment and WriteSegment.
  absl::Status Read(uint64_t id, std::string& kv);
  absl::Status Write(const SegmentHead& head, std::string_view kv);
  // These fail only by their deadline.
  absl::Status MarkUsed(uint64_t id);
  absl::Status Delete(uint64_t id) { return Unlink(PathOf(id)); }

 private:
  std::shared_ptr<const FolderClaim> claim() const;
  absl::Status Unlink(std::string file);

  const std::string root_;
  const SegmentKind kind_;
  BoundedCalls calls_;
  mutable absl::Mutex mutex_;
  std::shared_ptr<const FolderClaim> claim_ = std::make_shared<FolderClaim>();
};

}  // namespace pando

#endif  // PANDO_WORKER_STORE_DISK_FOLDER_H_
