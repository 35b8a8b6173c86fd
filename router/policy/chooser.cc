#include "router/policy/chooser.h"

#include <algorithm>
#include <optional>

namespace pando::router {
namespace {

// In a larger fleet, prompts in flight are matched only as far as their last landmark.
constexpr int kMostGroupsAskedInTurn = 32;

bool IsExcluded(const RouteRequest& request, GroupId group) {
  return !request.excluded.empty() &&
         std::ranges::find(request.excluded, group) != request.excluded.end();
}

int Reusable(const RouteRequest& request, const HashedPrompt& prompt) {
  return request.cacheable ? std::max(0, prompt.reusable_tokens) : 0;
}

// In [0, 1).
float Draw(uint64_t key, uint64_t epoch) {
  uint64_t mixed = (key ^ epoch) * 0x9e3779b97f4a7c15;
  mixed = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93;
  return static_cast<float>(static_cast<int>(mixed >> 40)) * 0x1p-24F;
}

}  // namespace

absl::StatusOr<Route> Chooser::Choose(const RouteRequest& request) {
  if (absl::Status room = CheckForRoom(request); !room.ok()) return room;
  candidates_.clear();
  origins_.clear();
  sources_.assign(roster_.kins(), {});
  best_ = {};
  const int kin = AvailableKin(request);
  for (const Prompt& prompt : request.prompts) AddCandidates(request, prompt, kin);
  if (options_.transfers && request.may_pull && options_.policy == Policy::kCacheAware) {
    sources_[0] = {};
    for (size_t i = 0; i < candidates_.size(); ++i) {
      candidates_[i].pullable_tokens = sources_[origins_[i].entry->kin].tokens;
    }
  }

  const Decision decision = Decide(request);
  ++turn_;
  const auto [entry, prompt] = origins_[decision.candidate];
  const int claimed = std::min(roster_.ClaimedBlocks(entry->id, **prompt) * kHashBlockTokens,
                               Reusable(request, **prompt));
  const int held = std::max(claimed, candidates_[decision.candidate].disk_tokens);
  Route route{.group = entry->id,
              .prompt = *prompt,
              .reason = decision.reason,
              .predicted_cached_tokens = held,
              .best = held >= best_.tokens ? Holding{entry->id, held} : best_,
              .kin = entry->kin};
  if (decision.pull) {
    route.pull = sources_[entry->kin];
    route.predicted_cached_tokens = route.pull->tokens;
  }
  if (request.cacheable) recent_.Record(*route.prompt, route.group);
  return route;
}

absl::Status Chooser::CheckForRoom(const RouteRequest& request) const {
  bool any = false;
  bool has_queue = false;
  bool room_elsewhere = false;
  for (const Roster::Entry& entry : roster_.entries()) {
    const auto fits = [&](const Prompt& prompt) {
      return prompt->fingerprint == entry.fingerprint;
    };
    if (!entry.takes_prompts) continue;
    const bool full =
        entry.pressure.refuses || entry.pressure.waiting_requests >= options_.full_at_waiting;
    if (IsExcluded(request, entry.id) || std::ranges::none_of(request.prompts, fits)) {
      room_elsewhere |= !full;
      continue;
    }
    if (!full || !request.may_wait) return absl::OkStatus();
    any = true;
    has_queue |= !entry.pressure.refuses;
  }
  // At the router it would hold up the prompts that can use that room.
  if (room_elsewhere && has_queue) return absl::OkStatus();
  return any ? absl::ResourceExhaustedError("every group is full")
             : absl::UnavailableError("no group can take the prompt");
}

int Chooser::AvailableKin(const RouteRequest& request) const {
  const auto is_available = [&](const Roster::Entry& entry) {
    return entry.kin == request.kin && entry.takes_prompts && !IsExcluded(request, entry.id);
  };
  return request.kin != 0 && std::ranges::any_of(roster_.entries(), is_available) ? request.kin : 0;
}

void Chooser::AddCandidates(const RouteRequest& request, const Prompt& prompt, int kin) {
  reported_.Match(prompt->blocks, held_);
  roster_.landmarks().Match(Claims::Landmarks(*prompt), claimed_);
  const int reusable = Reusable(request, *prompt);
  const auto tokens = [&](int blocks) { return std::min(blocks * kHashBlockTokens, reusable); };
  const std::optional<RecentPrompts::Turn> previous = recent_.PreviousTurn(*prompt);
  // A shared prefix is there to spread new conversations, not to move old ones.
  const int groups = static_cast<int>(roster_.entries().size());
  const int shared = previous ? 0 : std::min(recent_.SharedTokens(*prompt, groups), reusable);
  const uint64_t scatter_key = ScatterKey(*prompt, shared);
  const auto scatter = static_cast<float>(roster_.others_share());

  for (const Roster::Entry& entry : roster_.entries()) {
    if (entry.fingerprint != prompt->fingerprint || IsExcluded(request, entry.id)) continue;
    const auto [device, host, disk] = held_.Of(entry.reported_seat);
    if (tokens(host) > sources_[entry.kin].tokens) sources_[entry.kin] = {entry.id, tokens(host)};
    if (!entry.takes_prompts || (kin != 0 && entry.kin != kin)) continue;

    int near =
        tokens(std::max(device, claimed_.Of(entry.claimed_seat)[0] * Claims::kLandmarkBlocks));
    const bool is_home = previous && previous->group == entry.id;
    if (is_home || groups <= kMostGroupsAskedInTurn) {
      near = std::max(near, tokens(roster_.ClaimedBlocks(entry.id, *prompt)));
    }
    // Short turns can differ in nothing but the tokens after the last whole block.
    if (is_home && near > previous->tokens - kHashBlockTokens) {
      near = std::max(near, std::min(previous->tokens, reusable));
    }
    const int held = std::max(near, tokens(disk));
    if (held > best_.tokens) best_ = {entry.id, held};
    origins_.emplace_back() = {&entry, &prompt};
    candidates_.emplace_back() = {.group = &entry.pressure,
                                  .prompt_tokens = prompt->size(),
                                  .output_tokens = prompt->output_tokens,
                                  .device_tokens = near,
                                  .host_tokens = std::max(near, tokens(host)),
                                  .disk_tokens = held,
                                  .shared_tokens = shared,
                                  .scatter = scatter * Draw(scatter_key, entry.epoch)};
  }
}

// By the first block that is the prompt's own, so that all routers lean to one group for a new
// prefix, and to different groups for different ones.
uint64_t Chooser::ScatterKey(const HashedPrompt& prompt, int shared_tokens) const {
  const size_t own = shared_tokens / kHashBlockTokens;
  return own < prompt.blocks.size() ? prompt.blocks[own] : options_.seed + turn_;
}

Decision Chooser::Decide(const RouteRequest& request) {
  for (int i = 0; request.preferred && i < std::ssize(origins_); ++i) {
    if (origins_[i].entry->id != *request.preferred) continue;
    return {i, options_.policy == Policy::kRoundRobin ? Reason::kRoundRobin : Reason::kPrefix};
  }
  if (options_.policy == Policy::kCacheAware) return ChooseCheapest(candidates_);
  return {static_cast<int>((options_.seed + turn_) % candidates_.size()), Reason::kRoundRobin};
}

}  // namespace pando::router
