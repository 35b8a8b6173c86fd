#ifndef PANDO_CLI_CACHE_FILE_H_
#define PANDO_CLI_CACHE_FILE_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "cli/client.h"

// A router's caches to and from a file of CacheRecord messages. Both show their progress.

namespace pando {

struct SaveTotals {
  int64_t prefixes = 0;
  int64_t tokens = 0;
  int64_t pictures = 0;
  int64_t bytes = 0;
};

// As LoadResponse.
struct LoadTotals {
  int64_t prefixes = 0;
  int64_t copied_tokens = 0;
  int64_t computed_tokens = 0;
  int64_t skipped_tokens = 0;
  int64_t copied_pictures = 0;
  int64_t skipped_pictures = 0;
};

// After an error, whatever was at `path` is still there.
absl::StatusOr<SaveTotals> SaveCacheFile(const Client& client, const std::string& model,
                                         const std::string& path);

// Checks the whole file before it sends any of it.
absl::StatusOr<LoadTotals> LoadCacheFile(const Client& client, const std::string& model,
                                         const std::string& path);

}  // namespace pando

#endif  // PANDO_CLI_CACHE_FILE_H_
