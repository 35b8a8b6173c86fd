#ifndef PANDO_CLI_CLIENT_H_
#define PANDO_CLI_CLIENT_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "cli/command.h"
#include "cli/tls_flags.h"
#include "net/grpc_channel.h"

namespace grpc {
class Channel;
class ClientContext;
class Status;
}  // namespace grpc

namespace pando {
namespace v1 {
class GenerateRequest;
class GenerateResponse;
class GetStatusResponse;
}  // namespace v1

inline constexpr const char* kDefaultServer = "127.0.0.1:50051";

inline Flag ApiKeyFlag(std::string& key) {
  return {"--api-key", &key, "The key, if the router wants one. PANDO_API_KEY keeps it out of ps"};
}

// The terminal commands' connection to a router. Errors are worded for a person. Thread-safe.
class Client {
 public:
  // Only checks the address: the first call connects.
  static absl::StatusOr<Client> For(const std::string& server, const std::string& api_key = "",
                                    std::shared_ptr<const Tls> tls = nullptr);

  // Fails if no router answers.
  absl::Status Ping() const;

  // Fills `response`, and returns the worker group that served it.
  absl::StatusOr<std::string> Generate(const v1::GenerateRequest& request, absl::Duration timeout,
                                       v1::GenerateResponse& response) const;

  // The same a message at a time. If `on_message` returns false, the call ends as Cancelled.
  absl::StatusOr<std::string> GenerateStream(
      const v1::GenerateRequest& request, absl::Duration timeout,
      const std::function<bool(const v1::GenerateResponse&)>& on_message) const;

  absl::Status GetStatus(bool include_trees, v1::GetStatusResponse& response) const;

  // The model of the groups at these addresses, once the router answers and can use them all.
  std::optional<std::string> ReadyModel(const std::vector<std::string>& addresses) const;

  // For calls of one's own. Prepare adds the key.
  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }
  void Prepare(grpc::ClientContext& context) const;
  absl::Status Explain(const grpc::Status& status) const;

 private:
  Client(const std::string& server, const std::string& api_key, ChannelOptions options);

  std::string server_;
  std::string api_key_;
  ChannelOptions options_;
  std::shared_ptr<grpc::Channel> channel_;
};

// The flags that say how to reach a router.
class ClientFlags {
 public:
  // These, followed by `flags`.
  std::vector<Flag> Before(const std::vector<Flag>& flags);

  absl::StatusOr<Client> Connect() const;

  const std::string& server() const { return server_; }

 private:
  std::string server_ = kDefaultServer;
  std::string api_key_;
  TlsFlags tls_{TlsOptions::Role::kClient};
};

}  // namespace pando

#endif  // PANDO_CLI_CLIENT_H_
