#include "router/program/reactor.h"

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "base/status_macros.h"
#include "router/api/grpc/call_status.h"
#include "router/fleet/wire.h"
#include "router/program/run.h"
#include "router/program/wire.h"

namespace pando::router::program {
namespace {

// Every event changes the state under the lock, and then calls Advance. Calls that outlive a
// cancelled RPC keep this alive, but touch nothing of gRPC's.
class Reactor : public grpc::ServerWriteReactor<v1::RunProgramResponse>,
                public std::enable_shared_from_this<Reactor> {
 public:
  Reactor(Relay& relay, grpc::CallbackServerContext& context, Call origin)
      : relay_(relay), context_(context), origin_(std::move(origin)) {}

  void Start(const RawRequest& request) {
    self_ = shared_from_this();
    const absl::Status admission =
        relay_.StartErrand(origin_.api_key, request.bytes(), Errand::Needs::kGroups,
                           [self = self_, &request](const Errand& errand) {
                             self->errand_ = errand;
                             if (const absl::Status status = self->Read(request); !status.ok())
                               self->End(status);
                           });
    if (!admission.ok()) End(admission);
  }

 private:
  using Action = std::function<void()>;

  void End(const absl::Status& status) {
    if (errand_.conclude) errand_.conclude();
    Finish(CallStatus(context_, status));
  }

  // Each URL is fetched once, so that all calls see the same picture, and only for a sound program.
  absl::Status Read(const RawRequest& raw) {
    ASSIGN_OR_RETURN(const auto request, raw.Parse<v1::RunProgramRequest>());
    RETURN_IF_ERROR(relay_.CheckRoom(request.model(), errand_));
    ASSIGN_OR_RETURN(invocation_, ReadInvocation(request));
    std::vector<Media*> media = MediaOf(invocation_);
    if (media.empty()) {
      Begin(absl::OkStatus());
      return absl::OkStatus();
    }
    RETURN_IF_ERROR(Graph::Check(invocation_).status());
    const std::string model = invocation_.model;  // Begin may run at once, and takes it.
    relay_.FetchMedia(model, std::move(media),
                      std::bind_front(&Reactor::IsCancelled, shared_from_this()),
                      std::bind_front(&Reactor::Begin, shared_from_this()));
    return absl::OkStatus();
  }

  bool IsCancelled() {
    const absl::MutexLock lock(mutex_);
    return cancelled_;
  }

  void Begin(const absl::Status& fetched) {
    const absl::Status status = fetched.ok() ? Load() : fetched;
    status.ok() ? Advance() : End(status);
  }

  absl::Status Load() {
    ASSIGN_OR_RETURN(Graph graph, Graph::Check(std::move(invocation_)));
    ASSIGN_OR_RETURN(const auto text, relay_.TextOf(graph.invocation().model));
    for (int i = 0; i < graph.size(); ++i) {
      const auto* show = graph.node(i).As<Show>();
      if (show != nullptr) RETURN_IF_ERROR(text->CheckTakes(show->media.kind));
    }
    auto run = std::make_unique<Run>(
        std::move(graph), Run::Placeholders{std::string(text->placeholder(Media::Kind::kImage)),
                                            std::string(text->placeholder(Media::Kind::kVideo))});
    const absl::MutexLock lock(mutex_);
    run_ = std::move(run);
    return absl::OkStatus();
  }

  // One thread at a time takes the actions, with no lock held. So a call that ends inside
  // Relay::Start neither recurses nor deadlocks.
  void Advance() {
    const std::shared_ptr<Reactor> alive = shared_from_this();
    {
      const absl::MutexLock lock(mutex_);
      if (std::exchange(advancing_, true)) return;
    }
    while (true) {
      Action action;
      {
        const absl::MutexLock lock(mutex_);
        action = NextAction();
        advancing_ = action != nullptr;
      }
      if (action == nullptr) return;
      action();
    }
  }

  // Needs the mutex. Null if there is nothing to do until the next event.
  Action NextAction() {
    if (run_ == nullptr || finished_) return nullptr;
    if (cancelled_) {
      if (!cancels_.empty()) return std::move(cancels_.extract(cancels_.begin()).mapped());
      if (writing_) return nullptr;
      finished_ = true;
      return [this] { End(absl::CancelledError()); };
    }
    if (const std::optional<Run::Due> due = run_->NextCall()) {
      cancels_[due->call] = nullptr;
      return [this, due] { StartCall(*due); };
    }
    if (writing_) return nullptr;
    if (const std::optional<Variable> variable = run_->NextVariable()) {
      message_.Clear();
      WriteVariable(*variable, *message_.mutable_variable());
    } else if (!run_->done()) {
      return nullptr;
    } else if (!std::exchange(usage_sent_, true)) {
      message_.Clear();
      ToWire(run_->usage(), *message_.mutable_usage());
    } else {
      finished_ = true;
      return [this] { Conclude(); };
    }
    writing_ = true;
    return [this] { StartWrite(&message_); };
  }

  void StartCall(Run::Due due) {
    Call call = origin_;
    call.bytes = due.bytes;
    call.continues_for = errand_.caller;
    call.parse = [self = shared_from_this(), due] {
      Request request = self->run_->RequestOf(due.call);
      request.toll = self->toll_;
      return request;
    };
    call.on_end = std::bind_front(&Reactor::EndCall, shared_from_this(), due.call);
    Action cancel = relay_.Start(std::move(call));
    const absl::MutexLock lock(mutex_);
    if (cancels_.contains(due.call)) cancels_[due.call] = std::move(cancel);
  }

  void EndCall(int call, const Receipt& receipt,
               const absl::StatusOr<std::vector<Output>>& outputs) {
    {
      const absl::MutexLock lock(mutex_);
      cancels_.erase(call);
      if (first_.worker.empty()) first_ = receipt;
      run_->End(call, receipt.usage, outputs);
    }
    Advance();
  }

  void Conclude() {
    if (!first_.worker.empty()) {
      context_.AddTrailingMetadata("pando-request-id", first_.request_id);
      context_.AddTrailingMetadata("pando-worker", first_.worker);
      context_.AddTrailingMetadata("pando-cached-tokens",
                                   absl::StrCat(run_->usage().cached_tokens));
    }
    End(run_->status());
  }

  void OnWriteDone(bool sent) override {
    {
      const absl::MutexLock lock(mutex_);
      writing_ = false;
      cancelled_ |= !sent;
    }
    Advance();
  }

  void OnCancel() override {
    {
      const absl::MutexLock lock(mutex_);
      cancelled_ = true;
    }
    Advance();
  }

  void OnDone() override {
    errand_ = {};  // Not in the destructor, which can run under the relay's lock.
    const std::shared_ptr<Reactor> last = std::move(self_);
  }

  Relay& relay_;
  grpc::CallbackServerContext& context_;
  const Call origin_;
  const std::shared_ptr<DeathToll> toll_ = relay_.NewToll();
  std::shared_ptr<Reactor> self_;  // For gRPC, until it is done.
  Errand errand_;
  Invocation invocation_;  // Until its media have been fetched.

  absl::Mutex mutex_;
  std::unique_ptr<Run> run_;       // Null until the program has been checked.
  std::map<int, Action> cancels_;  // Of the calls that run.
  Receipt first_;                  // Of the first call that a group answered.
  v1::RunProgramResponse message_;
  bool advancing_ = false;
  bool writing_ = false;
  bool usage_sent_ = false;
  bool cancelled_ = false;
  bool finished_ = false;
};

}  // namespace

grpc::ServerWriteReactor<v1::RunProgramResponse>* StartProgram(Relay& relay,
                                                               grpc::CallbackServerContext& context,
                                                               const RawRequest& request,
                                                               Call origin) {
  const auto reactor = std::make_shared<Reactor>(relay, context, std::move(origin));
  reactor->Start(request);
  return reactor.get();
}

}  // namespace pando::router::program
