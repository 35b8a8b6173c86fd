#include "router/fleet/call_end.h"

#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/match.h"
#include "base/clock.h"
#include "grpcpp/client_context.h"
#include "net/grpc_status.h"
#include "proto/version/protocol.h"

namespace pando::router {
namespace {

std::optional<Ending> StatedEnding(const grpc::ClientContext& context) {
  const auto& trailers = context.GetServerTrailingMetadata();
  const auto found = trailers.find(kEndingTrailer);
  if (found == trailers.end()) return std::nullopt;
  v1::Ending stated = v1::ENDING_UNSPECIFIED;
  if (!v1::Ending_Parse(std::string(found->second.data(), found->second.size()), &stated)) {
    return std::nullopt;
  }
  if (stated == v1::ENDING_QUEUE_FULL) return Ending::kQueueFull;
  if (stated == v1::ENDING_STOPPED) return Ending::kStopped;
  return stated == v1::ENDING_FAILED ? Ending::kFailed : Ending::kRefused;
}

// From the words of gRPC, and of a group of protocol 1.
Ending InferredEnding(const absl::Status& status, CallProgress progress) {
  const auto says = [&](std::string_view words) {
    return absl::StrContains(status.message(), words);
  };
  if (absl::IsResourceExhausted(status) || absl::IsNotFound(status)) {
    if (progress.answered) return Ending::kFinal;
    return says("queue is full") ? Ending::kQueueFull : Ending::kRefused;
  }
  // A group that stops cancels its calls, and a proxy resets them.
  const bool broke = absl::IsUnavailable(status) || absl::IsCancelled(status) ||
                     absl::IsUnknown(status) || (absl::IsInternal(status) && says("RST_STREAM"));
  if (!broke) return Ending::kFinal;
  if (says("the group has failed")) return Ending::kFailed;
  if (says("the worker is shutting down")) {
    return progress.answered ? Ending::kStopped : Ending::kRefused;
  }
  if (progress.answered) return Ending::kLost;
  if (says("loading its model") || says("was tokenized for") || says("a step has stalled")) {
    return Ending::kRefused;
  }
  return progress.connected && !says("failed to connect") ? Ending::kLost : Ending::kUnreached;
}

}  // namespace

CallEnd ReadCallEnd(const grpc::Status& status, const grpc::ClientContext& context,
                    CallProgress progress) {
  CallEnd end{.status = FromGrpcStatus(status), .at = SteadyNow()};
  if (!status.ok()) {
    end.ending = StatedEnding(context).value_or(InferredEnding(end.status, progress));
  }
  return end;
}

}  // namespace pando::router
