#include "tools/bench/session.h"

#include <sys/mman.h>

#include <chrono>

#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/status_macros.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"
#include "net/address.h"
#include "net/grpc_channel.h"
#include "net/grpc_status.h"
#include "pando/v1/admin.grpc.pb.h"
#include "pando/v1/inference.grpc.pb.h"

namespace pando::bench {
namespace {

constexpr const char* kLoopback = "127.0.0.1";

double SecondsSince(absl::Time start) { return absl::ToDoubleSeconds(SteadyNow() - start); }

void AddMessages(const Call& call, auto& request) {
  for (const auto& [role, content] : call.messages) {
    v1::Message& message = *request.add_messages();
    message.set_role(role);
    message.set_content(content);
  }
  if (!call.picture.empty()) request.mutable_messages(0)->add_media()->set_data(call.picture);
}

absl::StatusOr<std::vector<int32_t>> CallTokenize(const Session& session,
                                                  const v1::TokenizeRequest& request) {
  grpc::ClientContext context;
  session.Prepare(context);
  v1::TokenizeResponse response;
  RETURN_IF_ERROR(FromGrpcStatus(
      v1::Inference::Stub(session.channel()).Tokenize(&context, request, &response)));
  return std::vector<int32_t>(response.tokens().begin(), response.tokens().end());
}

}  // namespace

absl::StatusOr<Session> Session::Open(const Target& target,
                                      const std::vector<std::string>& more_worker_flags) {
  Session session;
  session.model_ = target.served_name;
  session.api_key_ = target.api_key;
  if (!target.server.empty()) {
    session.address_ = target.server;
    session.channel_ = MakeChannel(target.server, target.channel);
    RETURN_IF_ERROR(session.GetFacts().status());
    return session;
  }
  ChildOptions worker = target.worker;
  worker.arguments.insert(worker.arguments.end(), more_worker_flags.begin(),
                          more_worker_flags.end());
  RETURN_IF_ERROR(session.Start(std::move(worker)));
  return session;
}

absl::Status Session::Start(ChildOptions worker) {
  std::vector<std::string> ports;
  {
    std::vector<Listener> held(4);
    for (Listener& listener : held) {
      ASSIGN_OR_RETURN(listener, Listen(kLoopback, 0));
      ports.push_back(absl::StrCat(listener.port));
    }
  }
  // A line for every request would bury the report, so the log is shown only on a failure.
  const FileDescriptor log(memfd_create("pando-bench-log", MFD_CLOEXEC));
  worker.output = worker.error = log.get();
  ChildOptions router = worker;
  worker.arguments.insert(worker.arguments.end(),
                          {"--grpc-port", ports[0], "--http-port", ports[1]});
  router.arguments = {"router",      "--worker", absl::StrCat(kLoopback, ":", ports[0]),
                      "--grpc-port", ports[2],   "--http-port",
                      ports[3]};

  address_ = absl::StrCat(kLoopback, ":", ports[2]);

  const absl::Time start = SteadyNow();
  ASSIGN_OR_RETURN(worker_, ChildProcess::Start(worker));
  ASSIGN_OR_RETURN(router_, ChildProcess::Start(router));
  do {
    if (worker_->Wait(absl::Milliseconds(20)) || router_->Wait(absl::ZeroDuration())) {
      return absl::UnavailableError(
          "the cluster did not start:\n" +
          ReadFile(absl::StrCat("/proc/self/fd/", log.get())).value_or(""));
    }
    channel_ = MakeChannel(address_);  // A new one has no backoff.
  } while (!GetFacts().ok());
  ready_seconds_ = SecondsSince(start);
  return absl::OkStatus();
}

void Session::Prepare(grpc::ClientContext& context) const {
  if (!api_key_.empty()) context.AddMetadata("authorization", "Bearer " + api_key_);
}

absl::StatusOr<Answer> Session::Generate(const Call& call) const {
  v1::GenerateRequest request;
  request.set_model(model_);
  request.mutable_token_ids()->Assign(call.tokens.begin(), call.tokens.end());
  AddMessages(call, request);
  request.set_cache_salt(call.salt);
  request.mutable_sampling()->set_max_tokens(call.max_tokens);
  request.mutable_sampling()->set_temperature(0);
  request.mutable_sampling()->set_ignore_eos(true);
  if (call.prompt_logprobs) request.mutable_sampling()->set_prompt_logprobs_from(1);
  if (!call.json_schema.empty()) {
    request.mutable_sampling()->set_json_schema(call.json_schema);
    request.mutable_sampling()->set_forced_text(call.forced_text);
  }

  Answer answer;
  grpc::ClientContext context;
  Prepare(context);
  const absl::Time start = SteadyNow();
  const auto stream = v1::Inference::Stub(channel_).GenerateStream(&context, request);
  for (v1::GenerateResponse response; stream->Read(&response);) {
    for (const v1::Choice& choice : response.choices()) {
      if (answer.tokens.empty()) {
        answer.first_token_seconds = SecondsSince(start);
      } else {
        answer.later_tokens += choice.token_ids_size();
        answer.later_seconds = SecondsSince(start) - answer.first_token_seconds;
      }
      answer.text += choice.text();
      answer.tokens.insert(answer.tokens.end(), choice.token_ids().begin(),
                           choice.token_ids().end());
    }
    for (const v1::TokenLogprob& entry : response.prompt_logprobs()) {
      answer.prompt_logprobs.push_back(entry.logprob());
    }
    if (call.on_tokens && !response.choices().empty() && !call.on_tokens()) {
      context.TryCancel();
      stream->Finish();
      return answer;
    }
    answer.prompt_tokens = response.usage().prompt_tokens();
    answer.cached_tokens = response.usage().cached_tokens();
  }
  RETURN_IF_ERROR(FromGrpcStatus(stream->Finish()));
  return answer;
}

absl::StatusOr<std::vector<int32_t>> Session::Tokenize(const std::string& text) const {
  v1::TokenizeRequest request;
  request.set_model(model_);
  request.set_prompt(text);
  return CallTokenize(*this, request);
}

absl::StatusOr<std::vector<int32_t>> Session::TokenizeMessages(const Call& call) const {
  v1::TokenizeRequest request;
  request.set_model(model_);
  AddMessages(call, request);
  return CallTokenize(*this, request);
}

absl::StatusOr<Facts> Session::GetFacts() const {
  grpc::ClientContext context;
  Prepare(context);
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(10));
  v1::GetStatusResponse response;
  RETURN_IF_ERROR(FromGrpcStatus(v1::Admin::Stub(channel_).GetStatus(&context, {}, &response)));
  Facts facts;
  for (const v1::GroupStatus& group : response.groups()) {
    if (group.state() != "ready" || (!model_.empty() && group.model() != model_)) continue;
    facts.model = group.model();
    facts.device = absl::StrCat(group.device(), ", tp ", group.tp());
    facts.address = group.address();
    ++facts.groups;
    facts.step_seconds += group.load().step_seconds();
    facts.scheduler_seconds += group.load().scheduler_seconds();
  }
  if (facts.groups == 0)
    return absl::UnavailableError("the router has no ready group for the model");
  return facts;
}

std::string FreshSalt() { return absl::StrCat("bench-", absl::Uniform<uint64_t>(absl::BitGen())); }

Call ColdCall(int prompt_tokens, int max_tokens) {
  Call call = {.max_tokens = max_tokens, .salt = FreshSalt()};
  for (int i = 0; i < prompt_tokens; ++i) call.tokens.push_back(i * 37 % 251);
  return call;
}

double MemoryOf(const ChildProcess& process, std::string_view field) {
  const std::string status =
      ReadFile(absl::StrCat("/proc/", process.pid(), "/status")).value_or("");
  for (std::string_view line : absl::StrSplit(status, '\n')) {
    if (line.starts_with(field)) return 1024 * std::stod(std::string(line.substr(field.size())));
  }
  return 0;
}

}  // namespace pando::bench
