#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "pando/v1/cache.pb.h"
#include "router/api/grpc/messages.h"
#include "router/api/grpc/raw_service.h"
#include "router/api/grpc/services.h"
#include "router/relay/explain.h"
#include "router/relay/modules.h"

namespace pando::router {
namespace {

void Write(const Explanation& explanation, v1::ExplainResponse& wire) {
  wire.set_model(explanation.model);
  wire.set_prompt_tokens(explanation.prompt_tokens);
  wire.set_cached_tokens(explanation.cached_tokens);
  wire.set_reason(NameOf(explanation.miss));
  wire.set_summary(explanation.Summary());
  if (explanation.miss != Miss::kNone) wire.mutable_miss()->set_token(explanation.cached_tokens);
  if (explanation.message) wire.mutable_miss()->set_message(*explanation.message);
  if (explanation.tool) wire.mutable_miss()->set_tool(*explanation.tool);
  wire.set_worker(explanation.worker);
  for (const auto& [worker, prefix] : explanation.holders) {
    v1::CacheHolder& holder = *wire.add_holders();
    holder.set_worker(worker);
    holder.set_device_tokens(prefix.device_tokens);
    holder.set_host_tokens(prefix.host_tokens);
    holder.set_disk_tokens(prefix.disk_tokens);
    holder.set_pinned_tokens(prefix.pinned_tokens);
  }
  if (explanation.prediction) {
    wire.set_predicted_cached_tokens(explanation.prediction->cached_tokens);
    wire.set_decision(NameOf(explanation.prediction->decision));
  }
}

void Write(const Layout& layout, v1::RegisterModulesResponse& wire) {
  wire.set_layout(layout.name);
  wire.set_model(layout.model);
  wire.set_worker(layout.worker);
  for (const PlacedModule& placed : layout.modules) {
    v1::PlacedModule& entry = *wire.add_modules();
    entry.set_name(placed.name);
    entry.set_position(placed.position);
    entry.set_tokens(placed.tokens);
  }
}

class CacheService : public RawService {
 public:
  CacheService(Relay& relay, Fleet& fleet) : relay_(relay), fleet_(fleet) {
    Serve("/pando.v1.Cache/Explain", &CacheService::Explain);
    Serve("/pando.v1.Cache/RegisterModules", &CacheService::RegisterModules);
  }

 private:
  grpc::ServerUnaryReactor* Explain(Context* context, const RawRequest* raw,
                                    v1::ExplainResponse* response) {
    const auto work = [=, this](const v1::ExplainRequest& request, const Errand& errand,
                                const Finisher& finish) {
      const auto done = Answering<Explanation>(response, finish);
      if (request.has_request_id()) {
        return done(relay_.history().Find(request.request_id(), errand.caller.tenant));
      }
      if (!request.has_request()) {
        return done(absl::InvalidArgumentError("give request or request_id"));
      }
      absl::StatusOr<Request> plain = ReadRequest(request.request(), /*stream=*/false);
      if (!plain.ok()) return done(plain.status());
      ExplainPrompt(
          relay_, fleet_, *std::move(plain), errand.caller.tenant,
          [context] { return context->IsCancelled(); }, done);
    };
    return RunErrand<v1::ExplainRequest>(relay_, Errand::Needs::kGroups, *context, *raw, work);
  }

  grpc::ServerUnaryReactor* RegisterModules(Context* context, const RawRequest* raw,
                                            v1::RegisterModulesResponse* response) {
    const auto work = [=, this](const v1::RegisterModulesRequest& request, const Errand& errand,
                                const Finisher& finish) {
      ModulesRequest plain{.model = request.model(), .cache_salt = request.cache_salt()};
      for (const v1::PromptModule& each : request.modules()) {
        plain.modules.push_back({each.name(), each.text()});
      }
      router::RegisterModules(relay_, fleet_, plain, errand, Answering<Layout>(response, finish));
    };
    return RunErrand<v1::RegisterModulesRequest>(relay_, Errand::Needs::kGroups, *context, *raw,
                                                 work);
  }

  template <typename Result, typename Response>
  static std::function<void(const absl::StatusOr<Result>&)> Answering(Response* response,
                                                                      const Finisher& finish) {
    return [response, finish](const absl::StatusOr<Result>& result) {
      if (result.ok()) Write(*result, *response);
      finish(result.status());
    };
  }

  Relay& relay_;
  Fleet& fleet_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeCacheService(Relay& relay, Fleet& fleet) {
  return std::make_shared<CacheService>(relay, fleet);
}

}  // namespace pando::router
