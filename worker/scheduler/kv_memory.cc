#include "worker/scheduler/kv_memory.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/prefix_hash.h"

namespace pando {
namespace {

// Tokens copied each way in a step, for each row that it may compute. Copying a token takes a few
// hundredths of the time to compute it, so a step's copies take less than a chunk of prefill.
constexpr int kCopiesPerRow = 4;
constexpr size_t kMinLossesKept = 1 << 16;

size_t LossesToKeep(const SchedulerOptions& options) {
  if (!options.plans_are_run) return 0;
  return std::max<size_t>(kMinLossesKept, options.limits.kv_slots / kHashBlockTokens * 4);
}

// One of a sequence's stretches, with the tokens that may come from the cache.
struct Part {
  Stretch& stretch;
  std::string_view cache_namespace;
  TokenSpan key;
  int length;
};

std::vector<Part> PartsOf(Sequence& sequence) {
  const RequestSpec& spec = sequence.request->spec;
  sequence.modules.resize(spec.modules.size());
  std::vector<Part> parts;
  for (size_t i = 0; i < spec.modules.size(); ++i) {
    const ModuleSpec& module = spec.modules[i];
    parts.push_back({sequence.modules[i], module.cache_namespace, module.tokens,
                     static_cast<int>(module.tokens.size())});
  }
  parts.push_back({sequence, spec.cache_namespace, sequence.reusable(), sequence.length()});
  return parts;
}

}  // namespace

KvMemory::KvMemory(const SchedulerOptions& options)
    : model_fingerprint_(options.model_fingerprint),
      pool_(options.limits.kv_slots),
      tree_(pool_, options.model_fingerprint, options.eviction),
      host_(options.prefix_cache ? options.limits.host_slots : 0, options.model_fingerprint),
      losses_(LossesToKeep(options)),
      batch_{.limit = kCopiesPerRow * options.limits.max_rows} {}

CachedPrefix KvMemory::Peek(std::string_view cache_namespace, TokenSpan key) const {
  return {tree_.Peek(cache_namespace, key), host_.tree().Peek(cache_namespace, key)};
}

CachedPrefix KvMemory::Peek(const Sequence& sequence) const {
  return Peek(sequence.request->spec.cache_namespace, sequence.reusable());
}

Miss KvMemory::WhyNoMore(std::string_view cache_namespace, TokenSpan key,
                         const CachedPrefix& cached) const {
  const int tokens = cached.tokens();
  if (tokens >= std::ssize(key)) return Miss::kNone;
  const int block_end = (tokens / kHashBlockTokens + 1) * kHashBlockTokens;
  if (block_end <= std::ssize(key)) {
    const uint64_t root = RootHash(model_fingerprint_, cache_namespace);
    if (const auto why = losses_.Find(HashBlocks(root, key.first(block_end)).back())) return *why;
  }
  const auto goes_on = [&](RadixTree::Prefix in) { return in.tokens == tokens && in.goes_on; };
  return goes_on(cached.device) || goes_on(cached.host) ? Miss::kDiverged : Miss::kNew;
}

KvMemory::Attached KvMemory::Attach(Sequence& sequence, int headroom) {
  const std::vector<Part> parts = PartsOf(sequence);
  int needed = 0;
  int kept = 0;
  for (const Part& part : parts) {
    const RadixTree::Prefix cached = tree_.Peek(part.cache_namespace, part.key);
    needed += part.length - cached.tokens;
    kept += cached.evictable;
  }
  if (needed + headroom > available() - kept) return Attached::kNoRoom;

  std::vector<RadixTree::Lease> held;
  for (const Part& part : parts) {
    held.push_back(tree_.Hold(part.cache_namespace, part.key));
    held.push_back(host_.tree().Hold(part.cache_namespace, part.key));
  }
  if (!MakeRoom(needed)) return Attached::kNotYet;
  for (const auto& [stretch, cache_namespace, key, length] : parts) {
    stretch.lease = tree_.Match(cache_namespace, key);
    stretch.slots = stretch.lease.Slots();
    stretch.computed = stretch.lease.size();
    pool_.Allocate(length - stretch.computed, stretch.slots);
    if (host_.tree().Peek(cache_namespace, key).tokens > stretch.computed) {
      stretch.in_host = host_.tree().Match(cache_namespace, key);
    }
  }
  sequence.first_computed = std::max(sequence.computed, sequence.in_host.size());
  return Attached::kYes;
}

bool KvMemory::Restore(Sequence& sequence) {
  const auto restore = [&](Stretch& stretch) {
    if (stretch.in_host.size() == 0) return true;
    const int end = std::min(stretch.in_host.size(), stretch.computed + batch_.import_room());
    if (end == stretch.computed) return false;
    const std::vector<int32_t> from = stretch.in_host.Slots();
    for (int& i = stretch.computed; i < end; ++i) {
      batch_.imports.push_back({.slot = stretch.slots[i], .host_slot = from[i]});
    }
    batch_.holds.push_back(stretch.in_host.Share());
    if (end < stretch.in_host.size()) return false;
    stretch.in_host = {};
    return true;
  };
  return std::ranges::all_of(sequence.modules, restore) && restore(sequence);
}

bool KvMemory::Grow(Sequence& sequence) {
  const int size = static_cast<int>(sequence.slots.size());
  const int missing = sequence.computed + sequence.backlog() - size;
  if (const int with_draft = missing + static_cast<int>(sequence.draft.size()); with_draft > 0) {
    const int wanted =
        std::min(std::max(kGrowth, with_draft), sequence.request->max_slots() - size);
    const int count = wanted <= available() ? wanted : std::clamp(missing, 0, available());
    // A running sequence does not wait for copies: what is left of the victim is dropped.
    if (!MakeRoom(count)) evicted_tokens_ += tree_.Evict(count - pool_.free());
    pool_.Allocate(count, sequence.slots);
  }
  return sequence.computed < std::ssize(sequence.slots);
}

void KvMemory::Publish(Sequence& sequence, int count) {
  for (size_t i = 0; i < sequence.modules.size(); ++i) {
    Stretch& module = sequence.modules[i];
    Publish(module, TokenSpan(sequence.request->spec.modules[i].tokens).first(module.computed));
  }
  Publish(sequence, TokenSpan(sequence.tokens).first(count));
}

void KvMemory::Publish(Stretch& stretch, TokenSpan tokens) {
  const int start = stretch.lease.size();
  if (std::ssize(tokens) <= start) return;
  tree_.Insert(stretch.lease, tokens.subspan(start),
               std::span(stretch.slots).subspan(start, tokens.size() - start));
}

void KvMemory::Detach(Sequence& sequence) {
  // A token that is still being drawn may have a row already, but has no id to be found by.
  Publish(sequence, std::min(sequence.computed, static_cast<int>(sequence.tokens.size())));
  const auto release = [&](Stretch& stretch) {
    pool_.Free(std::span(stretch.slots).subspan(stretch.lease.size()));
    stretch = {};
  };
  sequence.lease.set_recurrence(sequence.request->spec.recurrence);
  release(sequence);
  std::ranges::for_each(sequence.modules, release);
  sequence.modules.clear();
  sequence.decoding = false;
}

bool KvMemory::MakeRoom(int count) {
  bool waits = false;
  while (!waits && pool_.free() < count) {
    int taken = count - pool_.free();
    if (host_.capacity() > 0) {
      const auto [victim, size] = tree_.HoldNextVictim();
      waits = host_.Store(victim, batch_) == HostTier::Stored::kNotYet;
      taken = waits ? 0 : std::min(taken, size);
    }
    evicted_tokens_ += tree_.Evict(taken);
  }
  CollectEvents(Miss::kEvicted);
  return !waits;
}

std::vector<int32_t> KvMemory::Extend(RadixTree::Lease& path, TokenSpan tokens) {
  std::vector<int32_t> slots;
  pool_.Allocate(static_cast<int>(tokens.size()), slots);
  tree_.Insert(path, tokens, slots);
  return slots;
}

void KvMemory::SetTime(absl::Time now) {
  tree_.SetTime(now);
  host_.tree().SetTime(now);
}

int KvMemory::Flush() {
  CollectEvents(Miss::kEvicted);
  const int dropped = tree_.Flush() + host_.tree().Flush();
  CollectEvents(Miss::kFlushed);
  return dropped;
}

CopyBatch KvMemory::TakeBatch() { return std::exchange(batch_, {.limit = batch_.limit}); }

std::vector<BlockEvent> KvMemory::TakeEvents() {
  CollectEvents(Miss::kEvicted);
  return std::exchange(events_, {});
}

void KvMemory::CollectEvents(Miss why_removed) {
  // The host's come first, so that a block that moves down is never in neither tier.
  for (const auto& [tree, tier] :
       {std::pair(&host_.tree(), CacheTier::kHost), std::pair(&tree_, CacheTier::kDevice)}) {
    for (BlockEvent event : tree->TakeEvents()) {
      event.tier = tier;
      events_.push_back(event);
      if (!event.stored) losses_.Add(event.hash, why_removed);
    }
  }
}

}  // namespace pando
