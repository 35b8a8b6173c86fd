// The methods of Scheduler that concern hits, pins and what the cache holds.

#include <algorithm>
#include <limits>

#include "absl/strings/str_cat.h"
#include "base/format.h"
#include "worker/scheduler/scheduler.h"

namespace pando {
namespace {

absl::Status NoRoomBesidePins(int tokens, int pinned, int pool) {
  return absl::ResourceExhaustedError(absl::StrCat(
      "request needs ", WithCommas(tokens), " tokens of KV but ", WithCommas(pinned),
      " of the pool's ", WithCommas(pool), " are pinned; shorten it, or retry when pins expire"));
}

// The tokens among the prompt's keys from `begin` to `end`.
int TokensBetween(const RequestSpec& spec, int begin, int end) {
  return std::max(0, TokensOfKeys(end, spec.media) - TokensOfKeys(begin, spec.media));
}

}  // namespace

FoundPrefix Scheduler::Find(std::string_view cache_namespace, TokenSpan tokens) const {
  const CachedPrefix cached = memory_.Peek(cache_namespace, tokens);
  return {.device = cached.device.tokens,
          .host = cached.host.tokens,
          .pinned = std::min(cached.tokens(), pins_.Covered(cache_namespace, tokens)),
          .miss = memory_.WhyNoMore(cache_namespace, tokens, cached)};
}

std::vector<KvPath> Scheduler::Paths(int64_t max_tokens) {
  std::vector<KvPath> paths;
  if (!options_.prefix_cache) return paths;
  SlotPool counter(std::numeric_limits<int32_t>::max());
  RadixTree listed(counter, 0);
  const auto add = [&](KvPath path) {
    if (path.cache_namespace.starts_with(kPrivateNamespace)) return;
    RadixTree::Lease known = listed.Hold(path.cache_namespace, path.tokens);
    path.shared = known.size();
    const auto added = std::min(std::ssize(path.tokens) - path.shared, max_tokens);
    if (path.shared + added < std::ssize(path.tokens)) path.pin.reset();
    if (added == 0 && !path.pin) return;
    path.tokens.resize(path.shared + added);
    max_tokens -= added;
    std::vector<int32_t> slots;
    counter.Allocate(static_cast<int>(added), slots);
    listed.Insert(known, TokenSpan(path.tokens).last(added), slots);
    paths.push_back(std::move(path));
  };
  const int64_t wanted = max_tokens;
  for (KvPath& path : pins_.Paths()) add(std::move(path));
  for (RadixTree* tier : {&memory_.tree(), &memory_.host().tree()}) {
    for (const RadixTree::Lease& path : tier->HoldHottest(wanted)) {
      add({.cache_namespace = path.cache_namespace(),
           .tokens = path.Tokens(),
           .idle = tier->Idle(path)});
    }
  }
  return paths;
}

bool Scheduler::Pin(const KvPath& path) {
  if (!path.pin || path.tokens.empty() ||
      memory_.Peek(path.cache_namespace, path.tokens).tokens() < std::ssize(path.tokens)) {
    return false;
  }
  const std::optional<PinClaim> claim = pins_.Claim(path.cache_namespace, path.tokens, *path.pin);
  if (!claim) return false;
  pins_.Secure(*claim);
  pins_.Release(*claim);
  return true;
}

int Scheduler::Flush() {
  pins_.Clear();
  speculator_.Forget();
  return memory_.Flush();
}

std::vector<BlockEvent> Scheduler::Snapshot() const {
  std::vector<BlockEvent> events;
  for (const uint64_t hash : tree().Blocks()) events.push_back({.hash = hash, .stored = true});
  for (const uint64_t hash : memory_.host().tree().Blocks()) {
    events.push_back({.hash = hash, .stored = true, .tier = CacheTier::kHost});
  }
  return events;
}

absl::StatusOr<int> Scheduler::FitBesidePins(const RequestSpec& spec, int max_length) const {
  if (memory_.host().capacity() > 0) return max_length;
  const int pinned = pins_.size() - pins_.Covered(spec.cache_namespace, spec.prompt);
  const int room = options_.limits.kv_slots - pinned - spec.module_tokens();
  if (max_length <= room) return max_length;
  if (!spec.max_tokens && std::ssize(spec.prompt) < room) return room;
  const int least = spec.max_tokens ? max_length : static_cast<int>(spec.prompt.size()) + 1;
  return NoRoomBesidePins(spec.module_tokens() + least, pinned, options_.limits.kv_slots);
}

bool Scheduler::OnlyPinsHoldSlots() {
  return running_.empty() && plans_in_flight() == 1 && memory_.batch().empty() && mover_.idle() &&
         !pins_.moving();
}

void Scheduler::GiveWayToPins(Sequence& sequence) {
  Request& request = *sequence.request;
  if (request.started && !request.spec.max_tokens && !request.scoring()) {
    EndChoice(sequence);  // It asked for as many tokens as fit.
  } else {
    End(request, NoRoomBesidePins(request.spec.module_tokens() + request.max_length,
                                  tree().locked(), options_.limits.kv_slots));
  }
  ForgetIfDone(request);
}

void Scheduler::Start(Sequence& sequence, const CachedPrefix& cached) {
  Request& request = *sequence.request;
  const RequestSpec& spec = request.spec;
  if (spec.for_the_cache) return request.listener->OnStart({});
  const int64_t cached_before = stats_.cached_prompt_tokens;
  const int own = std::min(cached.tokens(), request.prompt_size());
  CountHit(spec, std::min(own, cached.device.tokens), own);
  for (const Stretch& module : sequence.modules) {
    CountHit({}, module.computed, std::max(module.computed, module.in_host.size()));
  }
  stats_.prompt_tokens += spec.module_tokens() + spec.prompt_tokens();

  const TokenSpan key = sequence.reusable();
  CacheOutcome outcome = {
      .cached_tokens = static_cast<int>(stats_.cached_prompt_tokens - cached_before),
      .miss = memory_.WhyNoMore(spec.cache_namespace,
                                key.first(std::min(key.size(), spec.prompt.size() - 1)), cached)};
  pins_.Renew(spec.cache_namespace, spec.prompt, now_);
  // A pinned prompt's last token is computed again, but that writes nothing.
  const int held = std::max(own, pins_.Covered(spec.cache_namespace, spec.prompt));
  for (const PinSpec& pin : spec.pins) {
    const std::optional<PinClaim> claim =
        pins_.Claim(spec.cache_namespace, TokenSpan(spec.prompt).first(pin.tokens),
                    {.tenant = spec.tenant, .life = pin.life, .expiry = now_ + pin.life});
    if (!claim) {
      ++stats_.refused_pins;
      continue;
    }
    request.claims.push_back(*claim);
    outcome.written_tokens = TokensBetween(spec, held, pin.tokens);
    if (pin.life >= absl::Hours(1)) outcome.written_for_an_hour = outcome.written_tokens;
  }
  request.listener->OnStart(outcome);
}

void Scheduler::CountHit(const RequestSpec& spec, int on_device, int cached) {
  const auto count = [&](KvSource tier, int begin, int end) {
    int left = TokensBetween(spec, begin, end);
    for (const Fetched& fetched : spec.fetched) {
      const int tokens = std::min(
          left, TokensBetween(spec, std::max(begin, fetched.from), std::min(end, fetched.end)));
      stats_.cached_by_source[static_cast<int>(fetched.source)] += tokens;
      left -= tokens;
    }
    stats_.cached_by_source[static_cast<int>(tier)] += left;
  };
  count(KvSource::kDevice, 0, on_device);
  count(KvSource::kHost, on_device, cached);
  stats_.cached_prompt_tokens += TokensBetween(spec, 0, cached);
}

void Scheduler::ReportComputed(const Sequence& sequence) {
  const std::string& cache_namespace = sequence.request->spec.cache_namespace;
  if (!options_.on_computed || !options_.prefix_cache ||
      cache_namespace.starts_with(kPrivateNamespace)) {
    return;
  }
  const int cached = tree().Peek(cache_namespace, sequence.tokens).tokens;
  std::optional<KvMove> move =
      options_.on_computed(cache_namespace, TokenSpan(sequence.tokens).first(cached));
  if (move) mover_.Export(std::move(*move));
}

}  // namespace pando
