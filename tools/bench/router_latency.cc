#include "tools/bench/router_latency.h"

#include <algorithm>
#include <fstream>
#include <vector>

#include "base/clock.h"
#include "base/status_macros.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"
#include "net/grpc_channel.h"
#include "net/grpc_status.h"
#include "pando/v1/worker.grpc.pb.h"
#include "tools/bench/scratch_folder.h"

namespace pando::bench {
namespace {

constexpr int kDefaultRequests = 500;
constexpr int kProbeTokens = 32;
constexpr const char* kSmallModel = R"({"model_type": "llama", "num_hidden_layers": 1,
    "hidden_size": 128, "num_attention_heads": 4, "intermediate_size": 128, "vocab_size": 320,
    "max_position_embeddings": 256})";

absl::StatusOr<Session> OpenSession(Target target) {
  if (!target.server.empty()) return Session::Open(target);
  ASSIGN_OR_RETURN(const auto scratch, ScratchFolder::Create());
  const std::string& folder = scratch->path();
  std::ofstream(folder + "/config.json") << kSmallModel;
  target.served_name.clear();
  target.worker.arguments = {"worker",   "--model", folder,        "--random-weights",
                             "--device", "cpu",     "--threads",   "1",
                             "--tp",     "1",       "--kv-tokens", "4096"};
  return Session::Open(target);
}

absl::Status RunDirectly(v1::Worker::Stub& group, const v1::RunRequest& request) {
  grpc::ClientContext context;
  const auto stream = group.Run(&context, request);
  for (v1::RunResponse response; stream->Read(&response);) {
  }
  return FromGrpcStatus(stream->Finish());
}

double MedianMicroseconds(std::vector<absl::Duration> times) {
  const auto middle = times.begin() + std::ssize(times) / 2;
  std::ranges::nth_element(times, middle);
  return absl::ToDoubleMicroseconds(*middle);
}

}  // namespace

absl::Status MeasureAddedLatency(const Options& options, Report& report) {
  ASSIGN_OR_RETURN(const Session session, OpenSession(options.target));
  ASSIGN_OR_RETURN(const Facts facts, session.GetFacts());
  v1::Worker::Stub group(MakeChannel(facts.address));
  grpc::ClientContext context;
  v1::DescribeResponse description;
  RETURN_IF_ERROR(FromGrpcStatus(group.Describe(&context, {}, &description)));

  const Call call{.tokens = std::vector<int32_t>(kProbeTokens, 100), .max_tokens = 1};
  v1::RunRequest request;
  request.set_fingerprint(description.fingerprint());
  request.mutable_prompt()->Assign(call.tokens.begin(), call.tokens.end());
  request.mutable_sampling()->set_max_tokens(call.max_tokens);
  request.mutable_sampling()->set_temperature(0);
  request.mutable_sampling()->set_seed(1);

  for (int repeat = 0; repeat < options.repeats; ++repeat) {
    std::vector<absl::Duration> direct;
    std::vector<absl::Duration> routed;
    for (int i = options.requests > 0 ? options.requests : kDefaultRequests; i > 0; --i) {
      const absl::Time start = SteadyNow();
      RETURN_IF_ERROR(RunDirectly(group, request));
      const absl::Time between = SteadyNow();
      RETURN_IF_ERROR(session.Generate(call).status());
      routed.push_back(SteadyNow() - between);
      direct.push_back(between - start);
    }
    report.Add("direct_p50_us", MedianMicroseconds(direct));
    report.Add("added_p50_us", MedianMicroseconds(routed) - MedianMicroseconds(direct));
  }
  return absl::OkStatus();
}

}  // namespace pando::bench
