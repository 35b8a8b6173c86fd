#include "router/api/grpc/services.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/version.h"
#include "net/grpc_metadata.h"
#include "pando/v1/admin.pb.h"
#include "pando/v1/inference.pb.h"
#include "router/api/grpc/api_key.h"
#include "router/api/grpc/messages.h"
#include "router/api/grpc/raw_service.h"
#include "router/api/snapshot/service.h"
#include "router/fleet/wire.h"
#include "router/program/reactor.h"

namespace pando::router {
namespace {

using Outputs = absl::StatusOr<std::vector<Output>>;

void ReadOrigin(const grpc::CallbackServerContext& context, Call& call) {
  call.deadline = absl::FromChrono(context.deadline());
  call.api_key = ApiKeyOf(context);
  call.traceparent = MetadataOf(context, "traceparent").value_or("");
}

absl::StatusOr<Request> ParseGenerate(const RawRequest* raw, bool stream) {
  ASSIGN_OR_RETURN(const auto wire, raw->Parse<v1::GenerateRequest>());
  return ReadRequest(wire, stream);
}

absl::StatusOr<Request> ParseScore(const RawRequest* raw) {
  ASSIGN_OR_RETURN(const auto wire, raw->Parse<v1::ScoreRequest>());
  return ReadRequest(wire);
}

// The part of a reactor that passes a call, and its cancellation, to the relay. gRPC calls OnCancel
// and OnDone only after the handler has returned, and OnDone only after Finish.
template <typename Reactor>
class Relayed : public Reactor {
 public:
  void Start(Relay& relay, grpc::CallbackServerContext& context, Call call) {
    ReadOrigin(context, call);
    call.on_end = [this, &context, respond = std::move(call.on_end)](const Receipt& receipt,
                                                                     const Outputs& outputs) {
      context.AddTrailingMetadata("pando-request-id", receipt.request_id);
      if (!receipt.worker.empty()) {
        context.AddTrailingMetadata("pando-worker", receipt.worker);
        context.AddTrailingMetadata("pando-cached-tokens",
                                    absl::StrCat(receipt.usage.cached_tokens));
      }
      if (!outputs.ok()) return this->Finish(CallStatus(context, outputs.status()));
      respond(receipt, outputs);
    };
    cancel_ = relay.Start(std::move(call));
  }

 private:
  void OnCancel() override { cancel_(); }
  void OnDone() override { delete this; }

  std::function<void()> cancel_;
};

class Stream : public Relayed<grpc::ServerWriteReactor<v1::GenerateResponse>> {
 public:
  void Write(const Receipt& receipt, const Output& output, ReadPause pause) {
    message_.Clear();
    message_.set_model(receipt.model);
    message_.set_approximate(receipt.approximate);
    WriteOutput(output, message_);
    pause_ = std::move(pause);
    StartWrite(&message_);
  }

  void WriteLast(const Receipt& receipt, const Outputs&) {
    message_.Clear();
    message_.set_model(receipt.model);
    message_.set_approximate(receipt.approximate);
    ToWire(receipt.usage, *message_.mutable_usage());
    StartWriteAndFinish(&message_, {}, grpc::Status::OK);
  }

 private:
  // A write fails only on a cancelled call, which OnCancel deals with.
  void OnWriteDone(bool) override { const ReadPause released = std::move(pause_); }

  v1::GenerateResponse message_;
  ReadPause pause_;
};

class InferenceService : public RawService {
 public:
  InferenceService(Relay& relay, Fleet& fleet) : relay_(relay), fleet_(fleet) {
    Serve("/pando.v1.Inference/Generate", &InferenceService::Generate);
    Serve("/pando.v1.Inference/GenerateStream", &InferenceService::GenerateStream);
    Serve("/pando.v1.Inference/Score", &InferenceService::Score);
    Serve("/pando.v1.Inference/RunProgram", &InferenceService::RunProgram);
    Serve("/pando.v1.Inference/Tokenize", &InferenceService::Tokenize);
    Serve("/pando.v1.Inference/Detokenize", &InferenceService::Detokenize);
    Serve("/pando.v1.Inference/ListModels", &InferenceService::ListModels);
  }

 private:
  grpc::ServerUnaryReactor* Generate(Context* context, const RawRequest* request,
                                     v1::GenerateResponse* response) {
    auto* reactor = new Relayed<grpc::ServerUnaryReactor>;
    reactor->Start(relay_, *context,
                   {.method = "Generate",
                    .bytes = request->bytes(),
                    .parse = std::bind_front(ParseGenerate, request, /*stream=*/false),
                    .on_end = [reactor, response](const Receipt& receipt, const Outputs& outputs) {
                      response->set_model(receipt.model);
                      response->set_approximate(receipt.approximate);
                      WriteOutput(outputs->front(), *response);
                      ToWire(receipt.usage, *response->mutable_usage());
                      reactor->Finish(grpc::Status::OK);
                    }});
    return reactor;
  }

  grpc::ServerWriteReactor<v1::GenerateResponse>* GenerateStream(Context* context,
                                                                 const RawRequest* request) {
    auto* reactor = new Stream;
    reactor->Start(relay_, *context,
                   {.method = "GenerateStream",
                    .bytes = request->bytes(),
                    .parse = std::bind_front(ParseGenerate, request, /*stream=*/true),
                    .on_output = std::bind_front(&Stream::Write, reactor),
                    .on_end = std::bind_front(&Stream::WriteLast, reactor)});
    return reactor;
  }

  grpc::ServerUnaryReactor* Score(Context* context, const RawRequest* request,
                                  v1::ScoreResponse* response) {
    auto* reactor = new Relayed<grpc::ServerUnaryReactor>;
    const auto respond = [reactor, response](const Receipt& receipt, const Outputs& outputs) {
      WriteScores(*outputs, *response);
      ToWire(receipt.usage, *response->mutable_usage());
      reactor->Finish(grpc::Status::OK);
    };
    reactor->Start(relay_, *context,
                   {.method = "Score",
                    .bytes = request->bytes(),
                    .parse = std::bind_front(ParseScore, request),
                    .on_end = respond});
    return reactor;
  }

  grpc::ServerWriteReactor<v1::RunProgramResponse>* RunProgram(Context* context,
                                                               const RawRequest* request) {
    Call origin{.method = "RunProgram"};
    ReadOrigin(*context, origin);
    return program::StartProgram(relay_, *context, *request, std::move(origin));
  }

  grpc::ServerUnaryReactor* Tokenize(Context* context, const RawRequest* request,
                                     v1::TokenizeResponse* response) {
    const auto work = [=, this](const v1::TokenizeRequest& wire, const Errand&,
                                const Finisher& finish) {
      absl::StatusOr<Request> plain = ReadRequest(wire);
      if (!plain.ok()) return finish(plain.status());
      relay_.Tokenize(
          *std::move(plain), [context] { return context->IsCancelled(); },
          [response, finish](const absl::StatusOr<std::vector<int32_t>>& tokens) {
            if (tokens.ok()) response->mutable_tokens()->Assign(tokens->begin(), tokens->end());
            finish(tokens.status());
          });
    };
    return RunErrand<v1::TokenizeRequest>(relay_, Errand::Needs::kText, *context, *request, work);
  }

  grpc::ServerUnaryReactor* Detokenize(Context* context, const RawRequest* request,
                                       v1::DetokenizeResponse* response) {
    const auto work = [=, this](const v1::DetokenizeRequest& wire, const Errand&,
                                const Finisher& finish) {
      const auto text = relay_.TextOf(wire.model());
      if (!text.ok()) return finish(text.status());
      absl::StatusOr<std::string> prompt = (*text)->Detokenize(wire.tokens());
      if (!prompt.ok()) return finish(prompt.status());
      response->set_prompt(*std::move(prompt));
      finish(absl::OkStatus());
    };
    return RunErrand<v1::DetokenizeRequest>(relay_, Errand::Needs::kText, *context, *request, work);
  }

  grpc::ServerUnaryReactor* ListModels(Context* context, const RawRequest*,
                                       v1::ListModelsResponse* response) {
    const absl::Status access = relay_.keys().Authenticate(ApiKeyOf(*context)).status();
    if (!access.ok()) return Finished(*context, access);
    for (const ModelStatus& model : fleet_.Status().models) {
      if (model.has_left()) continue;
      v1::Model& wire = *response->add_models();
      wire.set_name(model.name);
      wire.set_context_tokens(model.context_tokens);
      wire.set_ready_workers(model.ready_groups);
      if (const auto text = relay_.TextOf(model.name); text.ok()) {
        wire.set_image_token((*text)->placeholder(Media::Kind::kImage));
        wire.set_video_token((*text)->placeholder(Media::Kind::kVideo));
      }
    }
    return Finished(*context, absl::OkStatus());
  }

  Relay& relay_;
  Fleet& fleet_;
};

void WriteStatus(const FleetStatus& fleet, v1::GetStatusResponse& wire) {
  wire.set_version(kVersion);
  wire.set_ready(fleet.ready);
  wire.mutable_problems()->Assign(fleet.problems.begin(), fleet.problems.end());
  wire.set_prompt_tokens(fleet.totals.prompt);
  wire.set_cached_prompt_tokens(fleet.totals.cached);
  for (const GroupStatus& group : fleet.groups) {
    v1::GroupStatus& entry = *wire.add_groups();
    entry.set_address(group.address);
    entry.set_model(group.description.model);
    entry.set_state(group.state_name());
    entry.set_reason(group.reason);
    entry.set_device(group.description.device);
    entry.set_tp(group.description.tp);
    ToWire(group.load, *entry.mutable_load());
    for (const TreeNode& node : group.tree) {
      v1::TreeNode& edge = *entry.add_tree();
      edge.set_parent(node.parent);
      edge.set_tokens(node.tokens);
      edge.set_hits(node.hits);
      edge.set_idle_seconds(node.idle_seconds);
      edge.set_locked(node.locked);
      edge.set_omitted_tokens(node.omitted_tokens);
    }
  }
}

class AdminService : public RawService {
 public:
  AdminService(const ApiKeys& keys, Fleet& fleet) : keys_(keys), fleet_(fleet) {
    Serve("/pando.v1.Admin/FlushCache", &AdminService::FlushCache);
    Serve("/pando.v1.Admin/GetStatus", &AdminService::GetStatus);
  }

 private:
  grpc::ServerUnaryReactor* FlushCache(Context* context, const RawRequest*,
                                       v1::FlushCacheResponse* response) {
    const absl::Status access = keys_.AuthenticateAdmin(ApiKeyOf(*context));
    if (!access.ok()) return Finished(*context, access);
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    fleet_.FlushCaches([reactor, response](const absl::StatusOr<int64_t>& dropped) {
      response->set_dropped_tokens(dropped.value_or(0));
      reactor->Finish(ToGrpcStatus(dropped.status()));
    });
    return reactor;
  }

  grpc::ServerUnaryReactor* GetStatus(Context* context, const RawRequest* request,
                                      v1::GetStatusResponse* response) {
    const absl::StatusOr<Caller> caller = keys_.Authenticate(ApiKeyOf(*context));
    if (!caller.ok()) return Finished(*context, caller.status());
    const auto asked = request->Parse<v1::GetStatusRequest>();
    if (!asked.ok()) return Finished(*context, asked.status());
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    const auto respond = [reactor, response](const FleetStatus& fleet) {
      WriteStatus(fleet, *response);
      reactor->Finish(grpc::Status::OK);
    };
    // A tree's outline shows the sizes and heat of every tenant's prompts.
    if (asked->include_trees() && caller->admin) {
      fleet_.StatusWithTrees(respond);
    } else {
      respond(fleet_.Status());
    }
    return reactor;
  }

  const ApiKeys& keys_;
  Fleet& fleet_;
};

absl::StatusOr<std::vector<SnapshotPeer>> SnapshotPeers(Fleet& fleet,
                                                        const std::optional<std::string>& model) {
  Sessions sessions;
  if (model) {
    ASSIGN_OR_RETURN(const std::string name, fleet.ResolveModel(*model));
    ASSIGN_OR_RETURN(sessions, fleet.ReadySessions(name));
  } else {
    for (const ModelStatus& each : fleet.Status().models) {
      std::ranges::move(fleet.ReplicasOf(each.name).Ready(), std::back_inserter(sessions));
    }
    if (sessions.empty()) return absl::UnavailableError("no group is ready");
  }
  std::vector<SnapshotPeer> peers;
  peers.reserve(sessions.size());
  for (const auto& session : sessions)
    peers.push_back({session->address, session->client->channel()});
  return peers;
}

}  // namespace

std::shared_ptr<grpc::Service> MakeInferenceService(Relay& relay, Fleet& fleet) {
  return std::make_shared<InferenceService>(relay, fleet);
}

std::shared_ptr<grpc::Service> MakeAdminService(const ApiKeys& keys, Fleet& fleet) {
  return std::make_shared<AdminService>(keys, fleet);
}

std::shared_ptr<grpc::Service> MakeSnapshotService(const ApiKeys& keys, Fleet& fleet) {
  const auto check_admin = [&keys](const grpc::ServerContextBase& context) {
    return keys.AuthenticateAdmin(ApiKeyOf(context));
  };
  return MakeSnapshotService({check_admin, std::bind_front(SnapshotPeers, std::ref(fleet))});
}

}  // namespace pando::router
