#include "worker/store/output_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace pando {

namespace fs = std::filesystem;

OutputFile::OutputFile(std::string path)
    : path_(std::move(path)),
      draft_path_(absl::StrCat(path_, ".", absl::Uniform<uint32_t>(absl::BitGen()), ".part")) {}

absl::StatusOr<std::unique_ptr<OutputFile>> OutputFile::Create(const std::string& path) {
  std::error_code ignored;
  const bool exists = fs::exists(path, ignored);
  if (exists && !fs::is_regular_file(path, ignored)) {
    return absl::InvalidArgumentError("cannot write " + path + ": it is not a regular file");
  }
  // A link keeps pointing at the file.
  std::unique_ptr<OutputFile> file(
      new OutputFile(exists ? fs::canonical(path, ignored).string() : path));
  // A draft with no name cannot be left behind. Not every file system has them.
  const fs::path folder = fs::path(file->path_).parent_path() / ".";
  int number = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
  if (number < 0) {
    number = open(file->draft_path_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
    if (number < 0) return file->Failure();
    file->draft_exists_ = true;
  }
  file->descriptor_ = FileDescriptor(number);
  return file;
}

OutputFile::~OutputFile() {
  if (draft_exists_) unlink(draft_path_.c_str());
}

absl::Status OutputFile::Failure() const {
  const int error = errno;
  return absl::ErrnoToStatus(error, "cannot write " + path_);
}

absl::Status OutputFile::Write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_.get(), bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return Failure();
    bytes.remove_prefix(written);
  }
  return absl::OkStatus();
}

absl::Status OutputFile::Overwrite(int64_t offset, std::string_view bytes) {
  if (lseek(descriptor_.get(), offset, SEEK_SET) < 0) return Failure();
  RETURN_IF_ERROR(Write(bytes));
  return lseek(descriptor_.get(), 0, SEEK_END) < 0 ? Failure() : absl::OkStatus();
}

absl::Status OutputFile::Commit(bool sync) {
  if (sync && fsync(descriptor_.get()) != 0) return Failure();
  if (!draft_exists_) {
    const std::string unnamed = absl::StrCat("/proc/self/fd/", descriptor_.get());
    if (linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, draft_path_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      return Failure();
    }
    draft_exists_ = true;
  }
  if (std::rename(draft_path_.c_str(), path_.c_str()) != 0) return Failure();
  draft_exists_ = false;
  return absl::OkStatus();
}

}  // namespace pando
