#include "tools/sim/workloads.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tools/sim/random.h"

namespace pando::sim {
namespace {

constexpr int kBlockTokens = 50;
using Blocks = std::vector<BlockId>;

class Writer {
 public:
  Writer(int requests, uint64_t seed) : random(seed), requests_(requests) {}

  // `start`, then about so many tokens that no other prompt has.
  Blocks Extend(Blocks start, double tokens) {
    for (int count = std::max(1, static_cast<int>(tokens) / kBlockTokens); count > 0; --count) {
      start.push_back(++trace_.blocks);
    }
    return start;
  }
  // The time of the next of a stream of independent arrivals.
  double Next(double per_second) { return now_ += random.Exponential(1 / per_second); }
  void Add(double seconds, Blocks prompt, double output_tokens, std::string tenant = "") {
    const int tokens = static_cast<int>(prompt.size()) * kBlockTokens;
    trace_.requests.push_back({seconds, tokens, 1 + static_cast<int>(output_tokens),
                               std::move(prompt), std::move(tenant)});
  }
  bool wants_more() const { return std::ssize(trace_.requests) < requests_; }

  Trace Take() {
    trace_.requests.resize(requests_);
    std::ranges::stable_sort(trace_.requests, {}, &TraceRequest::seconds);
    const double start = trace_.requests.front().seconds;
    for (TraceRequest& request : trace_.requests) request.seconds -= start;
    return std::move(trace_);
  }

  Random random;

 private:
  const int requests_;
  Trace trace_{.block_tokens = kBlockTokens};
  double now_ = 0;
};

void WriteSystemPrompt(Writer& out) {
  const Blocks system = out.Extend({}, 4000);
  while (out.wants_more()) {
    const double seconds = out.Next(30);
    Blocks start = out.random.Uniform() < 0.9 ? system : out.Extend({}, 4000);
    Blocks prompt = out.Extend(std::move(start), 50 + out.random.Below(400));
    out.Add(seconds, std::move(prompt), out.random.Exponential(200));
  }
}

void WriteTenants(Writer& out) {
  std::vector<Blocks> prefixes(150);
  for (Blocks& prefix : prefixes) prefix = out.Extend({}, 6000);
  while (out.wants_more()) {
    const double seconds = out.Next(10);
    const int tenant = out.random.Below(static_cast<int>(prefixes.size()));
    out.Add(seconds, out.Extend(prefixes[tenant], 250), 64 + out.random.Below(128),
            absl::StrCat("tenant-", tenant));
  }
}

void WriteChat(Writer& out) {
  const Blocks system = out.Extend({}, 200);
  while (out.wants_more()) {
    double seconds = out.Next(4);
    Blocks prompt = out.Extend(system, out.random.Exponential(2000));
    do {
      const double answer = out.random.Exponential(250);
      out.Add(seconds, prompt, answer);
      prompt = out.Extend(std::move(prompt), answer + out.random.Exponential(200));
      seconds += 10 + out.random.Exponential(90);
    } while (out.random.Uniform() < 0.75);
  }
}

void WriteDocuments(Writer& out) {
  std::vector<Blocks> documents(5000);
  while (out.wants_more()) {
    const double seconds = out.Next(8);
    // The nth is asked about 1/n as often as the first.
    const double rank = std::pow(static_cast<double>(documents.size()), out.random.Uniform());
    Blocks& document = documents[static_cast<int>(rank) - 1];
    if (document.empty()) document = out.Extend({}, 2000 + out.random.Below(12000));
    out.Add(seconds, out.Extend(document, 100), out.random.Exponential(150));
  }
}

// Cheap to simulate, and dense enough that a fault finds requests in every state.
void WriteBursts(Writer& out) {
  std::vector<Blocks> prefixes(8);
  for (Blocks& prefix : prefixes) prefix = out.Extend({}, 300);
  for (double seconds = 0; out.wants_more(); seconds += out.random.Exponential(4)) {
    const double answer = out.random.Below(40) == 0 ? 100 : 5;
    for (int left = 1 + out.random.Below(100); left > 0; --left) {
      seconds += out.random.Exponential(0.004);
      const int kind = out.random.Below(6 * static_cast<int>(prefixes.size()));
      out.Add(seconds, out.Extend(kind < std::ssize(prefixes) ? prefixes[kind] : Blocks(), 50),
              out.random.Exponential(answer));
    }
  }
}

struct Workload {
  std::string_view name;
  void (*write)(Writer&);
};

constexpr std::array<Workload, 5> kWorkloads = {{{"system-prompt", WriteSystemPrompt},
                                                 {"tenants", WriteTenants},
                                                 {"chat", WriteChat},
                                                 {"documents", WriteDocuments},
                                                 {"bursts", WriteBursts}}};

}  // namespace

std::vector<std::string> WorkloadNames() {
  std::vector<std::string> names;
  names.reserve(kWorkloads.size());
  for (const Workload& workload : kWorkloads) names.emplace_back(workload.name);
  return names;
}

Trace GenerateWorkload(std::string_view name, int requests, uint64_t seed) {
  Writer writer(requests, seed);
  std::ranges::find(kWorkloads, name, &Workload::name)->write(writer);
  return writer.Take();
}

}  // namespace pando::sim
