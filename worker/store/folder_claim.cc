#include "worker/store/folder_claim.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <filesystem>
#include <string_view>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "worker/store/segment_file.h"

namespace pando {
namespace {

namespace fs = std::filesystem;

constexpr auto kAbandonedAfter = std::chrono::days(30);
constexpr const char* kLockName = "/lock";
constexpr std::string_view kFolderPrefix = "pando-kv-v";

// 0 if it is not a cache's.
uint64_t VersionOfFolder(const fs::path& folder) {
  const std::string name = folder.filename();
  if (!name.starts_with(kFolderPrefix)) return 0;
  uint64_t version = 0;
  const auto read = std::from_chars(&name[kFolderPrefix.size()], &name[name.size()], version);
  return *read.ptr == '-' ? version : 0;
}

// AlreadyExists if another holds it. The lock ends with its process, however that ends.
absl::StatusOr<FileDescriptor> LockFolder(const std::string& folder, int open_flags) {
  FileDescriptor lock(open((folder + kLockName).c_str(), open_flags | O_RDWR | O_CLOEXEC, 0600));
  if (lock.get() >= 0 && flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
  const int error = errno;
  if (error == EWOULDBLOCK) return absl::AlreadyExistsError(folder + " is in use");
  return absl::ErrnoToStatus(error, "cannot lock " + folder);
}

void DeleteIfAbandoned(const std::string& folder) {
  std::error_code error;
  const fs::file_time_type changed = fs::last_write_time(folder, error);
  if (error || changed > fs::file_time_type::clock::now() - kAbandonedAfter) return;
  const absl::StatusOr<FileDescriptor> lock = LockFolder(folder, 0);
  const absl::StatusOr<std::vector<std::string>> files = ListFolder(folder);
  if (lock.ok() && files.ok() && std::ranges::none_of(*files, IsNewerSegment)) {
    fs::remove_all(folder, error);
  }
}

void TidyRoot(const std::string& root) {
  uint64_t newest = 0;
  for (const std::string& folder : ListFolder(root).value_or(std::vector<std::string>())) {
    const uint64_t version = VersionOfFolder(folder);
    if (version == kSegmentVersion) DeleteIfAbandoned(folder);
    newest = std::max(newest, version);
  }
  if (newest <= kSegmentVersion) return;
  Log(Severity::kWarning, "a newer release's disk cache is left alone, and is not used",
      {{"folder", root}, {"its_version", newest}, {"our_version", kSegmentVersion}});
}

}  // namespace

bool FolderClaim::Holds() const {
  struct stat held = {};
  struct stat named = {};
  return fstat(lock.get(), &held) == 0 && stat((path + kLockName).c_str(), &named) == 0 &&
         held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

absl::StatusOr<FolderClaim> ClaimFolder(const std::string& root, uint64_t origin) {
  std::error_code error;
  fs::create_directories(root, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot make " + root);
  for (int number = 0;; ++number) {
    std::string path =
        absl::StrFormat("%s/%s%d-%016x-%d", root, kFolderPrefix, kSegmentVersion, origin, number);
    const bool made = mkdir(path.c_str(), 0700) == 0;
    if (!made && errno != EEXIST) {
      const int cause = errno;
      return absl::ErrnoToStatus(cause, "cannot make " + path);
    }
    absl::StatusOr<FileDescriptor> lock = LockFolder(path, O_CREAT);
    if (absl::IsAlreadyExists(lock.status())) continue;
    if (!made && absl::IsPermissionDenied(lock.status())) continue;  // Another user's.
    RETURN_IF_ERROR(lock.status());
    TidyRoot(root);
    return FolderClaim{std::move(path), *std::move(lock)};
  }
}

absl::StatusOr<std::vector<std::string>> ListFolder(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code error;
  for (fs::directory_iterator at(folder, error); !error && at != fs::directory_iterator();
       at.increment(error)) {
    paths.push_back(at->path());
  }
  if (error) return absl::ErrnoToStatus(error.value(), "cannot list " + folder);
  return paths;
}

}  // namespace pando
