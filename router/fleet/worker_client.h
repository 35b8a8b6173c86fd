#ifndef PANDO_ROUTER_FLEET_WORKER_CLIENT_H_
#define PANDO_ROUTER_FLEET_WORKER_CLIENT_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "net/grpc_channel.h"
#include "router/fleet/call_end.h"
#include "router/index/cache_update.h"
#include "router/policy/group_load.h"
#include "router/request/model_text.h"
#include "router/request/request.h"
#include "text/text_files.h"

// worker.proto in plain structs. It describes the fields.

namespace pando::router {

struct Description {
  std::string model;
  uint64_t epoch = 0;
  ModelLimits limits;
  std::string device;
  int tp = 0;
  std::string arithmetic;
  int64_t kv_bytes_per_token = 0;
};

struct Report {
  CacheUpdate cache;
  GroupLoad load;
  bool draining = false;
};

struct TreeNode {
  int parent = -1;
  int tokens = 0;
  int64_t hits = 0;
  double idle_seconds = 0;
  bool locked = false;
  int64_t omitted_tokens = 0;
};

struct PrefixSource {
  std::string address;
  int tokens = 0;
};

struct Resumption {
  std::vector<int32_t> tokens;
  int64_t text_bytes = 0;
};

struct RunOrder {
  std::string request_id;
  std::string traceparent;
  absl::Time deadline = absl::InfiniteFuture();
  uint64_t fingerprint = 0;
  std::string cache_namespace;
  std::span<const int32_t> prompt;
  Sampling sampling;
  bool starts_text = false;
  std::vector<int32_t> shown_tokens;
  std::string tenant;
  std::vector<Pin> pins;
  std::optional<PrefixSource> pull;
  std::string layout;
  std::vector<std::string> modules;
  int seen_tokens = 0;
  int seen_times = 0;
  PromptMedia media;
  std::vector<Resumption> resume;
  bool interrupted = false;
};

// Why no more of a prompt was cached. Only a router can tell the last two.
enum class Miss { kNone, kNew, kDiverged, kEvicted, kFlushed, kRestarted, kRoutedAway };

struct FoundPrefix {
  int device_tokens = 0;
  int host_tokens = 0;
  int disk_tokens = 0;
  int pinned_tokens = 0;
  Miss miss = Miss::kNone;
};

struct LayoutModule {
  std::string name;
  std::vector<int32_t> tokens;
};

struct LayoutOrder {
  uint64_t fingerprint = 0;
  std::string cache_namespace;
  std::string tenant;
  std::string layout;
  std::vector<LayoutModule> modules;
};

// Nothing more is read from a group while a copy of this lives. That is how a slow reader slows
// its own stream and no other. Release it with no lock held.
using ReadPause = std::shared_ptr<void>;

struct RunListener {
  std::function<void(Output, Miss, ReadPause)> on_output;
  // Once, after the last pause has been released.
  std::function<void(const CallEnd&)> on_end;
};

// One connection to a group. Thread-safe. Callbacks run on gRPC's threads and must not block.
// Calls that have started outlive this object.
class WorkerClient {
 public:
  WorkerClient(const std::string& address, const ChannelOptions& options);
  ~WorkerClient();

  // Blocks. Leaves the files empty if the group's fingerprint is one of `known`.
  // FailedPrecondition if the router cannot work with the group's protocol.
  absl::StatusOr<Description> Describe(std::span<const uint64_t> known, TextFiles& files,
                                       ProcessorFiles& processor_files);

  // These return a function that cancels the call, harmless once it has ended. A watch's `on_end`
  // is as a run's, but never OK.
  std::function<void()> Watch(std::function<void(Report, ReadPause)> on_report,
                              std::function<void(const CallEnd&)> on_end);
  std::function<void()> Run(const RunOrder& order, RunListener listener);

  bool HasRuns() const;
  // Ends every run as lost, and any later one as unreached. Their `on_end` may run in this call.
  void AbandonRuns(const absl::Status& why);
  // Runs that are paused will end as of this time.
  void NoteBreak(absl::Time at);

  void FlushCache(std::function<void(absl::StatusOr<int64_t> dropped_tokens)> done);
  // A group that does not answer has an empty outline.
  void OutlineTree(std::function<void(std::vector<TreeNode>)> done);
  void FindPrefix(const std::string& cache_namespace, const EncodedPrompt& prompt,
                  std::function<void(absl::StatusOr<FoundPrefix>)> done);
  void AddLayout(const LayoutOrder& order, std::function<void(absl::Status)> done);
  // Transfer.Warm, of transfer.proto.
  void Warm(const std::string& source, bool handover,
            std::function<void(absl::StatusOr<int64_t> copied_tokens)> done);
  void DeclineHandover();

  const std::shared_ptr<grpc::Channel>& channel() const;

 private:
  struct Grpc;
  std::unique_ptr<Grpc> grpc_;
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_FLEET_WORKER_CLIENT_H_
