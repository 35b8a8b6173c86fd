#include "router/program/graph.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "base/format.h"
#include "base/status_macros.h"
#include "router/request/errors.h"
#include "router/request/validation.h"

namespace pando::router::program {
namespace {

absl::Status CheckStep(const Node& node) {
  if (const auto* turn = node.As<Turn>()) {
    if (ValidateMessages({{ChatMessage{.role = turn->role}}}).ok()) return absl::OkStatus();
    return FieldError("role", absl::StrCat("\"", Excerpt(turn->role), "\" is unknown"));
  }
  if (const auto* gen = node.As<Gen>()) {
    if (gen->sampling.n != 1) return FieldError("n", "must be 1 in a program; fork instead");
    if (gen->sampling.prompt_logprobs_from) {
      return FieldError("prompt_logprobs_from", "is not supported in a program");
    }
    return Validate({.prompts = {std::string()}, .sampling = gen->sampling});
  }
  if (const auto* select = node.As<Select>()) {
    if (!select->choices.empty() && select->choices.size() <= kMaxChoices) return absl::OkStatus();
    return FieldError("select", absl::StrCat("has ", select->choices.size(),
                                             " choices but must have from 1 to ", kMaxChoices));
  }
  if (const auto* fork = node.As<Fork>(); fork != nullptr && fork->count < 1) {
    return FieldError("count", absl::StrCat("is ", fork->count, " but must be at least 1"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckVersion(int version) {
  if (version >= 1 && version <= kProgramVersion) return absl::OkStatus();
  return FieldError("version",
                    absl::StrCat("is ", version, " but this router runs programs of versions 1 to ",
                                 kProgramVersion));
}

absl::Status CheckLimit(int64_t count, std::string_view what, int limit) {
  if (count <= limit) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the program has ", WithCommas(count), " ", what,
                                                 " but the limit is ", WithCommas(limit)));
}

std::vector<Media*> MediaOf(Invocation& invocation) {
  std::vector<Media*> all;
  for (Node& node : invocation.program.nodes) {
    auto* show = std::get_if<Show>(&node.step);
    if (show == nullptr) continue;
    const auto given = invocation.media.find(show->argument);
    if (show->argument.empty()) {
      all.push_back(&show->media);
    } else if (given != invocation.media.end() && std::ranges::count(all, &given->second) == 0) {
      given->second.kind = show->media.kind;
      all.push_back(&given->second);
    }
  }
  return all;
}

absl::Status NodeError(int id, std::string_view source, std::string_view problem) {
  const std::string line = source.empty() ? "" : absl::StrCat(" (", Excerpt(source), ")");
  return absl::InvalidArgumentError(absl::StrCat("node ", id, line, ": ", problem));
}

absl::StatusOr<Graph> Graph::Check(Invocation invocation) {
  Graph graph(std::move(invocation));
  const Program& program = graph.invocation_.program;
  RETURN_IF_ERROR(CheckVersion(program.version));
  RETURN_IF_ERROR(graph.CheckSize());
  RETURN_IF_ERROR(graph.BindArguments());
  RETURN_IF_ERROR(
      Validate({.prompts = {std::string()}, .cache_salt = graph.invocation_.cache_salt}));
  graph.links_.resize(program.nodes.size());
  for (int i = 0; i < graph.size(); ++i) {
    const int id = graph.node(i).id;
    if (id <= 0) return graph.Error(i, "an id must be above 0");
    if (!graph.indices_.emplace(id, i).second) return graph.Error(i, "another node has this id");
  }
  for (int i = 0; i < graph.size(); ++i) RETURN_IF_ERROR(graph.Link(i));
  if (graph.result() == kNoNode && (program.result != 0 || graph.size() > 0)) {
    return FieldError("result", absl::StrCat("is ", program.result, ", an unknown node"));
  }
  RETURN_IF_ERROR(graph.CheckOrder());
  return graph;
}

int Graph::IndexOf(int id) const {
  const auto found = indices_.find(id);
  return found == indices_.end() ? kNoNode : found->second;
}

std::vector<int> Graph::PathTo(int last) const {
  std::vector<int> path;
  for (int index = last; index != kNoNode; index = links_[index].parent) path.push_back(index);
  std::ranges::reverse(path);
  return path;
}

absl::Status Graph::CheckSize() const {
  const std::vector<Node>& nodes = invocation_.program.nodes;
  int64_t branches = 0;
  int64_t parts = 0;
  for (const Node& each : nodes) {
    if (const auto* fork = each.As<Fork>()) branches += std::max(0, fork->count);
    if (const auto* text = each.As<Text>()) parts += std::ssize(*text);
    if (const auto* select = each.As<Select>()) {
      for (const Text& choice : select->choices) parts += std::ssize(choice);
    }
  }
  RETURN_IF_ERROR(CheckLimit(std::ssize(nodes), "nodes", kMaxNodes));
  RETURN_IF_ERROR(CheckLimit(branches, "branches in its forks", kMaxBranches));
  return CheckLimit(parts, "parts of text", kMaxParts);
}

absl::Status Graph::BindArguments() {
  const auto error = [](std::string_view name, std::string_view problem) {
    return absl::InvalidArgumentError(absl::StrCat("argument \"", Excerpt(name), "\" ", problem));
  };
  const auto& parameters = invocation_.program.parameters;
  for (const auto& [name, value] : invocation_.arguments) {
    if (!parameters.contains(name)) return error(name, "is not one that the program takes");
  }
  for (const auto& [name, value] : invocation_.media) {
    if (!parameters.contains(name)) return error(name, "is not one that the program takes");
  }
  for (const auto& [name, fallback] : parameters) {
    if (invocation_.arguments.contains(name) || invocation_.media.contains(name)) continue;
    if (!fallback) return error(name, "is missing");
    invocation_.arguments[name] = *fallback;
  }
  return absl::OkStatus();
}

absl::Status Graph::Link(int index) {
  const Node& self = node(index);
  if (const absl::Status step = CheckStep(self); !step.ok()) return Error(index, step.message());
  if (self.after != 0) {
    const int parent = links_[index].parent = IndexOf(self.after);
    if (parent == kNoNode) return Error(index, absl::StrCat("follows unknown node ", self.after));
    links_[index].inputs.push_back(parent);
    Wait(index, parent);
  }
  if (self.As<Show>() != nullptr) return BindShow(index);
  if (const auto* text = self.As<Text>()) return LinkText(index, *text);
  if (const auto* select = self.As<Select>()) {
    for (const Text& choice : select->choices) RETURN_IF_ERROR(LinkText(index, choice));
  }
  if (const auto* join = self.As<Join>()) {
    for (const int id : join->nodes) {
      if (IndexOf(id) == kNoNode) return Error(index, absl::StrCat("joins unknown node ", id));
      Wait(index, IndexOf(id));
    }
  }
  return absl::OkStatus();
}

absl::Status Graph::BindShow(int index) {
  if (invocation_.program.version < 2) return Error(index, "a show needs a program of version 2");
  Show& show = std::get<Show>(invocation_.program.nodes[index].step);
  if (show.argument.empty()) return absl::OkStatus();
  const auto given = invocation_.media.find(show.argument);
  if (given == invocation_.media.end()) {
    return Error(index, absl::StrCat("shows the argument \"", Excerpt(show.argument),
                                     "\", which the request's media lacks"));
  }
  show.media.bytes = given->second.bytes;
  return absl::OkStatus();
}

absl::Status Graph::LinkText(int index, const Text& text) {
  for (const Part& part : text) {
    if (part.kind == Part::Kind::kArgument && !invocation_.arguments.contains(part.text)) {
      return Error(
          index,
          absl::StrCat("unknown argument \"", Excerpt(part.text), "\"",
                       invocation_.media.contains(part.text) ? " among those that are text" : ""));
    }
    if (part.kind != Part::Kind::kVariable) continue;
    const int variable = IndexOf(part.variable);
    if (variable == kNoNode || !node(variable).is_variable()) {
      return Error(index,
                   absl::StrCat("unknown variable: no gen or select has id ", part.variable));
    }
    links_[index].inputs.push_back(variable);
    Wait(index, variable);
  }
  return absl::OkStatus();
}

void Graph::Wait(int index, int awaited) {
  links_[awaited].dependents.push_back(index);
  ++links_[index].waits;
}

absl::Status Graph::CheckOrder() {
  std::vector<int> waits(size());
  std::vector<int> order;
  for (int i = 0; i < size(); ++i) {
    waits[i] = links_[i].waits;
    if (waits[i] == 0) order.push_back(i);
  }
  for (size_t i = 0; i < order.size(); ++i) {
    for (const int dependent : links_[order[i]].dependents) {
      if (--waits[dependent] == 0) order.push_back(dependent);
    }
  }
  if (std::ssize(order) < size()) {
    // Each node that is left waits for another, so going back far enough ends inside a cycle.
    std::vector<int> blocker(size(), kNoNode);
    int stuck = kNoNode;
    for (int i = 0; i < size(); ++i) {
      if (waits[i] == 0) continue;
      stuck = i;
      for (const int dependent : links_[i].dependents) blocker[dependent] = i;
    }
    for (int step = 0; step < size(); ++step) stuck = blocker[stuck];
    return Error(stuck, "is part of a cycle");
  }
  for (auto index = order.rbegin(); index != order.rend(); ++index) {
    const Links& child = links_[*index];
    if (child.parent != kNoNode && (child.extended || node(*index).is_variable())) {
      links_[child.parent].extended = true;
    }
  }
  return absl::OkStatus();
}

absl::Status Graph::Error(int index, std::string_view problem) const {
  return NodeError(node(index).id, node(index).source, problem);
}

}  // namespace pando::router::program
