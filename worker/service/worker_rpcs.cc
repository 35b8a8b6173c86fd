#include "worker/service/worker_rpcs.h"

#include <algorithm>
#include <atomic>
#include <string>
#include <utility>

#include "base/clock.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "net/grpc_metadata.h"
#include "net/grpc_status.h"
#include "net/traceparent.h"
#include "pando/v1/worker.grpc.pb.h"
#include "proto/version/protocol.h"
#include "worker/service/engine_stream.h"
#include "worker/service/responses.h"
#include "worker/service/run_media.h"
#include "worker/service/run_request.h"

namespace pando {
namespace {

using Context = grpc::CallbackServerContext;

constexpr size_t kMaxLoggedIdBytes = 128;
constexpr int kDefaultOutlineNodes = 256;
constexpr int kMaxOutlineNodes = 10'000;
constexpr absl::Duration kLongestExport = absl::Seconds(2);

grpc::Status StillLoading() { return {grpc::UNAVAILABLE, "the worker is loading its model"}; }

// For a call that has not been finished.
void StateEnding(Context& context, v1::Ending ending) {
  context.AddTrailingMetadata(kEndingTrailer, std::string(v1::Ending_Name(ending)));
}

// `status` ends a call that the engine had taken.
void StateInterruption(Context& context, const Engine& engine, const absl::Status& status) {
  if (!absl::IsUnavailable(status)) return;
  StateEnding(context, engine.Health().ok() ? v1::ENDING_STOPPED : v1::ENDING_FAILED);
}

absl::Status CheckRouter(const Context& context, const v1::Protocol& protocol) {
  absl::Status status = CheckProtocol("group", "router", protocol);
  if (!status.ok()) {
    Log(Severity::kWarning, "router refused",
        {{"router", context.peer()}, {"reason", status.message()}});
  }
  return status;
}

std::string Traceparent(const Context& context) {
  const std::string value = MetadataOf(context, "traceparent").value_or("");
  return IsValidTraceparent(value) ? value : "";
}

absl::Time SteadyDeadline(const Context& context) {
  if (context.deadline() == std::chrono::system_clock::time_point::max())
    return absl::InfiniteFuture();
  return SteadyNow() + (absl::FromChrono(context.deadline()) - absl::Now());
}

// If the disk has the most, the miss is where its match ends.
void AddFoundOnDisk(const DiskTier& disk, const PrefixView& key, v1::FindPrefixResponse& found) {
  const auto pieces = disk.cache().Match(key.cache_namespace, key.tokens);
  if (pieces.empty()) return;
  const DiskCache::Piece& last = pieces.back();
  found.set_disk_tokens(last.end);
  if (last.end <= std::max(found.device_tokens(), found.host_tokens())) return;
  const bool goes_on = last.end < last.first + last.stored_tokens;
  found.set_miss(goes_on ? v1::MISS_REASON_DIVERGED : v1::MISS_REASON_NEW);
  if (last.end == key.size()) found.clear_miss();
}

absl::Status Find(const KvStore& store, const v1::FindPrefixRequest& request,
                  v1::FindPrefixResponse& found) {
  ASSIGN_OR_RETURN(const std::vector<MediaSpan> media, ReadSpans(request));
  std::vector<int32_t> keys = CacheKeys(request.prompt(), media);
  if (!keys.empty()) keys.pop_back();  // A prompt's last token is always computed.
  WriteFound(store.port().engine().Find(request.cache_namespace(), keys), found);
  if (const DiskTier* disk = store.disk()) {
    AddFoundOnDisk(*disk, {request.cache_namespace(), keys}, found);
  }
  found.set_device_tokens(TokensOfKeys(found.device_tokens(), media));
  found.set_host_tokens(TokensOfKeys(found.host_tokens(), media));
  found.set_disk_tokens(TokensOfKeys(found.disk_tokens(), media));
  found.set_pinned_tokens(TokensOfKeys(found.pinned_tokens(), media));
  return absl::OkStatus();
}

template <typename Response>
class RefusedStream : public grpc::ServerWriteReactor<Response> {
 public:
  explicit RefusedStream(const grpc::Status& status) { this->Finish(status); }
  void OnDone() override { delete this; }
};

template <typename Response>
RefusedStream<Response>* RefuseWhileLoading(Context& context) {
  StateEnding(context, v1::ENDING_REFUSED);
  return new RefusedStream<Response>(StillLoading());
}

class RunStream : public EngineStream<v1::RunResponse> {
 public:
  RunStream(Context& context, Engine& engine, const v1::RunRequest& request,
            const Tokenizer& tokenizer)
      : EngineStream(context, engine),
        context_(context),
        tokenizer_(tokenizer),
        request_id_(request.request_id().substr(0, kMaxLoggedIdBytes)),
        traceparent_(Traceparent(context)),
        counts_{.prompt = request.prompt_size()} {}

  // Returns `status`. Call it only before the stream has ended.
  absl::Status NoteRefusal(absl::Status status) {
    if (IsQueueFull(status)) StateEnding(context_, v1::ENDING_QUEUE_FULL);
    if (absl::IsUnavailable(status)) StateEnding(context_, v1::ENDING_REFUSED);
    return status;
  }

 private:
  bool Next(v1::RunResponse& response, std::optional<absl::Status>& end) override {
    const Output output = engine().TakeOutput(*this);
    end = output.end;
    if (end) StateInterruption(context_, engine(), *end);
    if (!output.has_tokens()) return false;
    counts_ = output.counts;
    WriteOutput(output, tokenizer_, response);
    return true;
  }

  void OnEnded(const absl::Status& status) override {
    Log(Severity::kInfo, "request ended",
        {{"request_id", request_id_},
         {"traceparent", traceparent_},
         {"code", absl::StatusCodeToString(status.code())},
         {"prompt_tokens", counts_.prompt},
         {"cached_tokens", counts_.cache.cached_tokens},
         {"completion_tokens", counts_.completion},
         {"seconds", absl::ToDoubleSeconds(SteadyNow() - arrival_)}});
  }

  Context& context_;
  const Tokenizer& tokenizer_;
  const std::string request_id_;
  const std::string traceparent_;
  const absl::Time arrival_ = SteadyNow();
  TokenCounts counts_;
};

class WatchStream : public EngineStream<v1::WatchResponse> {
 public:
  WatchStream(Context& context, const KvStore& store, uint64_t epoch, bool all_tiers)
      : EngineStream(context, store.port().engine()),
        context_(context),
        store_(store),
        epoch_(epoch),
        all_tiers_(all_tiers) {}

 private:
  bool Next(v1::WatchResponse& response, std::optional<absl::Status>& end) override {
    const absl::StatusOr<std::optional<CacheNews>> taken = engine().TakeNews(*this);
    if (!taken.ok()) {
      end = taken.status();
      StateInterruption(context_, engine(), *end);
      return false;
    }
    const std::optional<CacheNews>& news = *taken;
    if (!news) return false;
    response.set_epoch(epoch_);
    response.set_sequence(++sequence_);
    WriteNews(*news, store_.Stats(), all_tiers_, response);
    return true;
  }

  Context& context_;
  const KvStore& store_;
  const uint64_t epoch_;
  const bool all_tiers_;
  uint64_t sequence_ = 0;
};

class WorkerService : public v1::Worker::CallbackService, public WorkerRpcs {
 public:
  grpc::Service* service() override { return this; }

  void Open(const ServedModel& model, KvStore& store, Constraints& constraints,
            Encoder* encoder) override {
    encoder_ = encoder;
    constraints_ = &constraints;
    model_ = &model;
    store_ = &store;
    engine_ = &store.port().engine();
    open_ = true;
  }

  grpc::ServerUnaryReactor* Describe(Context* context, const v1::DescribeRequest* request,
                                     v1::DescribeResponse* response) override {
    if (const absl::Status status = CheckRouter(*context, request->protocol()); !status.ok()) {
      grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
      reactor->Finish(ToGrpcStatus(status));
      return reactor;
    }
    return Answer(*context, [&] {
      StateProtocol(*response->mutable_protocol());
      const auto& known = request->known_fingerprints();
      const bool with_text =
          std::find(known.begin(), known.end(), model_->fingerprint) == known.end();
      WriteDescription(*model_, with_text, *response);
    });
  }

  grpc::ServerWriteReactor<v1::WatchResponse>* Watch(Context* context,
                                                     const v1::WatchRequest* request) override {
    if (const absl::Status status = CheckRouter(*context, request->protocol()); !status.ok()) {
      return new RefusedStream<v1::WatchResponse>(ToGrpcStatus(status));
    }
    if (!open_) return RefuseWhileLoading<v1::WatchResponse>(*context);
    const auto stream =
        WatchStream::Make<WatchStream>(*context, *store_, model_->epoch, request->all_tiers());
    engine_->Watch(stream);
    return stream.get();
  }

  grpc::ServerWriteReactor<v1::RunResponse>* Run(Context* context,
                                                 const v1::RunRequest* request) override {
    if (!open_) return RefuseWhileLoading<v1::RunResponse>(*context);
    const auto stream =
        RunStream::Make<RunStream>(*context, *engine_, *request, *model_->tokenizer);
    // gRPC would keep the message until the call ends, but reads it no more.
    v1::RunRequest taken;
    taken.Swap(const_cast<v1::RunRequest*>(request));
    if (absl::StatusOr<ParsedRun> run = Accept(taken); run.ok()) {
      run->spec.deadline = SteadyDeadline(*context);
      Constrain(stream, std::make_shared<ParsedRun>(std::move(*run)));
    } else {
      stream->End(stream->NoteRefusal(run.status()));
    }
    return stream.get();
  }

  grpc::ServerUnaryReactor* FlushCache(Context* context, const v1::FlushCacheRequest* request,
                                       v1::FlushCacheResponse* response) override {
    return Answer(*context, [&] {
      DiskTier* disk = store_->disk();
      if (disk != nullptr) {
        disk->Clear();
        disk->AwaitWrites(kLongestExport);  // A path is held while it is copied out for the disk.
      }
      response->set_dropped_tokens(engine_->Flush());
      if (encoder_ != nullptr) encoder_->cache().Clear();
      if (disk != nullptr) disk->Clear();
    });
  }

  grpc::ServerUnaryReactor* OutlineTree(Context* context, const v1::OutlineTreeRequest* request,
                                        v1::OutlineTreeResponse* response) override {
    const int nodes = request->max_nodes() > 0 ? request->max_nodes() : kDefaultOutlineNodes;
    return Answer(*context, [&] {
      WriteOutline(engine_->Outline(std::min(nodes, kMaxOutlineNodes)), *response);
    });
  }

  grpc::ServerUnaryReactor* FindPrefix(Context* context, const v1::FindPrefixRequest* request,
                                       v1::FindPrefixResponse* response) override {
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    reactor->Finish(open_ ? ToGrpcStatus(Find(*store_, *request, *response)) : StillLoading());
    return reactor;
  }

  grpc::ServerUnaryReactor* AddLayout(Context* context, const v1::AddLayoutRequest* request,
                                      v1::AddLayoutResponse* response) override {
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    reactor->Finish(open_ ? ToGrpcStatus(pando::AddLayout(*request, *model_, layouts_))
                          : StillLoading());
    return reactor;
  }

 private:
  grpc::ServerUnaryReactor* Answer(Context& context, const std::function<void()>& fill) {
    const bool open = open_;
    if (open) fill();
    grpc::ServerUnaryReactor* reactor = context.DefaultReactor();
    reactor->Finish(open ? grpc::Status::OK : StillLoading());
    return reactor;
  }

  absl::StatusOr<ParsedRun> Accept(v1::RunRequest& request) {
    ASSIGN_OR_RETURN(ParsedRun run, ParseRunRequest(request, *model_, layouts_));
    if (!run.media.empty()) {
      ASSIGN_OR_RETURN(run.spec.pictures,
                       encoder_->Accept(run.spec.cache_namespace, std::move(run.media)));
    }
    return run;
  }

  void Constrain(const std::shared_ptr<RunStream>& stream, const std::shared_ptr<ParsedRun>& run) {
    const std::optional<ConstraintSpec> constraint = std::move(run->constraint);
    if (!constraint) return Submit(stream, *run);
    constraints_->Compile(*constraint, run->spec.cache_namespace,
                          [this, stream, run](absl::StatusOr<std::shared_ptr<const Guide>> guide) {
                            if (!guide.ok()) return stream->End(guide.status());
                            run->spec.guide = std::move(*guide);
                            Submit(stream, *run);
                          });
  }

  void Submit(const std::shared_ptr<RunStream>& stream, ParsedRun& run) {
    store_->fetcher().Fetch(
        std::move(run.spec), std::move(run.pull),
        [this, stream, text = std::move(run.text)](RequestSpec spec) mutable {
          stream->Begin([&] {
            return stream->NoteRefusal(engine_->Submit(stream, std::move(spec), std::move(text)));
          });
        });
  }

  Layouts layouts_;
  std::atomic<bool> open_ = false;  // The next five are set before it.
  Encoder* encoder_ = nullptr;
  Constraints* constraints_ = nullptr;
  const ServedModel* model_ = nullptr;
  KvStore* store_ = nullptr;
  Engine* engine_ = nullptr;
};

}  // namespace

std::unique_ptr<WorkerRpcs> WorkerRpcs::Create() { return std::make_unique<WorkerService>(); }

}  // namespace pando
