#include "worker/store/disk_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <map>

#include "absl/strings/str_format.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "worker/store/output_file.h"

namespace pando {
namespace {

struct ScannedFile {
  bool newer = false;
  bool unreadable = false;
  SegmentHead head;  // Its id is 0 if the file is damaged.
  std::filesystem::file_time_type used;
};

absl::StatusOr<ScannedFile> ScanFile(const std::string& file, const SegmentKind& kind) {
  absl::StatusOr<SegmentHead> head = ReadSegment(file, kind);
  if (absl::IsDataLoss(head.status())) return ScannedFile{.newer = IsNewerSegment(file)};
  // Unlike an error of the disk, these would not pass, and so would keep the cache off for good.
  if (absl::IsPermissionDenied(head.status()) || absl::IsInvalidArgument(head.status())) {
    return ScannedFile{.unreadable = true};
  }
  RETURN_IF_ERROR(head.status());
  std::error_code ignored;
  return ScannedFile{.head = *std::move(head),
                     .used = std::filesystem::last_write_time(file, ignored)};
}

}  // namespace

absl::Status DiskFolder::Claim() {
  using Held = std::shared_ptr<const FolderClaim>;
  const auto renew = [held = claim(), root = root_, kind = kind_]() -> absl::StatusOr<Held> {
    if (held->Holds()) return held;
    ASSIGN_OR_RETURN(FolderClaim made, ClaimFolder(root, kind.origin));
    return std::make_shared<const FolderClaim>(std::move(made));
  };
  ASSIGN_OR_RETURN(Held held, calls_.Run(renew));
  const absl::MutexLock lock(mutex_);
  claim_.swap(held);
  return absl::OkStatus();
}

std::shared_ptr<const FolderClaim> DiskFolder::claim() const {
  const absl::MutexLock lock(mutex_);
  return claim_;
}

std::string DiskFolder::PathOf(uint64_t id) const {
  return absl::StrFormat("%s/%016x.kv", path(), id);
}

absl::StatusOr<std::vector<SegmentHead>> DiskFolder::Scan() {
  ASSIGN_OR_RETURN(const auto files, calls_.Run([folder = path()] { return ListFolder(folder); }));
  std::multimap<std::filesystem::file_time_type, SegmentHead> by_use;
  int damaged = 0;
  int newer = 0;
  int unreadable = 0;
  // Litter that will not go does no harm.
  const auto sweep = [this](const std::string& file) {
    const absl::Status status = Unlink(file);
    return absl::IsDeadlineExceeded(status) ? status : absl::OkStatus();
  };
  for (const std::string& file : files) {
    if (file.ends_with(".part")) RETURN_IF_ERROR(sweep(file));
    if (!file.ends_with(".kv")) continue;
    ASSIGN_OR_RETURN(ScannedFile found,
                     calls_.Run([file, kind = kind_] { return ScanFile(file, kind); }));
    if (found.newer) {
      ++newer;
    } else if (found.unreadable) {
      ++unreadable;
    } else if (found.head.id != 0 && std::filesystem::path(PathOf(found.head.id)) == file) {
      by_use.emplace(found.used, std::move(found.head));
    } else {
      RETURN_IF_ERROR(sweep(file));
      ++damaged;
    }
  }
  if (unreadable > 0) {
    Log(Severity::kWarning, "unreadable files left alone in the disk cache",
        {{"folder", path()}, {"files", unreadable}});
  }
  if (damaged > 0) {
    Log(Severity::kWarning, "damaged files dropped from the disk cache",
        {{"folder", path()}, {"files", damaged}});
  }
  if (newer > 0) {
    Log(Severity::kWarning, "a newer release's files are left alone, and are not used",
        {{"folder", path()}, {"files", newer}, {"our_version", kSegmentVersion}});
  }
  std::vector<SegmentHead> heads;
  heads.reserve(by_use.size());
  for (auto& [time, head] : by_use) heads.push_back(std::move(head));
  return heads;
}

absl::Status DiskFolder::CheckRoom(int64_t bytes) {
  return calls_.Run([file = path() + "/trial", bytes]() -> absl::Status {
    ASSIGN_OR_RETURN(const auto trial, OutputFile::Create(file));
    return trial->Write(std::string(bytes, '\xff'));
  });
}

absl::Status DiskFolder::Read(uint64_t id, std::string& kv) {
  // The buffer goes along and comes back, so that its memory is used again.
  auto read = [id, file = PathOf(id), kind = kind_,
               buffer = std::move(kv)]() mutable -> absl::StatusOr<std::string> {
    ASSIGN_OR_RETURN(const SegmentHead head, ReadSegment(file, kind, &buffer));
    if (head.id != id) return absl::DataLossError(file + " holds another segment");
    return std::move(buffer);
  };
  ASSIGN_OR_RETURN(kv, calls_.Run(std::move(read)));
  return absl::OkStatus();
}

absl::Status DiskFolder::Write(const SegmentHead& head, std::string_view kv) {
  return calls_.Run([file = PathOf(head.id), kind = kind_, head, bytes = std::string(kv)] {
    return WriteSegment(file, kind, head, bytes);
  });
}

absl::Status DiskFolder::MarkUsed(uint64_t id) {
  return calls_.Run([file = PathOf(id)] {
    utimensat(AT_FDCWD, file.c_str(), nullptr, 0);
    return absl::OkStatus();
  });
}

absl::Status DiskFolder::Unlink(std::string file) {
  return calls_.Run([file = std::move(file)] {
    if (IsNewerSegment(file) || unlink(file.c_str()) == 0 || errno == ENOENT) {
      return absl::OkStatus();
    }
    return absl::ErrnoToStatus(errno, "cannot delete " + file);
  });
}

}  // namespace pando
