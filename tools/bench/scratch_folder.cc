#include "tools/bench/scratch_folder.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>

namespace pando::bench {

absl::StatusOr<std::unique_ptr<ScratchFolder>> ScratchFolder::Create() {
  std::string path = std::filesystem::temp_directory_path() / "pando-bench-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) return absl::ErrnoToStatus(errno, "cannot make " + path);
  std::unique_ptr<ScratchFolder> folder(new ScratchFolder(path));
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return absl::ErrnoToStatus(errno, "cannot make a pipe");
  const FileDescriptor shell_end(ends[0]);
  folder->lifeline_ = FileDescriptor(ends[1]);
  // A child that is being killed may still add a file, hence the second try.
  constexpr const char* kScript = R"(read -r _; rm -rf -- "$0" || rm -rf -- "$0")";
  // An image may have no shell. Only a kill then leaves the folder.
  folder->sweeper_ =
      ChildProcess::Start({.program = "/bin/sh",
                           .arguments = {"-c", kScript, path},
                           .input = shell_end.get(),
                           .prepare = [] { return prctl(PR_SET_PDEATHSIG, 0) == 0; }})
          .value_or(nullptr);
  return folder;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace pando::bench
