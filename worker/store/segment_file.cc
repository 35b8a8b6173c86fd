#include "worker/store/segment_file.h"

#include <array>
#include <bit>
#include <cstring>

#include "base/files.h"
#include "base/prefix_hash.h"
#include "base/status_macros.h"
#include "worker/store/output_file.h"

namespace pando {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::array<char, 8> kSegmentMagic = {'P', 'A', 'N', 'D', 'O', 'S', 'E', 'G'};
constexpr int64_t kChecksumBytes = sizeof(uint64_t);

struct Header {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t namespace_bytes;
  uint64_t origin;
  uint64_t id;
  uint64_t parent;
  uint32_t first;
  uint32_t tokens;
  uint64_t kv_checksum;
};
static_assert(sizeof(Header) == 56);

int64_t HeadBytes(int64_t namespace_bytes, int64_t tokens) {
  return int64_t{sizeof(Header)} + namespace_bytes + 4 * tokens + kChecksumBytes;
}

}  // namespace

int64_t SegmentFileBytes(const SegmentKind& kind, const SegmentHead& head) {
  const int64_t tokens = std::ssize(head.tokens);
  return HeadBytes(std::ssize(head.cache_namespace), tokens) + tokens * kind.bytes_per_token;
}

absl::Status WriteSegment(const std::string& path, const SegmentKind& kind, const SegmentHead& head,
                          std::string_view kv) {
  const Header header = {.magic = kSegmentMagic,
                         .version = kSegmentVersion,
                         .namespace_bytes = static_cast<uint32_t>(head.cache_namespace.size()),
                         .origin = kind.origin,
                         .id = head.id,
                         .parent = head.parent,
                         .first = static_cast<uint32_t>(head.first),
                         .tokens = static_cast<uint32_t>(head.tokens.size()),
                         .kv_checksum = StableHash(kv)};
  std::string bytes(BytesOf(header));
  bytes += head.cache_namespace;
  for (const int32_t token : head.tokens) bytes += BytesOf(token);
  bytes += BytesOf(StableHash(bytes));
  ASSIGN_OR_RETURN(const auto file, OutputFile::Create(path));
  RETURN_IF_ERROR(file->Write(bytes));
  RETURN_IF_ERROR(file->Write(kv));
  return file->Commit(/*sync=*/false);
}

absl::StatusOr<SegmentHead> ReadSegment(const std::string& path, const SegmentKind& kind,
                                        std::string* kv) {
  const auto damaged = [&] { return absl::DataLossError(path + " is cut short or altered"); };
  ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
  Header header = {};
  if (file.size() < sizeof(header)) return damaged();
  RETURN_IF_ERROR(file.Read(0, sizeof(header), &header));
  const int64_t head_bytes = HeadBytes(header.namespace_bytes, header.tokens);
  if (header.magic != kSegmentMagic || header.version != kSegmentVersion ||
      header.origin != kind.origin || header.tokens == 0 ||
      file.size() != head_bytes + header.tokens * kind.bytes_per_token) {
    return damaged();
  }
  std::string bytes(head_bytes, '\0');
  RETURN_IF_ERROR(file.Read(0, head_bytes, bytes.data()));
  const std::string_view checked(bytes.data(), head_bytes - kChecksumBytes);
  if (!bytes.ends_with(BytesOf(StableHash(checked)))) return damaged();

  SegmentHead head = {.id = header.id,
                      .parent = header.parent,
                      .first = static_cast<int>(header.first),
                      .cache_namespace = bytes.substr(sizeof(header), header.namespace_bytes),
                      .tokens = std::vector<int32_t>(header.tokens)};
  std::memcpy(head.tokens.data(), &bytes[sizeof(header) + header.namespace_bytes],
              4 * head.tokens.size());
  if (kv == nullptr) return head;
  kv->resize(file.size() - head_bytes);
  RETURN_IF_ERROR(file.Read(head_bytes, std::ssize(*kv), kv->data()));
  if (StableHash(*kv) != header.kv_checksum) return damaged();
  return head;
}

bool IsNewerSegment(const std::string& path) {
  const absl::StatusOr<InputFile> file = InputFile::Open(path);
  Header header = {};
  return file.ok() && file->Read(0, sizeof(header.magic) + sizeof(header.version), &header).ok() &&
         header.magic == kSegmentMagic && header.version > kSegmentVersion;
}

}  // namespace pando
