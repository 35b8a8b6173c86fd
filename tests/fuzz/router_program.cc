#include <set>
#include <utility>
#include <vector>

#include "router/program/graph.h"
#include "router/program/run.h"
#include "router/program/wire.h"
#include "router/request/validation.h"
#include "tests/fuzz/inputs.h"
#include "tests/fuzz/router_messages.h"
#include "tests/fuzz/targets.h"

namespace pando::fuzz {
namespace {

namespace program = router::program;

void EndCall(program::Run& run, int call, Dice& dice) {
  const router::Request request = run.RequestOf(call);
  absl::Status status = router::Validate(request);
  if (dice.Below(8) == 0) status.Update(absl::UnavailableError("the group has gone"));
  if (!status.ok()) return run.End(call, {}, status);
  run.End(call, {}, MadeUpAnswers(request));
}

}  // namespace

// A RunProgramRequest. Its calls end in any order, and some fail.
void FuzzProgram(std::string_view input) {
  v1::RunProgramRequest wire;
  if (!ParseMessage(input, wire)) return;
  absl::StatusOr<program::Invocation> invocation = program::ReadInvocation(wire);
  if (!invocation.ok()) return;
  program::MediaOf(*invocation);
  absl::StatusOr<program::Graph> graph = program::Graph::Check(*std::move(invocation));
  if (!graph.ok()) return;
  std::set<int> unanswered;
  for (int i = 0; i < graph->size(); ++i) {
    if (graph->node(i).is_variable()) unanswered.insert(graph->node(i).id);
  }

  Dice dice(input);
  program::Run run(*std::move(graph), {"<image>", "<video>"});
  std::vector<int> open;
  while (!run.done()) {
    if (const auto due = run.NextCall()) {
      open.push_back(due->call);
    } else if (const auto variable = run.NextVariable()) {
      Expect(unanswered.erase(variable->node->id) == 1, "a variable comes once");
      v1::Variable written;
      program::WriteVariable(*variable, written);
    } else {
      Expect(!open.empty(), "a checked program never stalls");
      std::swap(open[dice.Below(std::ssize(open))], open.back());
      EndCall(run, open.back(), dice);
      open.pop_back();
    }
  }
  run.status().IgnoreError();
  Expect(unanswered.empty(), "each gen and select gives a variable");
}

}  // namespace pando::fuzz
