#include "net/bystanders.h"

#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "grpc/grpc.h"
#include "grpcpp/server_builder.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/server_interceptor.h"

namespace pando {
namespace {

using grpc::experimental::ServerRpcInfo;

class OpenCalls final : public Bystanders {
 public:
  void Add(grpc_call* call) {
    grpc_call_ref(call);
    {
      const absl::MutexLock lock(mutex_);
      calls_.insert(call);
      if (!dismissed_) return;
    }
    Cancel(call);
  }

  void Remove(grpc_call* call) {
    {
      const absl::MutexLock lock(mutex_);
      calls_.erase(call);
    }
    grpc_call_unref(call);
  }

  void Dismiss() override {
    std::set<grpc_call*> calls;
    {
      const absl::MutexLock lock(mutex_);
      // A moment for watchers to be sent their last status.
      mutex_.AwaitWithTimeout(absl::Condition(this, &OpenCalls::IsEmpty), absl::Milliseconds(100));
      dismissed_ = true;
      calls = calls_;
      for (grpc_call* call : calls) grpc_call_ref(call);
    }
    for (grpc_call* call : calls) {
      Cancel(call);
      grpc_call_unref(call);
    }
  }

 private:
  static void Cancel(grpc_call* call) {
    grpc_call_cancel_with_status(call, GRPC_STATUS_UNAVAILABLE, "the server is stopping", nullptr);
  }

  bool IsEmpty() const { return calls_.empty(); }

  absl::Mutex mutex_;
  std::set<grpc_call*> calls_;
  bool dismissed_ = false;
};

// Lives as long as its call.
class Bystander final : public grpc::experimental::Interceptor {
 public:
  Bystander(std::shared_ptr<OpenCalls> calls, ServerRpcInfo* info)
      : calls_(std::move(calls)), info_(info) {}
  ~Bystander() override {
    if (call_ != nullptr) calls_->Remove(call_);
  }

  void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
    if (batch->QueryInterceptionHookPoint(
            grpc::experimental::InterceptionHookPoints::POST_RECV_INITIAL_METADATA)) {
      call_ = info_->server_context()->c_call();
      calls_->Add(call_);
    }
    batch->Proceed();
  }

 private:
  const std::shared_ptr<OpenCalls> calls_;
  ServerRpcInfo* const info_;
  grpc_call* call_ = nullptr;
};

class BystanderFactory final : public grpc::experimental::ServerInterceptorFactoryInterface {
 public:
  explicit BystanderFactory(std::shared_ptr<OpenCalls> calls) : calls_(std::move(calls)) {}

  grpc::experimental::Interceptor* CreateServerInterceptor(ServerRpcInfo* info) override {
    const std::string_view method = info->method() == nullptr ? "" : info->method();
    const bool stands_by =
        method == "/grpc.health.v1.Health/Watch" || method.starts_with("/grpc.reflection.");
    return stands_by ? new Bystander(calls_, info) : nullptr;
  }

 private:
  const std::shared_ptr<OpenCalls> calls_;
};

}  // namespace

std::shared_ptr<Bystanders> Bystanders::Watch(grpc::ServerBuilder& builder) {
  const auto calls = std::make_shared<OpenCalls>();
  std::vector<std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface>> factories;
  factories.push_back(std::make_unique<BystanderFactory>(calls));
  builder.experimental().SetInterceptorCreators(std::move(factories));
  return calls;
}

}  // namespace pando
