#ifndef PANDO_ROUTER_FLEET_CALL_END_H_
#define PANDO_ROUTER_FLEET_CALL_END_H_

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "router/policy/failover.h"

namespace grpc {
class ClientContext;
class Status;
}  // namespace grpc

namespace pando::router {

// How a stream from a group ended.
struct CallEnd {
  absl::Status status;
  Ending ending = Ending::kFinal;
  // By SteadyNow. A paused stream learns of a broken connection long after that has happened.
  absl::Time at;
};

struct CallProgress {
  bool connected = false;  // When the call began.
  bool answered = false;   // With a message.
};

// A call that the router has cancelled counts as lost.
CallEnd ReadCallEnd(const grpc::Status& status, const grpc::ClientContext& context,
                    CallProgress progress);

}  // namespace pando::router

#endif  // PANDO_ROUTER_FLEET_CALL_END_H_
