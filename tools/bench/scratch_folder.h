#ifndef PANDO_TOOLS_BENCH_SCRATCH_FOLDER_H_
#define PANDO_TOOLS_BENCH_SCRATCH_FOLDER_H_

#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "base/files.h"
#include "base/process.h"

namespace pando::bench {

// A new folder under TMPDIR. It is deleted with this object, or when the process ends, even by a
// kill: a shell waits for that.
class ScratchFolder {
 public:
  static absl::StatusOr<std::unique_ptr<ScratchFolder>> Create();
  ~ScratchFolder();

  const std::string& path() const { return path_; }

 private:
  explicit ScratchFolder(std::string path) : path_(std::move(path)) {}

  const std::string path_;
  FileDescriptor lifeline_;  // The shell reads the other end.
  std::unique_ptr<ChildProcess> sweeper_;
};

}  // namespace pando::bench

#endif  // PANDO_TOOLS_BENCH_SCRATCH_FOLDER_H_
