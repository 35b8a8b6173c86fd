#ifndef PANDO_ROUTER_PROGRAM_GRAPH_H_
#define PANDO_ROUTER_PROGRAM_GRAPH_H_

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "router/program/program.h"

namespace pando::router::program {

// For a reader, which checks these before it builds a program.
absl::Status CheckVersion(int version);
absl::Status CheckLimit(int64_t count, std::string_view what, int limit);

// Each picture and clip that is shown, once, for its URL to be fetched before Graph::Check. An
// argument gets the kind of its first Show.
std::vector<Media*> MediaOf(Invocation& invocation);

// InvalidArgument that names the node and its line.
absl::Status NodeError(int id, std::string_view source, std::string_view problem);

// An invocation that is known to be sound. Nodes are numbered by their place in the program.
// Immutable.
class Graph {
 public:
  static constexpr int kNoNode = -1;

  struct Links {
    int parent = kNoNode;         // Whose prompt the node takes.
    std::vector<int> inputs;      // The parent and the variables: if one fails, the node does.
    std::vector<int> dependents;  // Once for each time that they wait for the node.
    int waits = 0;                // For its inputs, and for the nodes that it joins.
    bool extended = false;        // Whether a later gen or select goes on from its prompt.
  };

  // InvalidArgument for whatever can be found wrong without running it.
  static absl::StatusOr<Graph> Check(Invocation invocation);

  const Invocation& invocation() const { return invocation_; }
  int size() const { return static_cast<int>(links_.size()); }
  const Node& node(int index) const { return invocation_.program.nodes[index]; }
  const Links& links(int index) const { return links_[index]; }
  int IndexOf(int id) const;  // kNoNode if there is none.
  int result() const { return IndexOf(invocation_.program.result); }

  // From the first node to `last`, which may be kNoNode.
  std::vector<int> PathTo(int last) const;

 private:
  explicit Graph(Invocation invocation) : invocation_(std::move(invocation)) {}

  absl::Status CheckSize() const;
  absl::Status BindArguments();
  absl::Status Link(int index);
  absl::Status BindShow(int index);
  absl::Status LinkText(int index, const Text& text);
  void Wait(int index, int awaited);
  absl::Status CheckOrder();
  absl::Status Error(int index, std::string_view problem) const;

  Invocation invocation_;  // Its arguments include the defaults, and each Show has its source.
  absl::flat_hash_map<int, int> indices_;
  std::vector<Links> links_;
};

}  // namespace pando::router::program

#endif  // PANDO_ROUTER_PROGRAM_GRAPH_H_
