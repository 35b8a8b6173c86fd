#include "router/fleet/replicas.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "base/prefix_hash.h"
#include "base/status_macros.h"

namespace pando::router {
namespace {

// A second group must compute a layout's modules again, so a short queue is no reason to leave.
constexpr int kOverloadedAtWaiting = 8;

LastHolders::Run RunOf(const Session& session) {
  return static_cast<LastHolders::Run>(
             StableHash(session.address, session.identity.description.epoch)) |
         1;
}

// For rendezvous hashing: of a set of groups, a key belongs to the one that this ranks highest.
uint64_t Rank(uint64_t key, uint64_t address_hash) {
  return StableHash({reinterpret_cast<const char*>(&address_hash), sizeof address_hash}, key);
}

uint64_t FingerprintOf(const Session& session) {
  return session.identity.description.limits.fingerprint;
}

bool HoldsAnything(const GroupLoad& load) {
  return load.evictable_kv_tokens + load.locked_kv_tokens + load.host_kv_tokens +
             load.disk_kv_tokens >
         0;
}

bool IsOverloaded(const GroupLoad& load) {
  return load.queued_requests() >= kOverloadedAtWaiting || load.queue_room == 0;
}

}  // namespace

Replicas::Replicas(const BalancerOptions& options, Warming& warming)
    : balancer_(options),
      transfers_(options.transfers && options.policy == Policy::kCacheAware),
      warming_(warming) {}

absl::Status Replicas::Apply(const std::shared_ptr<const Session>& session, const Report& report) {
  bool is_new = false;
  {
    const absl::MutexLock lock(mutex_);
    is_new = !replicas_.contains(session->id);
    if (is_new) {
      replicas_[session->id] = {session, StableHash(session->address), SteadyNow()};
      runs_[RunOf(*session)] = session->id;
    }
  }
  const Description& description = session->identity.description;
  if (is_new) {
    balancer_.Join(session->id, {description.limits.fingerprint, description.arithmetic,
                                 description.kv_bytes_per_token});
  }
  RETURN_IF_ERROR(
      balancer_.Report(session->id, report.cache, report.load, report.draining, SteadyNow()));
  bool was_ready = false;
  {
    const absl::MutexLock lock(mutex_);
    Replica& replica = replicas_.at(session->id);
    replica.load = report.load;
    was_ready = std::exchange(replica.ready, !report.draining);
    if (was_ready != replica.ready) ListTexts();
  }

  if (was_ready && report.draining) {
    const bool hands_over = transfers_ && HoldsAnything(report.load);
    const auto heir = hands_over ? PeerOf(*session, [](const Replica&) { return true; }) : nullptr;
    if (heir != nullptr) {
      warming_.Copy(Warming::Kind::kHandover, *session, *heir);
    } else {
      session->client->DeclineHandover();
    }
  }
  if (!transfers_) return absl::OkStatus();
  if (is_new && !report.draining && report.load.prompt_tokens == 0 && !HoldsAnything(report.load)) {
    // No peer joins before the first sessions open, so a router's own start warms nothing.
    const auto source = PeerOf(*session, [&](const Replica& peer) {
      return peer.joined < session->opened && HoldsAnything(peer.load);
    });
    if (source != nullptr) warming_.Copy(Warming::Kind::kWarmUp, *source, *session);
  }
  return absl::OkStatus();
}

void Replicas::Remove(const Session& session) {
  balancer_.Leave(session.id);
  const absl::MutexLock lock(mutex_);
  if (const auto removed = replicas_.extract(session.id); removed && removed.mapped().ready) {
    last_loss_ = SteadyNow();
  }
  absl::erase_if(runs_, [&](const auto& entry) { return entry.second == session.id; });
  ListTexts();
}

std::vector<std::shared_ptr<const ModelText>> Replicas::Texts() {
  const absl::MutexLock lock(mutex_);
  return texts_;
}

Sessions Replicas::Ready() {
  Sessions sessions;
  {
    const absl::MutexLock lock(mutex_);
    for (const auto& [id, replica] : replicas_) {
      if (replica.ready) sessions.push_back(replica.session);
    }
  }
  std::ranges::sort(sessions, {}, &Session::address);
  return sessions;
}

absl::Time Replicas::last_loss() {
  const absl::MutexLock lock(mutex_);
  return last_loss_;
}

absl::StatusOr<Assignment> Replicas::Assign(const RouteRequest& request) {
  while (true) {
    ASSIGN_OR_RETURN(Route route, balancer_.Place(request, SteadyNow()));
    if (auto session = Find(route.group)) return Assignment{std::move(session), std::move(route)};
    balancer_.Close(route);  // The group has just left.
  }
}

void Replicas::MarkComputed(const Assignment& assignment) {
  balancer_.MarkComputed(assignment.route, SteadyNow());
}

void Replicas::Close(const Assignment& assignment) { balancer_.Close(assignment.route); }

std::shared_ptr<const Session> Replicas::Find(GroupId group) {
  const absl::MutexLock lock(mutex_);
  const auto found = replicas_.find(group);
  return found == replicas_.end() ? nullptr : found->second.session;
}

std::optional<GroupId> Replicas::HomeOf(std::string_view key, const RouteRequest& request) {
  const uint64_t key_hash = StableHash(key);
  std::optional<GroupId> home;
  uint64_t highest = 0;
  const absl::MutexLock lock(mutex_);
  for (const auto& [id, replica] : replicas_) {
    const uint64_t rank = Rank(key_hash, replica.address_hash);
    if (rank < highest || !replica.ready || IsOverloaded(replica.load) ||
        std::ranges::count(request.excluded, id) > 0 ||
        std::ranges::count(request.prompts, FingerprintOf(*replica.session),
                           &HashedPrompt::fingerprint) == 0) {
      continue;
    }
    highest = rank;
    home = id;
  }
  return home;
}

Sessions Replicas::LikelyHolders(const HashedPrompt& prompt, size_t count) {
  const std::vector<GroupMatch> matches = balancer_.Matches(prompt);
  Sessions sessions;
  const absl::MutexLock lock(mutex_);
  const auto add = [&](GroupId id) {
    const auto found = replicas_.find(id);
    if (sessions.size() == count || found == replicas_.end()) return;
    const Replica& replica = found->second;
    if (replica.ready && FingerprintOf(*replica.session) == prompt.fingerprint &&
        std::ranges::count(sessions, replica.session) == 0) {
      sessions.push_back(replica.session);
    }
  };
  if (!matches.empty()) add(matches[0].group);
  for (auto block = prompt.blocks.rbegin(); block != prompt.blocks.rend(); ++block) {
    const auto run = runs_.find(last_holders_.Find(*block).value_or(LastHolders::kFlushed));
    if (run == runs_.end()) continue;
    add(run->second);
    break;
  }
  for (const GroupMatch& match : matches) add(match.group);
  for (const auto& [id, replica] : replicas_) add(id);  // The index sees nothing under a block.
  return sessions;
}

Miss Replicas::Reconsider(const HashedPrompt& prompt, int cached_tokens, const Session& group,
                          Miss miss) {
  if (cached_tokens >= prompt.reusable_tokens) return Miss::kNone;
  if (miss == Miss::kNone) miss = Miss::kNew;
  const size_t next = std::max(cached_tokens, 0) / kHashBlockTokens;
  if ((miss != Miss::kNew && miss != Miss::kDiverged) || next >= prompt.blocks.size()) return miss;
  const absl::MutexLock lock(mutex_);
  const std::optional<LastHolders::Run> run = last_holders_.Find(prompt.blocks[next]);
  if (!run || *run == RunOf(group)) return miss;
  if (*run == LastHolders::kFlushed) return Miss::kFlushed;
  const auto holder = runs_.find(*run);
  return holder != runs_.end() && replicas_.at(holder->second).ready ? Miss::kEvicted
                                                                     : Miss::kRestarted;
}

void Replicas::RecordHolder(const HashedPrompt& prompt, const Session& group) {
  const absl::MutexLock lock(mutex_);
  last_holders_.Record(prompt.blocks, RunOf(group));
}

void Replicas::NoteFlush() {
  balancer_.ForgetPrompts();
  const absl::MutexLock lock(mutex_);
  last_holders_.MarkAllFlushed();
}

std::shared_ptr<const Session> Replicas::PeerOf(
    const Session& session, const std::function<bool(const Replica&)>& suitable) {
  const std::vector<GroupId> peers = balancer_.Peers(session.id);
  const uint64_t key = StableHash(session.address);
  const Replica* best = nullptr;
  const absl::MutexLock lock(mutex_);
  for (const GroupId id : peers) {
    const Replica& peer = replicas_.at(id);
    if (!suitable(peer)) continue;
    if (best == nullptr || Rank(key, peer.address_hash) > Rank(key, best->address_hash))
      best = &peer;
  }
  return best == nullptr ? nullptr : best->session;
}

void Replicas::ListTexts() {
  texts_.clear();
  for (const auto& [id, replica] : replicas_) {
    const std::shared_ptr<const ModelText>& text = replica.session->identity.text;
    if (replica.ready && std::ranges::count(texts_, text) == 0) texts_.push_back(text);
  }
  std::ranges::sort(texts_, {}, [](const auto& text) { return text->limits().fingerprint; });
}

}  // namespace pando::router
