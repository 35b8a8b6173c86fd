#ifndef PANDO_ROUTER_API_GRPC_API_KEY_H_
#define PANDO_ROUTER_API_GRPC_API_KEY_H_

#include <string>

#include "grpcpp/server_context.h"
#include "net/grpc_metadata.h"
#include "router/relay/api_keys.h"

namespace pando::router {

inline std::string ApiKeyOf(const grpc::ServerContextBase& context) {
  const auto authorization = MetadataOf(context, "authorization");
  return authorization ? BearerKey(*authorization) : "";
}

}  // namespace pando::router

#endif  // PANDO_ROUTER_API_GRPC_API_KEY_H_
