#ifndef PANDO_WORKER_STORE_RECORD_FILE_H_
#define PANDO_WORKER_STORE_RECORD_FILE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "base/files.h"
#include "worker/store/output_file.h"

// The frame of a saved cache: "PANDOKV\n", a 32-bit version, and records. A record is a 32-bit
// size, so many bytes, and a checksum that is chained to all before it. An empty one ends the file.
// Numbers are little-endian.

namespace pando {

// A file has the lowest version that knows all of its records.
enum class RecordVersion : uint32_t { kText = 1, kPictures = 2 };

class RecordWriter {
 public:
  static absl::StatusOr<RecordWriter> Create(const std::string& path);

  // `record` is not empty.
  absl::Status Append(std::string_view record);
  // Until then, whatever is at the path stays as it is.
  absl::Status Commit(RecordVersion version);
  int64_t bytes() const { return bytes_; }

 private:
  explicit RecordWriter(std::unique_ptr<OutputFile> file) : file_(std::move(file)) {}
  absl::Status Write(std::string_view bytes);

  std::unique_ptr<OutputFile> file_;
  uint64_t checksum_ = 0;
  int64_t bytes_ = 0;
};

// Errors name the path, and say if the file is of another kind, newer, cut short or altered.
class RecordReader {
 public:
  static absl::StatusOr<RecordReader> Open(const std::string& path);

  // False after the last record.
  absl::StatusOr<bool> Next(std::string& record);
  void Rewind();

  int64_t offset() const { return offset_; }
  int64_t size() const { return file_.size(); }

 private:
  explicit RecordReader(InputFile file) : file_(std::move(file)) {}
  absl::Status Take(int64_t count, void* out);
  absl::Status Altered(int64_t at) const;

  InputFile file_;
  uint64_t checksum_ = 0;
  int64_t offset_ = 0;
};

}  // namespace pando

#endif  // PANDO_WORKER_STORE_RECORD_FILE_H_
