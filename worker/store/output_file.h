#ifndef PANDO_WORKER_STORE_OUTPUT_FILE_H_
#define PANDO_WORKER_STORE_OUTPUT_FILE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "base/files.h"

namespace pando {

// A file that takes its path's place whole, at Commit, or leaves nothing. Only its owner may read
// it, since it holds prompts. Errors name the path.
class OutputFile {
 public:
  // Refuses a path at which there is something other than a regular file.
  static absl::StatusOr<std::unique_ptr<OutputFile>> Create(const std::string& path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  absl::Status Write(std::string_view bytes);
  // Replaces bytes that have been written.
  absl::Status Overwrite(int64_t offset, std::string_view bytes);
  // With `sync`, the contents are on the disk before they get their name.
  absl::Status Commit(bool sync);

 private:
  explicit OutputFile(std::string path);
  absl::Status Failure() const;

  const std::string path_;
  const std::string draft_path_;
  bool draft_exists_ = false;
  FileDescriptor descriptor_;
};

// A value as it lies in memory. The view lives as long as the value.
template <typename T>
std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

}  // namespace pando

#endif  // PANDO_WORKER_STORE_OUTPUT_FILE_H_
