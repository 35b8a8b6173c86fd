#ifndef PANDO_ROUTER_API_GRPC_RAW_SERVICE_H_
#define PANDO_ROUTER_API_GRPC_RAW_SERVICE_H_

#include <functional>
#include <utility>

#include "grpcpp/impl/proto_utils.h"
#include "grpcpp/impl/rpc_service_method.h"
#include "grpcpp/impl/server_callback_handlers.h"
#include "grpcpp/impl/service_type.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/server_callback.h"
#include "router/api/grpc/api_key.h"
#include "router/api/grpc/call_status.h"
#include "router/api/grpc/raw_request.h"
#include "router/relay/relay.h"

namespace pando::router {

// A callback service whose methods get their requests unparsed. It registers them as generated code
// does, which offers raw requests only together with raw responses.
class RawService : public grpc::Service {
 protected:
  using Context = grpc::CallbackServerContext;
  using Finisher = std::function<void(const absl::Status&)>;

  // `path` is a constant, such as "/pando.v1.Inference/Generate".
  template <typename Self, typename Response>
  void Serve(const char* path,
             grpc::ServerUnaryReactor* (Self::*method)(Context*, const RawRequest*, Response*)) {
    Add(path, grpc::internal::RpcMethod::NORMAL_RPC,
        new grpc::internal::CallbackUnaryHandler<RawRequest, Response>(
            std::bind_front(method, static_cast<Self*>(this))));
  }
  template <typename Self, typename Response>
  void Serve(const char* path,
             grpc::ServerWriteReactor<Response>* (Self::*method)(Context*, const RawRequest*)) {
    Add(path, grpc::internal::RpcMethod::SERVER_STREAMING,
        new grpc::internal::CallbackServerStreamingHandler<RawRequest, Response>(
            std::bind_front(method, static_cast<Self*>(this))));
  }

  static grpc::ServerUnaryReactor* Finished(Context& context, const absl::Status& status) {
    grpc::ServerUnaryReactor* reactor = context.DefaultReactor();
    reactor->Finish(CallStatus(context, status));
    return reactor;
  }

  // Runs `work(message, errand, finish)` on the relay's pool, if the call is admitted and parses.
  template <typename Message, typename Work>
  static grpc::ServerUnaryReactor* RunErrand(Relay& relay, Errand::Needs needs, Context& context,
                                             const RawRequest& request, Work work) {
    grpc::ServerUnaryReactor* reactor = context.DefaultReactor();
    const absl::Status admission = relay.StartErrand(
        ApiKeyOf(context), request.bytes(), needs,
        [&context, &request, reactor, work](const Errand& errand) {
          const Finisher finish = [&context, reactor, errand](const absl::Status& status) {
            errand.conclude();
            reactor->Finish(CallStatus(context, status));
          };
          const absl::StatusOr<Message> message = request.Parse<Message>();
          message.ok() ? work(*message, errand, finish) : finish(message.status());
        });
    if (!admission.ok()) reactor->Finish(CallStatus(context, admission));
    return reactor;
  }

 private:
  void Add(const char* path, grpc::internal::RpcMethod::RpcType type,
           grpc::internal::MethodHandler* handler) {
    auto* method = new grpc::internal::RpcServiceMethod(path, type, handler);
    method->SetServerApiType(grpc::internal::RpcServiceMethod::ApiType::CALL_BACK);
    AddMethod(method);
  }
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_API_GRPC_RAW_SERVICE_H_
