// Against what the hardware can do at best: one stream, and many behind one prefix.

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "tools/bench/bench.h"
#include "tools/bench/concurrently.h"
#include "tools/bench/costs.h"

namespace pando::bench {
namespace {

constexpr int kPrefillTokens = 512;
constexpr int kDecodePrompt = 16;
constexpr int kDecodeTokens = 128;
// Small, so that the run touches all of it and the worker's memory can be accounted for.
constexpr int kKvTokens = 1024;

constexpr int kPrefixTokens = 4000;
constexpr int kTokensBehindPrefix = 32;

// A very small model can finish before the stream's first message is sent. Then the prompt's time
// cannot be left out, and the rate is understated.
double DecodeRate(const Answer& answer) {
  return answer.later_tokens >= kDecodeTokens / 2
             ? answer.later_tokens / answer.later_seconds
             : kDecodeTokens / (answer.first_token_seconds + answer.later_seconds);
}

absl::StatusOr<Report> RunLimits(const Options& options) {
  RETURN_IF_ERROR(options.find_config().status());  // Before anything starts.
  ASSIGN_OR_RETURN(const Session session,
                   Session::Open(options.target, {PoolFlag(options, kKvTokens)}));
  Report report = {.name = "limits"};
  ASSIGN_OR_RETURN(const Facts facts, Describe(session, report));
  ASSIGN_OR_RETURN(const Costs costs, CostsOf(options, facts));
  const double decode_bytes = costs.DecodeBytes(kDecodePrompt + kDecodeTokens / 2.0);

  RETURN_IF_ERROR(session.Generate(ColdCall(kPrefillTokens, 4)).status());  // To warm up.
  for (int repeat = 0; repeat < options.repeats; ++repeat) {
    ASSIGN_OR_RETURN(const GpuLimits limits, MeasureLimits(options, facts));
    // At once, since a shared host's bandwidth changes from second to second.
    ASSIGN_OR_RETURN(const Answer decode, session.Generate(ColdCall(kDecodePrompt, kDecodeTokens)));
    ASSIGN_OR_RETURN(const Answer prefill, session.Generate(ColdCall(kPrefillTokens, 1)));
    const double decode_rate = DecodeRate(decode);
    const double prefill_flops = costs.PrefillFlops(kPrefillTokens) / prefill.first_token_seconds;
    report.Add("bandwidth_gb_per_s", limits.bytes_per_second / 1e9);
    report.Add("peak_gflop_per_s", limits.flops_per_second / 1e9);
    report.Add("decode_tokens_per_s", decode_rate);
    report.Add("decode_of_bandwidth", decode_rate * decode_bytes / limits.bytes_per_second);
    report.Add("prefill_tokens_per_s", kPrefillTokens / prefill.first_token_seconds);
    report.Add("prefill_of_peak", prefill_flops / limits.flops_per_second);
  }
  if (session.worker() == nullptr) return report;

  report.Add("ready_s", session.ready_seconds());
  report.Add("router_memory_mb", MemoryOf(*session.router(), "VmHWM:") / 1e6);
  const GroupOptions& group = options.group;
  if (!IsGpu(facts) && group.tp == 1 && (group.kv_tokens == 0 || group.kv_tokens == kKvTokens)) {
    const double accounted = costs.weight_bytes + costs.kv_bytes_per_token * kKvTokens;
    report.Add("group_overhead_mb", (MemoryOf(*session.worker(), "VmHWM:") - accounted) / 1e6);
  }
  return report;
}

// Each stream adds one token to the cached prefix, so all that is timed is decoding. Returns the
// tokens a second.
absl::StatusOr<double> DecodeBehind(const Session& session, const Call& prefix,
                                    std::vector<std::vector<int32_t>>& outputs) {
  RETURN_IF_ERROR(session.Generate(prefix).status());
  const int streams = static_cast<int>(outputs.size());
  const auto decode = [&](int stream) -> absl::Status {
    Call call = prefix;
    call.tokens.push_back(stream);
    call.max_tokens = kTokensBehindPrefix;
    ASSIGN_OR_RETURN(Answer answer, session.Generate(call));
    outputs[stream] = std::move(answer.tokens);
    if (answer.cached_tokens >= kPrefixTokens) return absl::OkStatus();
    return absl::FailedPreconditionError("the prefix did not stay cached; raise --kv-tokens");
  };
  ASSIGN_OR_RETURN(const double seconds, TimeConcurrently(streams, streams, decode));
  return streams * kTokensBehindPrefix / seconds;
}

absl::StatusOr<Report> RunSharedPrefix(const Options& options) {
  const int streams = Or(options.concurrency, 32);
  Report report = {.name = "shared-prefix",
                   .settings = {{"streams", absl::StrCat(streams)},
                                {"prefix_tokens", absl::StrCat(kPrefixTokens)},
                                {"new_tokens", absl::StrCat(kTokensBehindPrefix)}}};
  const std::string pool = PoolFlag(options, 2 * (kPrefixTokens + streams * kTokensBehindPrefix));
  ASSIGN_OR_RETURN(const Sides sides,
                   OpenSides(options, {pool}, {pool, "--no-shared-prefix-attention"}, report));
  ASSIGN_OR_RETURN(const Facts facts, sides[0].GetFacts());
  ASSIGN_OR_RETURN(const Costs costs, CostsOf(options, facts));
  const double flops = costs.DecodeFlops(kPrefixTokens + (kTokensBehindPrefix + 1) / 2.0);
  const Call prefix = ColdCall(kPrefixTokens, 0);
  for (int repeat = 0; repeat < options.repeats; ++repeat) {
    std::vector<std::vector<int32_t>> shared(streams);
    std::vector<std::vector<int32_t>> separate(streams);
    ASSIGN_OR_RETURN(const double rate, DecodeBehind(sides[0], prefix, shared));
    ASSIGN_OR_RETURN(const double peak, MeasurePeakFlops(options, facts));
    ASSIGN_OR_RETURN(const double rate_off, DecodeBehind(sides[1], prefix, separate));
    double same = 0;
    for (int i = 0; i < streams; ++i) same += shared[i] == separate[i] ? 1 : 0;
    report.Add("decode_of_peak", rate * flops / peak);
    report.Add("peak_gflop_per_s", peak / 1e9);
    report.Add("tokens_per_s", rate);
    report.Add("tokens_per_s_when_off", rate_off);
    report.Add("speedup", rate / rate_off);
    report.Add("same_answers", same / streams);
  }
  return report;
}

const bool kLimitsRegistered = Register("limits", RunLimits, /*default_repeats=*/9) &&
                               Register("shared-prefix", RunSharedPrefix);

}  // namespace
}  // namespace pando::bench
