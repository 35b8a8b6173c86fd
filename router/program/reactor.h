#ifndef PANDO_ROUTER_PROGRAM_REACTOR_H_
#define PANDO_ROUTER_PROGRAM_REACTOR_H_

#include "grpcpp/server_context.h"
#include "grpcpp/support/server_callback.h"
#include "pando/v1/inference.pb.h"
#include "router/api/grpc/raw_request.h"
#include "router/relay/relay.h"

namespace pando::router::program {

// Serves one RunProgram. Each of its calls goes through the relay, which places it by cache and
// load, as a copy of `origin`: the caller's key, deadline and trace. No thread waits for a call.
grpc::ServerWriteReactor<v1::RunProgramResponse>* StartProgram(Relay& relay,
                                                               grpc::CallbackServerContext& context,
                                                               const RawRequest& request,
                                                               Call origin);

}  // namespace pando::router::program

#endif  // PANDO_ROUTER_PROGRAM_REACTOR_H_
