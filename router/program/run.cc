#include "router/program/run.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/format.h"
#include "router/request/errors.h"
#include "router/request/validation.h"

namespace pando::router::program {
namespace {

absl::Status CheckBytes(size_t bytes) {
  if (bytes <= kMaxRequestBytes) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the prompt has ", WithCommas(static_cast<int64_t>(bytes)),
                   " bytes but the limit is ", WithCommas(kMaxRequestBytes)));
}

template <typename T>
T Pop(std::deque<T>& queue) {
  T first = std::move(queue.front());
  queue.pop_front();
  return first;
}

}  // namespace

Run::Run(Graph graph, Placeholders placeholders)
    : graph_(std::move(graph)),
      placeholders_(std::move(placeholders)),
      states_(graph_.size()),
      unended_(graph_.size()) {
  for (int i = 0; i < graph_.size(); ++i) {
    states_[i].waits = graph_.links(i).waits;
    if (states_[i].waits == 0) ready_.push_back(i);
  }
  if (graph_.invocation().pin_seconds > 0 && ConstantPrefix().bytes() > 0) {
    calls_.push_back(kPinCall);  // Before all else, so that the other calls follow it to its group.
  } else {
    Advance();
  }
}

std::optional<Run::Due> Run::NextCall() {
  if (calls_.empty() || open_calls_ + std::ssize(variables_) >= kMaxOpenCalls) return std::nullopt;
  ++open_calls_;
  const int call = Pop(calls_);
  if (call == kPinCall) return Due{call, ConstantPrefix().bytes()};
  return Due{call, RequestBytes(call) + states_[call].media_bytes};
}

Request Run::RequestOf(int call) const {
  const Invocation& invocation = graph_.invocation();
  Request request;
  if (call == kPinCall) {
    request = ConstantPrefix().Continuation();
    request.sampling.max_tokens = 0;
    request.breakpoints.push_back({.seconds = invocation.pin_seconds});
  } else if (const auto* select = graph_.node(call).As<Select>()) {
    std::vector<std::string> choices;
    choices.reserve(select->choices.size());
    for (const Text& choice : select->choices) choices.push_back(TextOf(choice));
    request = PromptBefore(call).Scoring(std::move(choices));
  } else {
    request = PromptBefore(call).Continuation();
    const auto* gen = graph_.node(call).As<Gen>();
    request.sampling = gen != nullptr ? gen->sampling : Sampling{.max_tokens = 0};
    if (graph_.links(call).extended) request.breakpoints.push_back({.seconds = kHoldSeconds});
  }
  request.model = invocation.model;
  request.cache_salt = invocation.cache_salt;
  return request;
}

void Run::End(int call, const Usage& usage, const absl::StatusOr<std::vector<Output>>& outputs) {
  --open_calls_;
  usage_.prompt_tokens += usage.prompt_tokens;
  usage_.cached_tokens += usage.cached_tokens;
  usage_.completion_tokens += usage.completion_tokens;
  usage_.cache_write_tokens += usage.cache_write_tokens;
  usage_.cache_write_1h_tokens += usage.cache_write_1h_tokens;
  if (call == kPinCall) return Advance();
  const Node& node = graph_.node(call);
  if (!node.is_variable()) {
    Release(call);  // A fork only warms the cache. Its branches meet any error for themselves.
  } else if (!outputs.ok()) {
    Fail(call, {outputs.status(), node.source});
  } else {
    Variable variable;
    if (node.As<Select>() != nullptr) {
      variable = Choose(call, *outputs);
    } else {
      const Choice& choice = outputs->front().choices.front();
      variable = {.text = choice.text, .logprobs = choice.logprobs, .finish = choice.finish};
    }
    variable.node = &node;
    variable.usage = usage;
    states_[call].value = variable.text;
    states_[call].bytes += variable.text.size();
    variables_.push_back(std::move(variable));
    Release(call);
  }
  Advance();
}

std::optional<Variable> Run::NextVariable() {
  if (variables_.empty()) return std::nullopt;
  return Pop(variables_);
}

absl::Status Run::status() const {
  if (graph_.result() == Graph::kNoNode) return absl::OkStatus();
  const Failure& failure = states_[graph_.result()].failure;
  if (failure.source.empty()) return failure.status;
  return WithContext(failure.status, Excerpt(failure.source));
}

void Run::Advance() {
  while (!ready_.empty()) Begin(Pop(ready_));
}

// Ends the node, unless it needs a call.
void Run::Begin(int index) {
  const Node& node = graph_.node(index);
  const Graph::Links& links = graph_.links(index);
  for (const int input : links.inputs) {
    if (!states_[input].failure.status.ok()) return Fail(index, states_[input].failure);
  }
  State& state = states_[index];
  if (links.parent != Graph::kNoNode) {
    state.bytes = states_[links.parent].bytes;
    state.media_bytes = states_[links.parent].media_bytes;
    state.has_turn = states_[links.parent].has_turn;
  }
  if (const auto* text = node.As<Text>()) state.bytes += BytesOf(*text);
  if (const auto* show = node.As<Show>()) state.media_bytes += program::BytesOf(show->media);
  const bool has_content = state.bytes + state.media_bytes > 0;
  if (node.As<Turn>() != nullptr && !std::exchange(state.has_turn, true) && has_content) {
    return Fail(index, {absl::InvalidArgumentError("text stands before the first turn; put it "
                                                   "inside a role, or use no roles"),
                        node.source});
  }
  if (absl::Status size = CheckBytes(RequestBytes(index)); !size.ok()) {
    return Fail(index, {std::move(size), node.source});
  }
  const auto* fork = node.As<Fork>();
  const bool warms = fork != nullptr && fork->count > 1 && (has_content || state.has_turn);
  if (!warms && !node.is_variable()) return Release(index);
  calls_.push_back(index);
}

void Run::Release(int index) {
  --unended_;
  for (const int dependent : graph_.links(index).dependents) {
    if (--states_[dependent].waits == 0) ready_.push_back(dependent);
  }
}

void Run::Fail(int index, Failure failure) {
  const Node& node = graph_.node(index);
  if (node.is_variable()) variables_.push_back({.node = &node, .failure = failure});
  states_[index].failure = std::move(failure);
  Release(index);
}

Variable Run::Choose(int index, const std::vector<Output>& scored) const {
  const Select& select = *graph_.node(index).As<Select>();
  Variable variable;
  for (const Output& output : scored) {
    double sum = 0;
    for (const TokenLogprob& entry : output.prompt_logprobs) sum += entry.logprob.value_or(0);
    const auto tokens = static_cast<double>(std::max<size_t>(1, output.prompt_logprobs.size()));
    variable.scores.push_back(select.by_sum ? sum : sum / tokens);
  }
  const auto best = std::ranges::max_element(variable.scores) - variable.scores.begin();
  variable.text = TextOf(select.choices[best]);
  variable.logprobs = scored[best].prompt_logprobs;
  return variable;
}

std::string_view Run::TextOf(const Part& part) const {
  if (part.kind == Part::Kind::kLiteral) return part.text;
  if (part.kind == Part::Kind::kArgument) return graph_.invocation().arguments.at(part.text);
  return states_[graph_.IndexOf(part.variable)].value;
}

std::string Run::TextOf(const Text& text) const {
  std::string joined;
  for (const Part& part : text) joined += TextOf(part);
  return joined;
}

size_t Run::BytesOf(const Text& text) const {
  size_t bytes = 0;
  for (const Part& part : text) bytes += TextOf(part).size();
  return bytes;
}

size_t Run::RequestBytes(int index) const {
  size_t bytes = states_[index].bytes;
  if (const auto* select = graph_.node(index).As<Select>()) {
    for (const Text& choice : select->choices) bytes += BytesOf(choice);
  }
  return bytes;
}

void Run::AddShow(const Show& show, PromptState& prompt) const {
  const bool is_clip = show.media.kind == Media::Kind::kVideo;
  prompt.Show(show.media, is_clip ? placeholders_.video : placeholders_.image);
}

// No node keeps a copy of its prompt, so a long program takes memory for its text only once.
PromptState Run::PromptBefore(int index) const {
  PromptState prompt;
  for (const int earlier : graph_.PathTo(graph_.links(index).parent)) {
    const Node& node = graph_.node(earlier);
    if (const auto* turn = node.As<Turn>()) prompt.OpenTurn(turn->role);
    if (const auto* show = node.As<Show>()) AddShow(*show, prompt);
    const auto* text = node.As<Text>();
    prompt.Append(text != nullptr ? TextOf(*text) : states_[earlier].value);
  }
  return prompt;
}

PromptState Run::ConstantPrefix() const {
  PromptState prompt;
  for (const int index : graph_.PathTo(graph_.result())) {
    const Node& node = graph_.node(index);
    if (const auto* turn = node.As<Turn>()) {
      prompt.OpenTurn(turn->role);
      continue;
    }
    if (const auto* show = node.As<Show>(); show != nullptr && show->argument.empty()) {
      AddShow(*show, prompt);
      continue;
    }
    const auto* text = node.As<Text>();
    if (text == nullptr) break;
    for (const Part& part : *text) {
      if (part.kind != Part::Kind::kLiteral) return prompt;
      prompt.Append(part.text);
    }
  }
  return prompt;
}

}  // namespace pando::router::program
