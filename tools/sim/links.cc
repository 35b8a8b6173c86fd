#include "tools/sim/links.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_cat.h"

namespace pando::sim {
namespace {

// As in the router.
constexpr double kSilenceSeconds = 5;
constexpr double kShortestReconnectSeconds = 0.025;
constexpr double kLongestReconnectSeconds = 0.5;

constexpr double kLongestDelaySeconds = 0.5;
constexpr double kLossOfALossyLink = 0.2;

}  // namespace

Links::Links(World& world, Process& router, Listener listener)
    : world_(world),
      router_(router),
      listener_(std::move(listener)),
      links_(world.setup.groups),
      groups_by_session_(1) {}

void Links::Reset() {
  balancer_.emplace(router::BalancerOptions{.policy = world_.setup.policy,
                                            .transfers = world_.setup.pull_bytes_per_second > 0,
                                            .seed = world_.random.Bits() >> 1});
  last_loss_ = absl::InfinitePast();
  for (int group = 0; group < std::ssize(world_.groups); ++group) {
    links_[group].session = 0;
    Watch(group);
  }
}

void Links::Watch(int group) {
  if (links_[group].session != 0) return;
  if (!Reaches(group)) return router_.After(kLongestReconnectSeconds, [=, this] { Watch(group); });
  const std::shared_ptr<const GroupReport> snapshot = world_.groups[group].Snapshot();
  const router::GroupId session = links_[group].session = groups_by_session_.size();
  groups_by_session_.push_back(group);
  balancer_->Join(session, {kFingerprint, "simulated", world_.setup.device.kv_bytes_per_token});
  Carry(group, snapshot);
}

void Links::Carry(int group, const std::shared_ptr<const GroupReport>& report) {
  // A broken connection is noticed at once, however late its reports run.
  if (report == nullptr) return ToRouter(group, [=, this] { Break(group); });
  const Link& link = links_[group];
  if (link.session == 0) return;
  const bool lossy = world_.timeline.seconds() < link.lossy_until;
  const double loss = lossy ? kLossOfALossyLink : world_.setup.event_loss;
  if (loss > 0 && !world_.settling && !report->cache.snapshot && world_.random.Uniform() < loss) {
    return;
  }
  router_.At(Arrival(group) + world_.setup.event_delay_seconds,
             [this, session = link.session, report] { Receive(session, *report); });
}

void Links::Receive(router::GroupId session, const GroupReport& report) {
  const int group = GroupOf(session);
  Link& link = links_[group];
  if (link.session != session) return;
  const bool same = std::exchange(link.epoch, report.cache.epoch) == report.cache.epoch;
  if (const auto fate = std::exchange(link.fate, nullptr)) {
    *fate = same ? router::Fate::kSurvived : router::Fate::kDied;
  }
  if (balancer_->Report(session, report.cache, report.load, false, world_.timeline.now()).ok()) {
    return listener_.on_report();
  }
  ++world_.outcome.counts.resyncs;
  Reconnect(group);
}

void Links::Reconnect(int group) {
  if (links_[group].session == 0) return;
  balancer_->Leave(std::exchange(links_[group].session, 0));
  last_loss_ = world_.timeline.now();
  router_.After(kShortestReconnectSeconds, [=, this] { Watch(group); });
}

void Links::Break(int group) {
  Link& link = links_[group];
  Reconnect(group);
  if (link.fate == nullptr) link.fate = std::make_shared<router::Fate>(router::Fate::kUnknown);
  listener_.on_break(group,
                     {absl::StrCat(group), link.epoch, [fate = link.fate] { return *fate; }});
}

void Links::Cut(int group, double seconds) {
  double& until = links_[group].cut_until;
  until = std::max(until, world_.timeline.seconds() + seconds);
  ExpectSilence(group, seconds);
}

void Links::Delay(int group, double seconds) {
  links_[group].delay = kLongestDelaySeconds * world_.random.Uniform();
  links_[group].delayed_until = world_.timeline.seconds() + seconds;
}

void Links::LoseReports(int group, double seconds) {
  links_[group].lossy_until = world_.timeline.seconds() + seconds;
}

void Links::ExpectSilence(int group, double seconds) {
  if (seconds < kSilenceSeconds) return;
  router_.After(kSilenceSeconds, [=, this] {
    if (!Reaches(group)) Break(group);
  });
}

double Links::Arrival(int group) {
  Link& link = links_[group];
  const double now = world_.timeline.seconds();
  const double latency = kLatencySeconds + (now < link.delayed_until ? link.delay : 0);
  return link.last_arrival = std::max(link.last_arrival, std::max(now, link.cut_until) + latency);
}

bool Links::Reaches(int group) const {
  return world_.groups[group].process().runs() &&
         links_[group].cut_until <= world_.timeline.seconds();
}

double Links::ReachableFrom(int group) const {
  // It may have to hear of a break, try again, and wait for the snapshot.
  const double reconnecting = kShortestReconnectSeconds + kLongestReconnectSeconds +
                              2 * (kLatencySeconds + kLongestDelaySeconds) +
                              world_.setup.event_delay_seconds;
  return reconnecting + std::max({router_.runs_from(), world_.groups[group].process().runs_from(),
                                  links_[group].cut_until});
}

int64_t Links::CountMisindexed() const {
  int64_t found = 0;
  int64_t missing = 0;
  router::HashedPrompt block(kFingerprint, "", {});
  for (int group = 0; group < std::ssize(links_); ++group) {
    if (!world_.groups[group].process().alive()) continue;
    for (const BlockEvent& held : world_.groups[group].scheduler().Snapshot()) {
      block.blocks = {held.hash};
      const bool indexed =
          std::ranges::any_of(balancer_->Matches(block), [&](const router::GroupMatch& match) {
            return match.group == links_[group].session &&
                   (held.tier == CacheTier::kHost ? match.host_tokens : match.device_tokens) > 0;
          });
      ++(indexed ? found : missing);
    }
  }
  return missing + std::abs(balancer_->indexed_blocks() - found);
}

}  // namespace pando::sim
