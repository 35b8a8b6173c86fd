#ifndef PANDO_WORKER_STORE_SEGMENT_FILE_H_
#define PANDO_WORKER_STORE_SEGMENT_FILE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

// One file of the disk tier: the KV of neighbouring tokens, and where they stand in a prompt. In
// order and little-endian, it holds a fixed header, the namespace, the tokens, a checksum of those
// three, and the KV. Errors are DataLoss for a file that is damaged, and NotFound for none.

namespace pando {

inline constexpr uint32_t kSegmentVersion = 1;

struct SegmentHead {
  int end() const { return first + static_cast<int>(tokens.size()); }

  uint64_t id = 0;      // Random, and never 0.
  uint64_t parent = 0;  // The segment of the token before `first`, or 0 if there is none.
  int first = 0;        // The index in the prompt of its first token.
  std::string cache_namespace;
  std::vector<int32_t> tokens;
};

// What all files of one folder have in common.
struct SegmentKind {
  uint64_t origin = 0;  // A hash of what computed the KV.
  int64_t bytes_per_token = 0;
};

int64_t SegmentFileBytes(const SegmentKind& kind, const SegmentHead& head);

// The file appears whole or not at all. It is not synced: the checksums cover a loss of power.
absl::Status WriteSegment(const std::string& path, const SegmentKind& kind, const SegmentHead& head,
                          std::string_view kv);

// With `kv`, also reads and checks that.
absl::StatusOr<SegmentHead> ReadSegment(const std::string& path, const SegmentKind& kind,
                                        std::string* kv = nullptr);

// Whether a later release wrote it. Every version starts with the same magic and then its number.
bool IsNewerSegment(const std::string& path);

}  // namespace pando

#endif  // PANDO_WORKER_STORE_SEGMENT_FILE_H_
