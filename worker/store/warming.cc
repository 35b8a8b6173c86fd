#include "worker/store/warming.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <vector>

#include "base/status_macros.h"

namespace pando {
namespace {

absl::Duration Coldness(const KvPath& path) {
  return path.pin ? -absl::InfiniteDuration() : path.idle;
}

// For each coldness, how many tokens of `paths` are at most that cold.
std::map<absl::Duration, int64_t> TokensByColdness(const std::vector<KvPath>& paths) {
  std::map<absl::Duration, int64_t> totals = {{-absl::InfiniteDuration(), 0}};
  for (const KvPath& path : paths) totals[Coldness(path)] += std::ssize(path.tokens) - path.shared;
  int64_t sum = 0;
  for (auto& [coldness, tokens] : totals) tokens = sum += tokens;
  return totals;
}

}  // namespace

absl::StatusOr<int64_t> WarmFromPeer(const KvPort& port, Peers& peers, const WarmOrder& order) {
  const int64_t room = port.Room();
  int64_t limit = order.handover ? room : room / 2;
  if (order.max_tokens > 0) limit = std::min(limit, order.max_tokens);
  int64_t copied = 0;
  if (limit <= 0) return copied;
  // Before the peer reads its clock, so that a near tie goes to what is here.
  const auto own = TokensByColdness(port.engine().Paths(room));
  const auto take = [&](const std::vector<KvPath>& paths) {
    for (const KvPath& path : paths) {
      const int64_t hotter = std::prev(own.upper_bound(Coldness(path)))->second;
      const PrefixView prefix = {path.cache_namespace, path.tokens};
      const int before = port.Cached(prefix);
      const int64_t allowed = std::max<int64_t>(0, std::min(limit, room - hotter) - copied);
      const PrefixView part = prefix.First(before + allowed).First(port.LongestLike(prefix));
      int cached = before;
      RETURN_IF_ERROR(peers.Pull(order.source, part, order.deadline, cached));
      copied += std::max(0, cached - before);
      if (order.handover && path.pin) port.engine().Pin(path);
    }
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(peers.WithPaths(order.source, limit, order.deadline, take));
  return copied;
}

}  // namespace pando
