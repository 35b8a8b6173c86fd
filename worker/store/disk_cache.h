#ifndef PANDO_WORKER_STORE_DISK_CACHE_H_
#define PANDO_WORKER_STORE_DISK_CACHE_H_

#include <atomic>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "worker/cache/radix_tree.h"
#include "worker/store/disk_folder.h"
#include "worker/store/segment_index.h"

namespace pando {

struct DiskOptions {
  std::string root;
  int64_t limit_bytes = 0;
  SegmentKind kind;
  uint64_t model_fingerprint = 0;                        // As for RootHash.
  absl::Duration hang_limit = absl::InfiniteDuration();  // As for DiskFolder.
};

// The KV of prefixes in files, the least recently used going first. A damaged file is dropped with
// what depends on it. Any other error turns the cache off with a warning, and it then acts as if
// empty until it recovers. Thread-safe, with one writer at a time. Match and tokens never wait for
// the disk.
class DiskCache {
 public:
  using Piece = SegmentIndex::Piece;

  // It is off if its folder cannot be opened.
  explicit DiskCache(DiskOptions options);
  // For the writer. If it is off and the disk works again, it turns on with what the folder holds.
  void Recover();

  bool on() const { return on_; }
  int64_t tokens() const { return on_ ? tokens_.load() : 0; }
  std::string folder() const { return folder_.path(); }

  // As SegmentIndex::Match.
  std::vector<Piece> Match(std::string_view cache_namespace, std::span<const int32_t> tokens) const;
  // The length of that match, which counts as used.
  int Use(std::string_view cache_namespace, std::span<const int32_t> tokens);
  // Fills `kv` with all of the piece's segment, and says whether it could.
  bool Read(const Piece& piece, std::string& kv);

  // Stores `kv`, that of `tokens` from `first` on, as far as it has what comes before and room.
  // Does nothing if the cache was cleared since `generation`. Returns whether all is now stored.
  bool Write(std::string_view cache_namespace, std::span<const int32_t> tokens, int first,
             std::string_view kv, int generation);
  int generation() const { return generation_; }
  // Deletes every file. If the disk does not allow that now, it is done on recovery.
  void Clear();
  // The blocks that came and went since the last call.
  std::vector<BlockEvent> TakeEvents();

 private:
  absl::Status TurnOn();
  bool HasUnwantedFiles() const;
  // Returns those that are of no use.
  std::vector<uint64_t> Adopt(std::vector<SegmentHead> heads);
  bool Store(SegmentHead head, std::string_view kv, int generation);
  // Deletes files until at most `bytes` are left, and says whether it could. `kept` and its
  // ancestors stay.
  bool ShrinkTo(int64_t bytes, uint64_t kept);
  void Drop(uint64_t subtree);
  // Turns the cache off unless `status` is OK.
  void Require(const absl::Status& status);
  int64_t BytesOnDisk(const SegmentHead& head) const;
  // These need the mutex.
  bool Insert(SegmentHead head);
  void Erase(uint64_t id);
  void Announce(bool stored, uint64_t id);

  const DiskOptions options_;
  DiskFolder folder_;
  int64_t refused_bytes_ = 0;  // Of the write that failed last.
  mutable absl::Mutex mutex_;  // Guards changes to all below.
  SegmentIndex index_;
  // By segment, the blocks whose last token it has.
  absl::flat_hash_map<uint64_t, std::vector<uint64_t>> blocks_;
  std::vector<BlockEvent> events_;
  bool unwanted_files_ = false;  // A Clear may have left some.
  std::atomic<int64_t> bytes_ = 0;
  std::atomic<int64_t> tokens_ = 0;
  std::atomic<int> generation_ = 0;
  std::atomic<bool> on_ = false;
};

}  // namespace pando

#endif  // PANDO_WORKER_STORE_DISK_CACHE_H_
