#ifndef PANDO_TOOLS_BENCH_SESSION_H_
#define PANDO_TOOLS_BENCH_SESSION_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/process.h"
#include "net/grpc_channel.h"

namespace grpc {
class Channel;
class ClientContext;
}  // namespace grpc

namespace pando::bench {

// What to measure: a running router, or else a worker and a router that each session starts.
struct Target {
  std::string server;
  std::string api_key;
  ChannelOptions channel;
  std::string served_name;
  ChildOptions worker;
};

// Greedy, and of exactly `max_tokens` unless a schema ends it. Give either tokens or messages.
struct Call {
  std::vector<int32_t> tokens;
  std::vector<std::pair<std::string, std::string>> messages;  // Role and content.
  int max_tokens = 0;
  std::string salt;
  std::string json_schema;
  bool forced_text = true;
  std::string picture;  // A file, which stands at the start of the first message.
  bool prompt_logprobs = false;
  // Runs when tokens arrive. If it gives false, the call ends with those that it has.
  std::function<bool()> on_tokens;
};

struct Answer {
  std::string text;
  std::vector<int32_t> tokens;
  std::vector<float> prompt_logprobs;  // From the second token on.
  int prompt_tokens = 0;
  int cached_tokens = 0;
  double first_token_seconds = 0;
  // The tokens after the first message of the stream, and the time that they took.
  int later_tokens = 0;
  double later_seconds = 0;
};

// Of the groups that serve the model.
struct Facts {
  std::string model;
  std::string device;
  std::string address;  // Of one of them.
  int groups = 0;
  double step_seconds = 0;
  double scheduler_seconds = 0;
};

// A ready router, and calls to it from any thread.
class Session {
 public:
  static absl::StatusOr<Session> Open(const Target& target,
                                      const std::vector<std::string>& more_worker_flags = {});

  absl::StatusOr<Answer> Generate(const Call& call) const;
  absl::StatusOr<std::vector<int32_t>> Tokenize(const std::string& text) const;
  absl::StatusOr<std::vector<int32_t>> TokenizeMessages(const Call& call) const;
  absl::StatusOr<Facts> GetFacts() const;

  // For calls of one's own. Prepare adds the key.
  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }
  void Prepare(grpc::ClientContext& context) const;
  const std::string& model() const { return model_; }
  const std::string& address() const { return address_; }  // The router's, for gRPC.
  // Null for a router that was already running.
  const ChildProcess* worker() const { return worker_.get(); }
  const ChildProcess* router() const { return router_.get(); }
  double ready_seconds() const { return ready_seconds_; }

 private:
  absl::Status Start(ChildOptions worker);

  std::unique_ptr<ChildProcess> worker_;
  std::unique_ptr<ChildProcess> router_;
  std::shared_ptr<grpc::Channel> channel_;
  std::string address_;
  std::string api_key_;
  std::string model_;
  double ready_seconds_ = 0;
};

// A cache salt that no earlier request has had.
std::string FreshSalt();

// With a fresh salt, and made-up tokens that any model has.
Call ColdCall(int prompt_tokens, int max_tokens);

// A line of /proc/PID/status, such as "VmRSS:", in bytes.
double MemoryOf(const ChildProcess& process, std::string_view field);

}  // namespace pando::bench

#endif  // PANDO_TOOLS_BENCH_SESSION_H_
