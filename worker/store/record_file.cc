#include "worker/store/record_file.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/format.h"
#include "base/prefix_hash.h"
#include "base/status_macros.h"

namespace pando {
namespace {

constexpr std::string_view kRecordMagic = "PANDOKV\n";
constexpr auto kNewestVersion = static_cast<uint32_t>(RecordVersion::kPictures);
constexpr uint32_t kMaxRecordBytes = 64 << 20;

}  // namespace

absl::StatusOr<RecordWriter> RecordWriter::Create(const std::string& path) {
  ASSIGN_OR_RETURN(auto file, OutputFile::Create(path));
  RecordWriter writer(std::move(file));
  RETURN_IF_ERROR(writer.Write(absl::StrCat(kRecordMagic, BytesOf(kNewestVersion))));
  return writer;
}

absl::Status RecordWriter::Write(std::string_view bytes) {
  bytes_ += std::ssize(bytes);
  return file_->Write(bytes);
}

absl::Status RecordWriter::Append(std::string_view record) {
  checksum_ = StableHash(record, checksum_);
  RETURN_IF_ERROR(Write(BytesOf(static_cast<uint32_t>(record.size()))));
  RETURN_IF_ERROR(Write(record));
  return Write(BytesOf(checksum_));
}

absl::Status RecordWriter::Commit(RecordVersion version) {
  RETURN_IF_ERROR(Append(""));
  RETURN_IF_ERROR(file_->Overwrite(kRecordMagic.size(), BytesOf(version)));
  return file_->Commit(/*sync=*/true);
}

absl::StatusOr<RecordReader> RecordReader::Open(const std::string& path) {
  ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path));
  RecordReader reader(std::move(file));
  std::string magic(std::min<int64_t>(kRecordMagic.size(), reader.size()), '\0');
  RETURN_IF_ERROR(reader.Take(std::ssize(magic), magic.data()));
  if (!kRecordMagic.starts_with(magic)) {
    return absl::InvalidArgumentError(path + " is not a file that `pando cache save` wrote");
  }
  uint32_t version = 0;
  RETURN_IF_ERROR(reader.Take(sizeof(version), &version));
  if (version == 0 || version > kNewestVersion) {
    return absl::FailedPreconditionError(
        absl::StrCat(path, " has version ", version,
                     " of the format, but this Pando reads versions 1 to ", kNewestVersion));
  }
  return reader;
}

void RecordReader::Rewind() {
  offset_ = kRecordMagic.size() + sizeof(RecordVersion);
  checksum_ = 0;
}

absl::Status RecordReader::Take(int64_t count, void* out) {
  if (count > size() - offset_) {
    return absl::DataLossError(absl::StrCat(file_.path(), " is cut short: it ends after ",
                                            WithCommas(size()), " bytes; save it again"));
  }
  return file_.Read(std::exchange(offset_, offset_ + count), count, out);
}

absl::Status RecordReader::Altered(int64_t at) const {
  return absl::DataLossError(absl::StrCat(file_.path(), " was altered: the record at byte ",
                                          WithCommas(at), " fails its checksum; save it again"));
}

absl::StatusOr<bool> RecordReader::Next(std::string& record) {
  const int64_t start = offset_;
  uint32_t bytes = 0;
  RETURN_IF_ERROR(Take(sizeof(bytes), &bytes));
  if (bytes > kMaxRecordBytes) return Altered(start);
  record.resize(bytes);
  RETURN_IF_ERROR(Take(bytes, record.data()));
  uint64_t stored = 0;
  RETURN_IF_ERROR(Take(sizeof(stored), &stored));
  checksum_ = StableHash(record, checksum_);
  if (stored != checksum_) return Altered(start);
  if (bytes == 0 && offset_ != size()) return Altered(offset_);
  return bytes > 0;
}

}  // namespace pando
