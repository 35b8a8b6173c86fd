#ifndef PANDO_ROUTER_PROGRAM_RUN_H_
#define PANDO_ROUTER_PROGRAM_RUN_H_

#include <cstddef>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "router/program/graph.h"
#include "router/program/program.h"
#include "router/program/prompt_state.h"

namespace pando::router::program {

// Says which calls a program makes, and when. It has no threads, clock or I/O, and is not
// thread-safe but for RequestOf.
class Run {
 public:
  // Counting those whose variable has not been taken, so a slow reader holds its program back.
  static constexpr int kMaxOpenCalls = 32;
  // How long a prompt that a later call goes on from is pinned.
  static constexpr int kHoldSeconds = 5;

  struct Due {
    int call = 0;
    size_t bytes = 0;  // Of its text and its media.
  };

  // The model's, for a raw prompt.
  struct Placeholders {
    std::string image;
    std::string video;
  };

  explicit Run(Graph graph, Placeholders placeholders = {});

  // A call that can start now. End each once.
  std::optional<Due> NextCall();
  // Of a call that has started and not ended. Safe beside any other method.
  Request RequestOf(int call) const;
  void End(int call, const Usage& usage, const absl::StatusOr<std::vector<Output>>& outputs);

  // One for each gen and select, in the order in which they ended. Its node lives as long as this.
  std::optional<Variable> NextVariable();

  // Whether every node has ended, and every variable has been taken.
  bool done() const { return unended_ == 0 && open_calls_ == 0 && variables_.empty(); }
  absl::Status status() const;  // Of the result, once done.
  const Usage& usage() const { return usage_; }

 private:
  static constexpr int kPinCall = -1;  // Any other call is the index of its node.

  // Fixed once the node has ended.
  struct State {
    int waits = 0;
    size_t bytes = 0;  // Of the text of the prompt that it hands on.
    size_t media_bytes = 0;
    bool has_turn = false;
    Failure failure;
    std::string value;
  };

  void Advance();
  void Begin(int index);
  void Release(int index);
  void Fail(int index, Failure failure);
  Variable Choose(int index, const std::vector<Output>& scored) const;

  std::string_view TextOf(const Part& part) const;
  std::string TextOf(const Text& text) const;
  size_t BytesOf(const Text& text) const;
  size_t RequestBytes(int index) const;
  void AddShow(const Show& show, PromptState& prompt) const;
  PromptState PromptBefore(int index) const;
  PromptState ConstantPrefix() const;

  const Graph graph_;
  const Placeholders placeholders_;
  std::vector<State> states_;
  std::deque<int> ready_;  // Nodes that wait for no other.
  std::deque<int> calls_;  // Not started.
  std::deque<Variable> variables_;
  int open_calls_ = 0;
  int unended_;
  Usage usage_;
};

}  // namespace pando::router::program

#endif  // PANDO_ROUTER_PROGRAM_RUN_H_
