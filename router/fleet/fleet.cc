#include "router/fleet/fleet.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/format.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "router/fleet/gathered.h"
#include "router/request/errors.h"

namespace pando::router {
namespace {

absl::Status NoneReady(std::string_view what, std::vector<std::string> problems) {
  constexpr size_t kMaxShown = 3;
  problems.resize(std::min(problems.size(), kMaxShown));
  return absl::UnavailableError(absl::StrCat(what, ": ", absl::StrJoin(problems, "; ")));
}

void Add(const TokenTotals& tokens, TokenTotals& totals) {
  totals.prompt += tokens.prompt;
  totals.cached += tokens.cached;
  totals.predicted_cached += tokens.predicted_cached;
}

}  // namespace

Fleet::Fleet(const BalancerOptions& balancer, const FleetOptions& options)
    : balancer_options_(balancer),
      options_(options),
      lent_threads_(&threads_, [this](FollowerThreads*) { followers_gone_.Notify(); }) {}

Fleet::~Fleet() {
  threads_.reports.Post([this] {
    for (auto& [address, member] : members_) std::exchange(member.follower, nullptr)->Stop();
    for (const std::weak_ptr<Follower>& weak : retired_) {
      if (const auto follower = weak.lock()) follower->Stop();
    }
    lent_threads_.reset();
  });
  followers_gone_.WaitForNotification();
}

void Fleet::SetMembers(std::set<std::string> addresses, std::vector<std::string> problems,
                       ChannelOptions channel) {
  threads_.reports.Post(
      [this, addresses = std::move(addresses), problems = std::move(problems),
       channel = std::move(channel)] { ChangeMembers(addresses, problems, channel); });
}

void Fleet::OnReadiness(std::function<void(bool)> callback) {
  const absl::MutexLock lock(mutex_);
  on_readiness_ = std::move(callback);
  NoteChange();
}

void Fleet::OnRoom(std::function<void()> callback) {
  const absl::MutexLock lock(mutex_);
  on_room_ = std::move(callback);
}

void Fleet::MarkDraining() {
  const absl::MutexLock lock(mutex_);
  draining_ = true;
  NoteChange();
  on_readiness_ = nullptr;
}

absl::StatusOr<std::string> Fleet::ResolveModel(const std::string& name) {
  const absl::MutexLock lock(mutex_);
  if (models_.contains(name)) return name;
  if (served_.empty()) return NoneReady("no group is ready", Problems(""));
  std::string list = absl::StrJoin(served_, ", ");
  if (!name.empty()) {
    const std::string unknown = absl::StrCat("model \"", Excerpt(name), "\" is not served here");
    const auto is_connecting = [](const auto& entry) {
      return entry.second.status.state == GroupState::kConnecting;
    };
    if (std::ranges::any_of(members_, is_connecting)) {
      return absl::UnavailableError(absl::StrCat(
          unknown, ", unless by a group that has yet to answer; retry, or use one of: ", list));
    }
    return absl::NotFoundError(absl::StrCat(unknown, "; use one of: ", list));
  }
  if (served_.size() > 1) return FieldError("model", "is required; use one of: " + list);
  return list;
}

Replicas& Fleet::ReplicasOf(const std::string& model) {
  const absl::MutexLock lock(mutex_);
  return models_.try_emplace(model, balancer_options_, warming_).first->second;
}

absl::StatusOr<std::vector<std::shared_ptr<const ModelText>>> Fleet::ReadyTexts(
    const std::string& model) {
  if (auto texts = ReplicasOf(model).Texts(); !texts.empty()) return texts;
  const absl::MutexLock lock(mutex_);
  return NoneReady("no group is ready for " + model, Problems(model));
}

absl::StatusOr<Sessions> Fleet::ReadySessions(const std::string& model) {
  if (Sessions sessions = ReplicasOf(model).Ready(); !sessions.empty()) return sessions;
  const absl::MutexLock lock(mutex_);
  return NoneReady("no group is ready for " + model, Problems(model));
}

void Fleet::After(absl::Duration delay, std::function<void()> task) {
  threads_.reports.Post(std::move(task), delay);
}

void Fleet::Count(const Session& session, const TokenTotals& tokens) {
  const absl::MutexLock lock(mutex_);
  Add(tokens, totals_);
  if (const auto entry = members_.find(session.address); entry != members_.end()) {
    GroupStatus& status = entry->second.status;
    if (status.description.model == session.identity.description.model) Add(tokens, status.totals);
  }
}

FleetStatus Fleet::Status() {
  FleetStatus fleet{.copies = warming_.totals()};
  std::vector<std::pair<std::string, const Balancer*>> balancers;
  bool draining = false;
  {
    const absl::MutexLock lock(mutex_);
    draining = draining_;
    fleet.totals = totals_;
    fleet.groups.reserve(members_.size());
    for (const auto& [address, member] : members_) {
      fleet.groups.push_back(member.status);
      fleet.ready |= member.status.state == GroupState::kReady;
    }
    fleet.problems = fleet.ready ? membership_problems_ : Problems("");
    for (const auto& [name, replicas] : models_) balancers.emplace_back(name, &replicas.balancer());
  }
  for (const auto& [name, balancer] : balancers) {
    ModelStatus& model =
        fleet.models.emplace_back(ModelStatus{.name = name,
                                              .indexed_blocks = balancer->indexed_blocks(),
                                              .index_bytes = balancer->index_bytes()});
    for (const GroupStatus& group : fleet.groups) {
      if (group.description.model != name) continue;
      const int context = group.description.limits.context_tokens;
      if (model.context_tokens == 0 || context < model.context_tokens) {
        model.context_tokens = context;
      }
      if (group.state == GroupState::kReady) ++model.ready_groups;
    }
  }
  if (draining) {
    fleet.ready = false;
    fleet.problems = {"the router is shutting down"};
  }
  return fleet;
}

void Fleet::StatusWithTrees(std::function<void(FleetStatus)> done) {
  const auto gathered = std::make_shared<Gathered<FleetStatus>>(Status(), std::move(done));
  std::vector<GroupStatus>& groups = gathered->value.groups;
  for (const std::shared_ptr<const Session>& session : ConnectedSessions()) {
    const auto group =
        std::ranges::lower_bound(groups, session->address, {}, &GroupStatus::address);
    if (group == groups.end() || group->address != session->address) continue;
    session->client->OutlineTree(
        [gathered, group](std::vector<TreeNode> tree) { group->tree = std::move(tree); });
  }
}

void Fleet::FlushCaches(std::function<void(absl::StatusOr<int64_t>)> done) {
  const auto gathered = std::make_shared<Gathered<absl::StatusOr<int64_t>>>(0, std::move(done));
  const Sessions sessions = ConnectedSessions();
  {
    const absl::MutexLock lock(mutex_);
    if (sessions.empty()) gathered->value = NoneReady("no group is ready", Problems(""));
    for (auto& [name, replicas] : models_) replicas.NoteFlush();
  }
  for (const std::shared_ptr<const Session>& session : sessions) {
    session->client->FlushCache(
        [gathered, address = session->address](const absl::StatusOr<int64_t>& dropped) {
          const absl::MutexLock lock(gathered->mutex);
          if (!dropped.ok()) {
            gathered->value = WithContext(dropped.status(), "could not flush group " + address);
          } else if (gathered->value.ok()) {
            *gathered->value += *dropped;
          }
        });
  }
}

void Fleet::ChangeMembers(const std::set<std::string>& addresses, std::vector<std::string> problems,
                          const ChannelOptions& channel) {
  std::erase_if(retired_, [](const auto& follower) { return follower.expired(); });
  for (auto& [address, member] : members_) {
    if (addresses.contains(address)) continue;
    Log(Severity::kInfo, "group left", {{"worker", address}});
    member.follower->Retire();
    retired_.push_back(member.follower);
    EndSession(member);
  }
  std::vector<std::shared_ptr<Follower>> joined;
  {
    const absl::MutexLock lock(mutex_);
    membership_problems_ = std::move(problems);
    std::erase_if(members_, [&](const auto& entry) { return !addresses.contains(entry.first); });
    for (const std::string& address : addresses) {
      Member& member = members_[address];
      if (member.follower != nullptr) continue;
      member.status.address = address;
      member.follower = joined.emplace_back(std::make_shared<Follower>(
          address, channel, options_.silence, lent_threads_,
          Follower::Listener{std::bind_front(&Fleet::Receive, this, std::ref(member)),
                             std::bind_front(&Fleet::Lose, this, std::ref(member))}));
    }
    NoteChange();
  }
  for (const std::shared_ptr<Follower>& follower : joined) follower->Start();
}

absl::Status Fleet::Receive(Member& member, const std::shared_ptr<const Session>& session,
                            const Report& report) {
  const Description& description = session->identity.description;
  if (member.session == nullptr) {
    const absl::MutexLock lock(mutex_);
    member.session = session;
    if (member.status.description.model != description.model) member.status.totals = {};
    member.status.description = description;
  }
  RETURN_IF_ERROR(ReplicasOf(description.model).Apply(session, report));

  const absl::MutexLock lock(mutex_);
  member.status.load = report.load;
  if (report.draining) {
    SetState(member, GroupState::kDraining, "it takes no requests: it is stopping, or has stalled");
  } else {
    SetState(member, GroupState::kReady, "");
  }
  if (on_room_) on_room_();
  return absl::OkStatus();
}

void Fleet::Lose(Member& member, const absl::Status& reason) {
  EndSession(member);
  const absl::MutexLock lock(mutex_);
  const bool never_seen =
      member.status.description.model.empty() && !absl::IsFailedPrecondition(reason);
  member.status.load = {};
  SetState(member, never_seen ? GroupState::kConnecting : GroupState::kDown, reason.message());
}

void Fleet::EndSession(Member& member) {
  std::shared_ptr<const Session> session;
  {
    const absl::MutexLock lock(mutex_);
    session.swap(member.session);
  }
  if (session != nullptr) ReplicasOf(session->identity.description.model).Remove(*session);
}

Sessions Fleet::ConnectedSessions() {
  const absl::MutexLock lock(mutex_);
  Sessions sessions;
  for (const auto& [address, member] : members_) {
    if (member.session != nullptr) sessions.push_back(member.session);
  }
  return sessions;
}

void Fleet::SetState(Member& member, GroupState state, std::string_view reason) {
  GroupStatus& status = member.status;
  status.reason = reason;
  if (std::exchange(status.state, state) == state) return;
  NoteChange();
  Log(state == GroupState::kDown ? Severity::kWarning : Severity::kInfo, "group changed state",
      {{"worker", status.address},
       {"model", status.description.model},
       {"state", status.state_name()},
       {"reason", reason}});
}

void Fleet::NoteChange() {
  bool ready = false;
  served_.clear();
  for (const auto& [address, member] : members_) {
    ready |= member.status.state == GroupState::kReady;
    served_.insert(member.status.description.model);
  }
  served_.erase("");
  if (on_readiness_) on_readiness_(ready && !draining_);
}

// What keeps groups from serving `model`, or any model if it is empty.
std::vector<std::string> Fleet::Problems(const std::string& model) {
  std::vector<std::string> problems = membership_problems_;
  for (const auto& [address, member] : members_) {
    const GroupStatus& status = member.status;
    const std::string& served = status.description.model;
    if (status.state != GroupState::kReady &&
        (model.empty() || served.empty() || served == model)) {
      problems.push_back(absl::StrCat(address, " is ", status.state_name(), ": ", status.reason));
    }
  }
  if (problems.empty()) problems.emplace_back("no group is known");
  return problems;
}

}  // namespace pando::router
