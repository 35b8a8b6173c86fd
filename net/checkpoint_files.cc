#include "net/checkpoint_files.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/format.h"
#include "base/status_macros.h"

namespace pando {
namespace {

constexpr int64_t kLargestWholeFile = 128 << 20;  // The largest tokenizers have a quarter of it.

std::vector<std::string_view> WholeFiles() {
  std::vector<std::string_view> names = {kConfig, kIndex};
  names.insert(names.end(), kTextFiles.begin(), kTextFiles.end());
  names.insert(names.end(), kProcessorFiles.begin(), kProcessorFiles.end());
  return names;
}

// The kernel's own files pass for empty regular ones, on a file system of no size.
bool IsStored(const std::filesystem::path& path, const struct stat& facts) {
  struct statvfs system = {};
  return S_ISREG(facts.st_mode) &&
         (facts.st_size > 0 || statvfs(path.c_str(), &system) != 0 || system.f_blocks > 0);
}

}  // namespace

absl::Status CheckWholeFileSize(std::string_view name, int64_t bytes) {
  if (bytes <= kLargestWholeFile || std::ranges::count(WholeFiles(), name) == 0) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      name, " has ", WithCommas(bytes), " bytes but the limit is ", WithCommas(kLargestWholeFile)));
}

absl::Status CheckWholeFiles(const std::filesystem::path& folder) {
  for (const std::string_view name : WholeFiles()) {
    struct stat facts = {};
    if (stat((folder / name).c_str(), &facts) != 0) continue;
    if (!IsStored(folder / name, facts)) {
      return absl::InvalidArgumentError(absl::StrCat(name, " is not a regular file"));
    }
    RETURN_IF_ERROR(CheckWholeFileSize(name, facts.st_size));
  }
  return absl::OkStatus();
}

}  // namespace pando
