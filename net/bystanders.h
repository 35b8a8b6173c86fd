#ifndef PANDO_NET_BYSTANDERS_H_
#define PANDO_NET_BYSTANDERS_H_

#include <memory>

namespace grpc {
class ServerBuilder;
}  // namespace grpc

namespace pando {

// The calls that gRPC's own services keep open for as long as a client likes: watches of health,
// and reflection. A server that is stopping would wait for them. Thread-safe.
class Bystanders {
 public:
  // Of the server that `builder` will build.
  static std::shared_ptr<Bystanders> Watch(grpc::ServerBuilder& builder);
  virtual ~Bystanders() = default;

  // Ends them as Unavailable, and any that start later.
  virtual void Dismiss() = 0;
};

}  // namespace pando

#endif  // PANDO_NET_BYSTANDERS_H_
