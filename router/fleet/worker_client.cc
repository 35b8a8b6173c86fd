#include "router/fleet/worker_client.h"

#include <utility>

#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"
#include "net/grpc_status.h"
#include "pando/v1/transfer.grpc.pb.h"
#include "pando/v1/worker.grpc.pb.h"
#include "proto/version/protocol.h"
#include "router/fleet/open_runs.h"
#include "router/fleet/stream_call.h"
#include "router/fleet/wire.h"

namespace pando::router {
namespace {

constexpr absl::Duration kDescribeLimit = absl::Seconds(10);
constexpr absl::Duration kFlushLimit = absl::Minutes(1);  // It waits for the step in progress.
constexpr absl::Duration kOutlineLimit = absl::Seconds(2);
constexpr absl::Duration kQuestionLimit = absl::Seconds(10);
constexpr absl::Duration kWarmLimit = absl::Minutes(1);
constexpr int kOutlineNodes = 128;

template <typename Request, typename Response>
struct UnaryCall {
  explicit UnaryCall(absl::Duration limit) {
    context.set_deadline(absl::ToChronoTime(absl::Now() + limit));
  }

  grpc::ClientContext context;
  Request request;
  Response response;
};

Miss ReadMiss(v1::MissReason wire) {
  switch (wire) {
    case v1::MISS_REASON_UNSPECIFIED:
      return Miss::kNone;
    case v1::MISS_REASON_DIVERGED:
      return Miss::kDiverged;
    case v1::MISS_REASON_EVICTED:
      return Miss::kEvicted;
    case v1::MISS_REASON_FLUSHED:
      return Miss::kFlushed;
    default:
      return Miss::kNew;
  }
}

Report ReadReport(const v1::WatchResponse& wire) {
  Report report{
      {wire.epoch(), wire.sequence(), wire.snapshot()}, FromWire(wire.load()), wire.draining()};
  for (const v1::CacheEvent& event : wire.events()) {
    if (event.tier() > v1::CacheEvent::TIER_DISK) continue;  // Of a later version.
    Tier tier = Tier::kDevice;
    if (event.tier() == v1::CacheEvent::TIER_HOST) tier = Tier::kHost;
    if (event.tier() == v1::CacheEvent::TIER_DISK) tier = Tier::kDisk;
    report.cache.events.push_back({event.kind() == v1::CacheEvent::KIND_STORED,
                                   {event.block_hashes().begin(), event.block_hashes().end()},
                                   tier});
  }
  return report;
}

Output ReadOutput(const v1::RunResponse& wire) {
  Output output;
  for (const v1::RunChunk& chunk : wire.chunks())
    output.choices.push_back(FromWire(chunk.choice()));
  for (const v1::TokenLogprob& entry : wire.prompt_logprobs()) {
    output.prompt_logprobs.push_back(FromWire(entry));
  }
  output.usage = FromWire(wire.usage());
  return output;
}

void WriteSpan(const MediaSpan& span, v1::PlacedMedia& wire) {
  wire.set_offset(span.offset);
  wire.set_tokens(span.tokens);
  wire.set_digest(std::string(span.digest.begin(), span.digest.end()));
}

void WriteOrder(const RunOrder& order, v1::RunRequest& wire) {
  wire.set_request_id(order.request_id);
  wire.set_fingerprint(order.fingerprint);
  wire.set_cache_namespace(order.cache_namespace);
  wire.mutable_prompt()->Assign(order.prompt.begin(), order.prompt.end());
  ToWire(order.sampling, *wire.mutable_sampling());
  wire.set_starts_text(order.starts_text);
  for (const GrammarRule& rule : order.sampling.constraint.rules) {
    v1::GrammarRule& entry = *wire.add_grammar_rules();
    entry.set_name(rule.name);
    if (rule.kind == GrammarRule::Kind::kJsonSchema) entry.set_json_schema(rule.body);
    if (rule.kind == GrammarRule::Kind::kRegex) entry.set_regex(rule.body);
    if (rule.kind == GrammarRule::Kind::kTextWithout) entry.set_text_without(rule.body);
  }
  wire.mutable_shown_tokens()->Assign(order.shown_tokens.begin(), order.shown_tokens.end());
  wire.set_tenant(order.tenant);
  for (const Pin& pin : order.pins) {
    v1::Pin& entry = *wire.add_pins();
    entry.set_tokens(pin.tokens);
    entry.set_seconds(pin.seconds);
  }
  if (order.pull) {
    wire.mutable_pull()->set_address(order.pull->address);
    wire.mutable_pull()->set_tokens(order.pull->tokens);
  }
  wire.set_layout(order.layout);
  wire.mutable_modules()->Assign(order.modules.begin(), order.modules.end());
  wire.set_seen_tokens(order.seen_tokens);
  wire.set_seen_times(order.seen_times);
  for (size_t i = 0; i < order.media.spans.size(); ++i) {
    v1::PlacedMedia& entry = *wire.add_media();
    WriteSpan(order.media.spans[i], entry);
    ToWire(order.media.files[i], *entry.mutable_media());
  }
  for (const Resumption& choice : order.resume) {
    v1::Resumption& entry = *wire.add_resume();
    entry.mutable_token_ids()->Assign(choice.tokens.begin(), choice.tokens.end());
    entry.set_text_offset(choice.text_bytes);
  }
  wire.set_interrupted(order.interrupted);
}

}  // namespace

struct WorkerClient::Grpc {
  Grpc(const std::string& address, const ChannelOptions& options)
      : channel(MakeChannel(address, options)), stub(channel) {}

  std::shared_ptr<grpc::Channel> channel;
  v1::Worker::Stub stub;
  std::shared_ptr<OpenRuns> runs = std::make_shared<OpenRuns>();
};

WorkerClient::WorkerClient(const std::string& address, const ChannelOptions& options)
    : grpc_(std::make_unique<Grpc>(address, options)) {}

WorkerClient::~WorkerClient() = default;

const std::shared_ptr<grpc::Channel>& WorkerClient::channel() const { return grpc_->channel; }

absl::StatusOr<Description> WorkerClient::Describe(std::span<const uint64_t> known,
                                                   TextFiles& files,
                                                   ProcessorFiles& processor_files) {
  UnaryCall<v1::DescribeRequest, v1::DescribeResponse> call(kDescribeLimit);
  call.request.mutable_known_fingerprints()->Assign(known.begin(), known.end());
  StateProtocol(*call.request.mutable_protocol());
  const grpc::Status status = grpc_->stub.Describe(&call.context, call.request, &call.response);
  if (!status.ok()) return FromGrpcStatus(status);
  v1::DescribeResponse& wire = call.response;
  RETURN_IF_ERROR(CheckProtocol("router", "group", wire.protocol()));
  v1::TextFiles& text = *wire.mutable_text();
  files = {std::move(*text.mutable_tokenizer()), std::move(*text.mutable_tokenizer_config()),
           std::move(*text.mutable_chat_template())};
  processor_files = {wire.processor_files().begin(), wire.processor_files().end()};
  return Description{wire.model(),
                     wire.epoch(),
                     {wire.fingerprint(), wire.context_tokens(), wire.vocabulary_size()},
                     wire.device(),
                     wire.tp(),
                     wire.arithmetic(),
                     wire.kv_bytes_per_token()};
}

std::function<void()> WorkerClient::Watch(std::function<void(Report, ReadPause)> on_report,
                                          std::function<void(const CallEnd&)> on_end) {
  using Call = StreamCall<v1::WatchRequest, v1::WatchResponse>;
  const auto call = std::make_shared<Call>(
      /*connected=*/false,
      Call::Listener{[on_report = std::move(on_report)](v1::WatchResponse& wire, ReadPause pause) {
                       // Emptied, or each group's message would keep the memory of its snapshot.
                       Report report = ReadReport(std::exchange(wire, {}));
                       on_report(std::move(report), std::move(pause));
                     },
                     [on_end = std::move(on_end)](CallEnd end) {
                       if (end.status.ok())
                         end.status = absl::UnavailableError("the group has stopped");
                       on_end(end);
                     }});
  call->request.set_all_tiers(true);
  StateProtocol(*call->request.mutable_protocol());
  grpc_->stub.async()->Watch(&call->context, &call->request, call.get());
  return call->Start(call);
}

std::function<void()> WorkerClient::Run(const RunOrder& order, RunListener listener) {
  using Call = StreamCall<v1::RunRequest, v1::RunResponse>;
  const std::shared_ptr<OpenRuns> runs = grpc_->runs;
  const OpenRuns::Id id = runs->NewId();
  const auto call = std::make_shared<Call>(
      grpc_->channel->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_READY,
      Call::Listener{[on_output = std::move(listener.on_output)](const v1::RunResponse& wire,
                                                                 ReadPause pause) {
                       on_output(ReadOutput(wire), ReadMiss(wire.miss()), std::move(pause));
                     },
                     [runs, id, on_end = std::move(listener.on_end)](CallEnd end) {
                       runs->Remove(id, end);
                       on_end(end);
                     }});
  if (order.deadline != absl::InfiniteFuture()) {
    call->context.set_deadline(absl::ToChronoTime(order.deadline));
  }
  if (!order.traceparent.empty()) call->context.AddMetadata("traceparent", order.traceparent);
  WriteOrder(order, call->request);
  if (!runs->Add(id, std::bind_front(&Call::Abandon, call))) return [] {};
  grpc_->stub.async()->Run(&call->context, &call->request, call.get());
  return call->Start(call);
}

bool WorkerClient::HasRuns() const { return !grpc_->runs->empty(); }

void WorkerClient::AbandonRuns(const absl::Status& why) { grpc_->runs->AbandonAll(why); }

void WorkerClient::NoteBreak(absl::Time at) { grpc_->runs->NoteBreak(at); }

void WorkerClient::FlushCache(std::function<void(absl::StatusOr<int64_t>)> done) {
  const auto call =
      std::make_shared<UnaryCall<v1::FlushCacheRequest, v1::FlushCacheResponse>>(kFlushLimit);
  grpc_->stub.async()->FlushCache(&call->context, &call->request, &call->response,
                                  [call, done = std::move(done)](const grpc::Status& status) {
                                    if (!status.ok()) return done(FromGrpcStatus(status));
                                    done(call->response.dropped_tokens());
                                  });
}

void WorkerClient::OutlineTree(std::function<void(std::vector<TreeNode>)> done) {
  const auto call =
      std::make_shared<UnaryCall<v1::OutlineTreeRequest, v1::OutlineTreeResponse>>(kOutlineLimit);
  call->request.set_max_nodes(kOutlineNodes);
  auto on_done = [call, done = std::move(done)](const grpc::Status&) {
    std::vector<TreeNode> nodes;
    for (const v1::TreeNode& node : call->response.nodes()) {
      nodes.push_back({node.parent(), node.tokens(), node.hits(), node.idle_seconds(),
                       node.locked(), node.omitted_tokens()});
    }
    done(std::move(nodes));
  };
  grpc_->stub.async()->OutlineTree(&call->context, &call->request, &call->response,
                                   std::move(on_done));
}

void WorkerClient::FindPrefix(const std::string& cache_namespace, const EncodedPrompt& prompt,
                              std::function<void(absl::StatusOr<FoundPrefix>)> done) {
  const auto call =
      std::make_shared<UnaryCall<v1::FindPrefixRequest, v1::FindPrefixResponse>>(kQuestionLimit);
  call->request.set_cache_namespace(cache_namespace);
  call->request.mutable_prompt()->Assign(prompt.tokens().begin(), prompt.tokens().end());
  for (const MediaSpan& span : prompt.media.spans) WriteSpan(span, *call->request.add_media());
  auto on_done = [call, done = std::move(done)](const grpc::Status& status) {
    if (!status.ok()) return done(FromGrpcStatus(status));
    const v1::FindPrefixResponse& wire = call->response;
    done(FoundPrefix{wire.device_tokens(), wire.host_tokens(), wire.disk_tokens(),
                     wire.pinned_tokens(), ReadMiss(wire.miss())});
  };
  grpc_->stub.async()->FindPrefix(&call->context, &call->request, &call->response,
                                  std::move(on_done));
}

void WorkerClient::AddLayout(const LayoutOrder& order, std::function<void(absl::Status)> done) {
  const auto call =
      std::make_shared<UnaryCall<v1::AddLayoutRequest, v1::AddLayoutResponse>>(kQuestionLimit);
  call->request.set_fingerprint(order.fingerprint);
  call->request.set_cache_namespace(order.cache_namespace);
  call->request.set_tenant(order.tenant);
  call->request.set_layout(order.layout);
  for (const LayoutModule& each : order.modules) {
    v1::LayoutModule& entry = *call->request.add_modules();
    entry.set_name(each.name);
    entry.mutable_tokens()->Assign(each.tokens.begin(), each.tokens.end());
  }
  auto on_done = [call, done = std::move(done)](const grpc::Status& status) {
    done(FromGrpcStatus(status));
  };
  grpc_->stub.async()->AddLayout(&call->context, &call->request, &call->response,
                                 std::move(on_done));
}

void WorkerClient::Warm(const std::string& source, bool handover,
                        std::function<void(absl::StatusOr<int64_t>)> done) {
  const auto call = std::make_shared<UnaryCall<v1::WarmRequest, v1::WarmResponse>>(kWarmLimit);
  call->request.set_source(source);
  call->request.set_handover(handover);
  const auto stub = std::make_shared<v1::Transfer::Stub>(grpc_->channel);
  auto on_done = [call, stub, done = std::move(done)](const grpc::Status& status) {
    if (!status.ok()) return done(FromGrpcStatus(status));
    done(call->response.copied_tokens());
  };
  stub->async()->Warm(&call->context, &call->request, &call->response, std::move(on_done));
}

void WorkerClient::DeclineHandover() {
  const auto call =
      std::make_shared<UnaryCall<v1::DeclineHandoverRequest, v1::DeclineHandoverResponse>>(
          kOutlineLimit);
  const auto stub = std::make_shared<v1::Transfer::Stub>(grpc_->channel);
  stub->async()->DeclineHandover(&call->context, &call->request, &call->response,
                                 [call, stub](const grpc::Status&) {});
}

}  // namespace pando::router
