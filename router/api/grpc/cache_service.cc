#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "net/grpc_status.h"
#include "pando/v1/cache.grpc.pb.h"
#include "router/api/grpc/api_key.h"
#include "router/api/grpc/messages.h"
#include "router/api/grpc/services.h"
#include "router/relay/explain.h"
#include "router/relay/modules.h"

namespace pando::router {
namespace {

using Context = grpc::CallbackServerContext;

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

class CacheService : public v1::Cache::CallbackService {
 public:
  CacheService(Relay& relay, Fleet& fleet) : relay_(relay), fleet_(fleet) {}

  grpc::ServerUnaryReactor* Explain(Context* context, const v1::ExplainRequest* request,
                                    v1::ExplainResponse* response) override {
    return Answer<Explanation>(
        *context, request->ByteSizeLong(), response,
        [this, context, request](const Errand& errand, auto done) {
          if (request->has_request_id()) {
            return done(relay_.history().Find(request->request_id(), errand.tenant));
          }
          if (!request->has_request()) {
            return done(absl::InvalidArgumentError("give request or request_id"));
          }
          absl::StatusOr<Request> plain = ReadRequest(request->request(), /*stream=*/false);
          if (!plain.ok()) return done(plain.status());
          ExplainPrompt(
              relay_, fleet_, *std::move(plain), errand.tenant,
              [context] { return context->IsCancelled(); }, std::move(done));
        });
  }

  grpc::ServerUnaryReactor* RegisterModules(Context* context,
                                            const v1::RegisterModulesRequest* request,
                                            v1::RegisterModulesResponse* response) override {
    return Answer<Layout>(*context, request->ByteSizeLong(), response,
                          [this, request](const Errand& errand, auto done) {
                            ModulesRequest plain{.model = request->model(),
                                                 .cache_salt = request->cache_salt()};
                            for (const v1::PromptModule& each : request->modules()) {
                              plain.modules.push_back({each.name(), each.text()});
                            }
                            router::RegisterModules(relay_, fleet_, plain, errand, std::move(done));
                          });
  }

 private:
  // `work` runs on the pool, with a function to give its result to.
  template <typename Result, typename Response, typename Work>
  grpc::ServerUnaryReactor* Answer(Context& context, size_t bytes, Response* response, Work work) {
    grpc::ServerUnaryReactor* reactor = context.DefaultReactor();
    const absl::Status admission = relay_.StartErrand(
        ApiKeyOf(context), bytes, [reactor, response, work](const Errand& errand) {
          work(errand,
               [reactor, response, hold = errand.hold](const absl::StatusOr<Result>& result) {
                 if (result.ok()) Write(*result, *response);
                 reactor->Finish(ToGrpcStatus(result.status()));
               });
        });
    if (!admission.ok()) reactor->Finish(ToGrpcStatus(admission));
    return reactor;
  }

  Relay& relay_;
  Fleet& fleet_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeCacheService(Relay& relay, Fleet& fleet) {
  return std::make_shared<CacheService>(relay, fleet);
}

}  // namespace pando::router
