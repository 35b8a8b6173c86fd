#ifndef PANDO_ROUTER_FLEET_STREAM_CALL_H_
#define PANDO_ROUTER_FLEET_STREAM_CALL_H_

#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "grpcpp/client_context.h"
#include "grpcpp/support/client_callback.h"
#include "router/fleet/call_end.h"
#include "router/fleet/worker_client.h"

namespace pando::router {

// A stream of messages from a group. It owns itself from Start until gRPC is done with it.
// Thread-safe.
template <typename Request, typename Response>
class StreamCall : public grpc::ClientReadReactor<Response> {
 public:
  struct Listener {
    std::function<void(Response&, ReadPause)> on_message;
    // Once, after the last pause has been released.
    std::function<void(CallEnd)> on_end;
  };

  // `connected` says whether the channel has a connection now.
  StreamCall(bool connected, Listener listener)
      : listener_(std::make_shared<Listener>(std::move(listener))), seen_{.connected = connected} {}

  // Call it after the stub's method. The result cancels the call.
  std::function<void()> Start(const std::shared_ptr<StreamCall>& self) {
    self_ = self;
    this->AddHold();  // Reads start from whichever thread releases a pause.
    this->StartRead(&response_);
    this->StartCall();
    return [weak = std::weak_ptr(self)] {
      if (const auto running = weak.lock()) running->context.TryCancel();
    };
  }

  // Ends the call so, without waiting for gRPC, which finishes no call while a write to a frozen
  // peer is stuck.
  void Abandon(const CallEnd& end) {
    bool paused = false;
    {
      const absl::MutexLock lock(mutex_);
      if (abandoned_) return;
      abandoned_ = end;
      paused = paused_;
    }
    context.TryCancel();
    if (!paused) End(end);
  }

  grpc::ClientContext context;
  Request request;

 private:
  void OnReadDone(bool ok) override {
    std::shared_ptr<const Listener> listener;
    if (ok) {
      const absl::MutexLock lock(mutex_);
      paused_ = !abandoned_;
      if (paused_) listener = listener_;
    }
    if (listener == nullptr) return this->RemoveHold();
    seen_.answered = true;
    Request().Swap(&request);  // It has been sent, and may hold pictures.
    listener->on_message(response_, ReadPause(nullptr, [this](void*) { ReadOn(); }));
  }

  void ReadOn() {
    std::optional<CallEnd> abandoned;
    {
      const absl::MutexLock lock(mutex_);
      paused_ = false;
      abandoned = abandoned_;
    }
    if (!abandoned) return this->StartRead(&response_);
    End(*abandoned);
    this->RemoveHold();
  }

  void OnDone(const grpc::Status& status) override {
    const std::shared_ptr<StreamCall> self = std::move(self_);
    End(ReadCallEnd(status, context, seen_));
  }

  void End(CallEnd end) {
    std::shared_ptr<const Listener> listener;
    {
      const absl::MutexLock lock(mutex_);
      listener.swap(listener_);
      if (abandoned_) end = *abandoned_;
    }
    if (listener != nullptr) listener->on_end(std::move(end));
  }

  absl::Mutex mutex_;  // Guards the next three.
  std::shared_ptr<const Listener> listener_;
  bool paused_ = false;
  std::optional<CallEnd> abandoned_;

  CallProgress seen_;
  std::shared_ptr<StreamCall> self_;
  Response response_;
};

}  // namespace pando::router

#endif  // PANDO_ROUTER_FLEET_STREAM_CALL_H_
