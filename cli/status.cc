#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/format.h"
#include "base/status_macros.h"
#include "cli/client.h"
#include "cli/command.h"
#include "cli/generation.h"
#include "cli/terminal.h"
#include "pando/v1/admin.pb.h"

namespace pando {
namespace {

constexpr int kBarWidth = 20;

std::string Count(int64_t number, const std::string& noun) {
  return WithCommas(number) + " " + noun + (number == 1 ? "" : "s");
}

std::string HitRate(int64_t cached, int64_t prompt) {
  if (prompt == 0) return "no prompts yet";
  return absl::StrFormat("%.1f%% (%s of %s prompt tokens)",
                         100 * static_cast<double>(cached) / static_cast<double>(prompt),
                         WithCommas(cached), WithCommas(prompt));
}

// A line for each edge, with a bar as long as its share of the longest.
class TreePicture {
 public:
  explicit TreePicture(const v1::GroupStatus& group)
      : group_(group), children_(group.tree_size() + 1) {
    for (int i = 0; i < group.tree_size(); ++i) {
      const v1::TreeNode& node = group.tree(i);
      children_[std::clamp(node.parent() + 1, 0, i)].push_back(i);
      longest_ = std::max<int64_t>(longest_, node.tokens());
    }
  }

  std::string Draw() const {
    const std::string lines = Below(-1, "    ");
    return lines.empty() ? "  Tree      empty\n" : "  Tree\n" + lines;
  }

 private:
  std::string Below(int parent, const std::string& indent) const {
    const std::vector<int>& children = children_[parent + 1];
    const int64_t omitted = parent < 0 ? 0 : group_.tree(parent).omitted_tokens();
    std::string lines;
    for (const int child : children) {
      const v1::TreeNode& node = group_.tree(child);
      if (node.tokens() <= 0) {  // A root has no edge to draw.
        lines += Below(child, indent);
        continue;
      }
      const bool last = child == children.back() && omitted == 0;
      lines += indent + (last ? "└─ " : "├─ ");
      for (int64_t i = 0; i * longest_ < int64_t{node.tokens()} * kBarWidth; ++i) lines += "▇";
      absl::StrAppendFormat(
          &lines, " %s, %s, %s\n", Count(node.tokens(), "token"), Count(node.hits(), "hit"),
          node.locked() ? "in use" : absl::StrFormat("idle %.0f s", node.idle_seconds()));
      lines += Below(child, indent + (last ? "   " : "│  "));
    }
    if (omitted > 0) lines += indent + "└─ … " + Count(omitted, "more token") + "\n";
    return lines;
  }

  const v1::GroupStatus& group_;
  std::vector<std::vector<int>> children_;  // By the parent's index plus one.
  int64_t longest_ = 1;
};

std::string Describe(const v1::GroupStatus& group) {
  std::string text = absl::StrFormat("\nGroup %s: %s%s%s\n", group.address(), group.state(),
                                     group.reason().empty() ? "" : ": ", group.reason());
  if (group.state() != "ready" && group.state() != "draining") return text;
  const v1::Load& load = group.load();
  absl::StrAppendFormat(&text,
                        "  Model     %s on %s, tp %d\n"
                        "  Requests  %d running, %d waiting\n"
                        "  KV slots  %s in use, %s cached, %s free\n"
                        "  Hit rate  %s\n",
                        group.model(), group.device(), group.tp(), load.running_requests(),
                        load.waiting_requests(), WithCommas(load.locked_kv_tokens()),
                        WithCommas(load.evictable_kv_tokens()), WithCommas(load.free_kv_tokens()),
                        HitRate(load.cached_prompt_tokens(), load.prompt_tokens()));
  return text + TreePicture(group).Draw();
}

class Status final : public Command {
 public:
  std::string Summary() const override { return "Show a router's groups, their load and caches"; }

  std::vector<Flag> Flags() override {
    return client_.Before({{"--json", &json_, "Print one JSON object"}});
  }

  absl::Status Run() override {
    ASSIGN_OR_RETURN(const Client client, client_.Connect());
    v1::GetStatusResponse status;
    RETURN_IF_ERROR(client.GetStatus(/*include_trees=*/true, status));
    if (json_) {
      Print(ToJsonText(status) + "\n");
      return absl::OkStatus();
    }
    Print(absl::StrFormat("Router %s: %s\n  Version   %s\n  Hit rate  %s\n", client_.server(),
                          status.ready() ? "ready" : "not ready", status.version(),
                          HitRate(status.cached_prompt_tokens(), status.prompt_tokens())));
    for (const std::string& problem : status.problems()) Print("  Problem   " + problem + "\n");
    for (const v1::GroupStatus& group : status.groups()) Print(Describe(group));
    return absl::OkStatus();
  }

 private:
  ClientFlags client_;
  bool json_ = false;
};

const bool kStatusRegistered = RegisterCommand<Status>("status");

}  // namespace
}  // namespace pando
