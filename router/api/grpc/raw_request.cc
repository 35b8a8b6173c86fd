#include "router/api/grpc/raw_request.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "base/format.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/descriptor.pb.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"
#include "grpcpp/support/slice.h"

namespace pando::router {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using WireFormat = google::protobuf::internal::WireFormatLite;

constexpr int64_t kMaxWireFields = 1 << 20;
constexpr int64_t kMaxWireMessages = 1 << 18;
constexpr int64_t kMaxWireNumbers = 8 << 20;

// Counts what a message holds, without building it. No request's type contains itself, so the
// recursion is shallow.
class Census {
 public:
  absl::Status Count(const Descriptor& type, std::span<const uint8_t> bytes) {
    google::protobuf::io::CodedInputStream input(bytes.data(), static_cast<int>(bytes.size()));
    int uncounted = type.options().map_entry() ? 2 : 0;  // Its key and its value.
    while (input.CurrentPosition() < std::ssize(bytes)) {
      const uint32_t tag = input.ReadTag();
      if (--uncounted < 0) ++fields_;
      if (fields_ > kMaxWireFields) return TooMany(kMaxWireFields, "fields");
      const WireFormat::WireType kind = WireFormat::GetTagWireType(tag);
      if (kind != WireFormat::WIRETYPE_LENGTH_DELIMITED) {
        if (kind == WireFormat::WIRETYPE_START_GROUP || !WireFormat::SkipField(&input, tag)) {
          return Malformed(type);
        }
        continue;
      }
      int size = 0;
      if (!input.ReadVarintSizeAsInt(&size) || !input.Skip(size)) return Malformed(type);
      const FieldDescriptor* field = type.FindFieldByNumber(WireFormat::GetTagFieldNumber(tag));
      if (field == nullptr) continue;
      RETURN_IF_ERROR(CountField(*field, bytes.subspan(input.CurrentPosition() - size, size)));
    }
    return absl::OkStatus();
  }

  static absl::Status Malformed(const Descriptor& type) {
    return absl::InvalidArgumentError(absl::StrCat("the request is not a valid ", type.full_name(),
                                                   ", or has text that is not UTF-8"));
  }

 private:
  absl::Status CountField(const FieldDescriptor& field, std::span<const uint8_t> bytes) {
    if (field.is_packable()) {
      numbers_ += std::ranges::count_if(bytes, [](uint8_t byte) { return byte < 0x80; });
      if (numbers_ > kMaxWireNumbers) return TooMany(kMaxWireNumbers, "numbers in lists");
    }
    if (field.message_type() == nullptr) return absl::OkStatus();
    if (!field.is_map() && ++messages_ > kMaxWireMessages) {
      return TooMany(kMaxWireMessages, "nested protobuf messages");
    }
    return Count(*field.message_type(), bytes);
  }

  static absl::Status TooMany(int64_t limit, std::string_view things) {
    return absl::InvalidArgumentError(
        absl::StrCat("the request has more than ", WithCommas(limit), " ", things));
  }

  int64_t fields_ = 0;
  int64_t messages_ = 0;
  int64_t numbers_ = 0;
};

}  // namespace

absl::Status RawRequest::ParseInto(google::protobuf::Message& message) const {
  grpc::Slice whole;
  const bool arrived = buffer_.DumpToSingleSlice(&whole).ok();
  buffer_.Clear();
  if (!arrived) return absl::InvalidArgumentError("the call has no request");
  RETURN_IF_ERROR(Census().Count(*message.GetDescriptor(), {whole.begin(), whole.size()}));
  if (message.ParseFromArray(whole.begin(), static_cast<int>(whole.size()))) {
    return absl::OkStatus();
  }
  return Census::Malformed(*message.GetDescriptor());
}

}  // namespace pando::router
