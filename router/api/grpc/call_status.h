#ifndef PANDO_ROUTER_API_GRPC_CALL_STATUS_H_
#define PANDO_ROUTER_API_GRPC_CALL_STATUS_H_

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "grpcpp/server_context.h"
#include "net/grpc_status.h"
#include "router/request/refusal.h"

namespace pando::router {

// What to finish a client's call with. A refusal for load gets the trailer that a retry policy
// obeys. UNAVAILABLE gets none, so that the client can try another router at once.
inline grpc::Status CallStatus(grpc::ServerContextBase& context, const absl::Status& status) {
  if (absl::IsResourceExhausted(status)) {
    context.AddTrailingMetadata("grpc-retry-pushback-ms",
                                absl::StrCat(absl::ToInt64Milliseconds(SpreadRetryDelay(status))));
  }
  return ToGrpcStatus(status);
}

}  // namespace pando::router

#endif  // PANDO_ROUTER_API_GRPC_CALL_STATUS_H_
