#ifndef PANDO_NET_GRPC_METADATA_H_
#define PANDO_NET_GRPC_METADATA_H_

#include <optional>
#include <string>

#include "grpcpp/server_context.h"

namespace pando {

// What the client sent under `key`, if anything.
inline std::optional<std::string> MetadataOf(const grpc::ServerContextBase& context,
                                             const char* key) {
  const auto entry = context.client_metadata().find(key);
  if (entry == context.client_metadata().end()) return std::nullopt;
  return std::string(entry->second.data(), entry->second.size());
}

}  // namespace pando

#endif  // PANDO_NET_GRPC_METADATA_H_
