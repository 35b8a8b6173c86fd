#include "net/hub_cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/format.h"
#include "base/log.h"
#include "base/status_macros.h"

namespace pando {
namespace {

namespace fs = std::filesystem;

absl::Status WriteError(int error, const fs::path& path) {
  return absl::FailedPreconditionError(
      absl::StrCat("cannot write ", path.string(), ": ", std::generic_category().message(error),
                   "; set HF_HUB_CACHE to a folder that can be written"));
}

absl::Status MakeParent(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  return error ? WriteError(error.value(), path.parent_path()) : absl::OkStatus();
}

absl::StatusOr<FileDescriptor> Create(const fs::path& path) {
  RETURN_IF_ERROR(MakeParent(path));
  FileDescriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (file.get() < 0) return WriteError(errno, path);
  return file;
}

absl::Status Rename(const fs::path& from, const fs::path& to) {
  return rename(from.c_str(), to.c_str()) == 0 ? absl::OkStatus() : WriteError(errno, to);
}

}  // namespace

bool IsContainedPath(std::string_view name) {
  for (const std::string_view part : absl::StrSplit(name, '/')) {
    if (part.empty() || part == "." || part == "..") return false;
  }
  return std::ranges::none_of(name, absl::ascii_iscntrl);
}

HubCache::HubCache(const fs::path& root, std::string_view model) {
  const std::string name = "models--" + absl::StrReplaceAll(model, {{"/", "--"}});
  folder_ = root / name;
  locks_ = root / ".locks" / name;
}

std::string HubCache::CommitOf(const std::string& revision) const {
  if (IsHex(revision, 40)) return revision;
  std::string commit = ReadFile(folder_ / "refs" / revision).value_or("");
  absl::StripAsciiWhitespace(&commit);
  return IsHex(commit, 40) ? commit : "";
}

fs::path HubCache::Snapshot(const std::string& commit) const {
  return folder_ / "snapshots" / commit;
}

bool HubCache::Has(const std::string& commit, const std::string& name) const {
  return FileExists(Snapshot(commit) / name);
}

bool HubCache::WasNotFound(const std::string& commit, const std::string& name) const {
  return FileExists(folder_ / ".pando_404" / commit / name);
}

bool HubCache::IsKnownAbsent(const std::string& commit, const std::string& name) const {
  return FileExists(folder_ / ".no_exist" / commit / name);
}

bool HubCache::IsWritable() const { return access(folder_.c_str(), W_OK) == 0; }

int64_t HubCache::MissingBytes(const HubFile& file) const {
  if (FileExists(Blob(file))) return 0;
  std::error_code error;
  const auto present = static_cast<int64_t>(fs::file_size(Partial(file), error));
  return error ? file.size : std::max<int64_t>(0, file.size - present);
}

absl::Status HubCache::CheckRoom(int64_t bytes) const {
  RETURN_IF_ERROR(MakeParent(folder_ / "blobs"));
  std::error_code error;
  const fs::space_info space = fs::space(folder_, error);
  // Some network file systems report no size at all.
  if (error || space.capacity == 0 || space.available >= bytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the download needs ", HumanBytes(bytes), " but ", folder_.parent_path().string(), " has ",
      HumanBytes(static_cast<int64_t>(space.available)),
      " free; make room, or set HF_HUB_CACHE to another disk"));
}

absl::Status HubCache::SetCommit(const std::string& revision, const std::string& commit) const {
  if (CommitOf(revision) == commit) return absl::OkStatus();
  const fs::path ref = folder_ / "refs" / revision;
  // Readers must never see half of it, and processes in other containers may share a pid.
  const fs::path draft = locks_ / "ref.draft";
  ASSIGN_OR_RETURN(const FileDescriptor lock, Create(locks_ / "ref.lock"));
  flock(lock.get(), LOCK_EX);
  ASSIGN_OR_RETURN(const FileDescriptor file, Create(draft));
  if (write(file.get(), commit.data(), commit.size()) != std::ssize(commit)) {
    return WriteError(errno, draft);
  }
  RETURN_IF_ERROR(MakeParent(ref));
  return Rename(draft, ref);
}

absl::Status HubCache::MarkAbsent(const std::string& commit, const std::string& name,
                                  bool surely) const {
  return Create(folder_ / (surely ? ".no_exist" : ".pando_404") / commit / name).status();
}

absl::Status HubCache::Add(const HubFile& file,
                           const std::function<absl::Status(const fs::path&)>& download) const {
  // Where the file system has no locks, the checksum still keeps a mixed file out.
  ASSIGN_OR_RETURN(const FileDescriptor lock, Create(locks_ / (file.hash + ".lock")));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    Log(Severity::kInfo, "waiting for another process's download", {{"file", file.name}});
    TEMP_FAILURE_RETRY(flock(lock.get(), LOCK_EX));
  }
  if (Has(file.commit, file.name)) return absl::OkStatus();
  const fs::path blob = Blob(file);
  if (!FileExists(blob)) {
    RETURN_IF_ERROR(MakeParent(blob));
    RETURN_IF_ERROR(download(Partial(file)));
    RETURN_IF_ERROR(Rename(Partial(file), blob));
  }
  unlink((folder_ / ".no_exist" / file.commit / file.name).c_str());
  const fs::path link = Snapshot(file.commit) / file.name;
  RETURN_IF_ERROR(MakeParent(link));
  unlink(link.c_str());  // It may point to a blob that has been deleted.
  if (symlink(blob.lexically_relative(link.parent_path()).c_str(), link.c_str()) == 0) {
    return absl::OkStatus();
  }
  return Rename(blob, link);  // The file system has no links.
}

}  // namespace pando
