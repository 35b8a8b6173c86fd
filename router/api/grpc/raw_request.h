#ifndef PANDO_ROUTER_API_GRPC_RAW_REQUEST_H_
#define PANDO_ROUTER_API_GRPC_RAW_REQUEST_H_

#include <cstddef>

#include "absl/status/statusor.h"
#include "base/status_macros.h"
#include "google/protobuf/message.h"
#include "grpcpp/support/byte_buffer.h"

namespace pando::router {

// A gRPC request as it arrived. gRPC would parse it before anyone had checked its key or found room
// for it, and two bytes of an empty message can become hundreds in memory.
class RawRequest {
 public:
  size_t bytes() const { return buffer_.Length(); }

  // Once only: it frees the bytes. InvalidArgument if they are malformed or hold too many values.
  template <typename Message>
  absl::StatusOr<Message> Parse() const {
    Message message;
    RETURN_IF_ERROR(ParseInto(message));
    return message;
  }

 private:
  friend class grpc::SerializationTraits<RawRequest>;

  absl::Status ParseInto(google::protobuf::Message& message) const;

  mutable grpc::ByteBuffer buffer_;  // gRPC gives a handler its request as const.
};

}  // namespace pando::router

template <>
class grpc::SerializationTraits<pando::router::RawRequest> {
 public:
  static Status Deserialize(ByteBuffer* buffer, pando::router::RawRequest* request) {
    request->buffer_.Swap(buffer);
    return Status::OK;
  }
};

#endif  // PANDO_ROUTER_API_GRPC_RAW_REQUEST_H_
