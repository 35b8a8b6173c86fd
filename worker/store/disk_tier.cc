#include "worker/store/disk_tier.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/clock.h"

namespace pando {
namespace {

// Of KV that waits in memory for the disk. Past the first bound, only its tokens wait.
constexpr int64_t kMostKvBytes = 256 << 20;
constexpr int64_t kMostHeldBytes = kMostKvBytes + (64 << 20);
// A burst's prompts share a start that is not on the disk yet. So many are compared.
constexpr int kComparedWrites = 16;

}  // namespace

DiskTier::DiskTier(const KvPort& port, const DiskOptions& options)
    : port_(port), hang_limit_(options.hang_limit), cache_(options), thread_([this] { Run(); }) {
  Publish();
}

DiskTier::~DiskTier() {
  {
    const absl::MutexLock lock(mutex_);
    stopping_ = true;
  }
  thread_.join();
}

std::optional<KvMove> DiskTier::Offer(const PrefixView& prefix) {
  if (!cache_.on() || prefix.tokens.empty()) return std::nullopt;
  const absl::MutexLock lock(mutex_);
  if (held_bytes_ > kMostHeldBytes) return std::nullopt;
  Write write = {.cache_namespace = std::string(prefix.cache_namespace),
                 .tokens = {prefix.tokens.begin(), prefix.tokens.end()},
                 .generation = cache_.generation(),
                 .first = Stored(prefix)};
  for (const Write& earlier : writes_ | std::views::reverse | std::views::take(kComparedWrites)) {
    write.first = std::max(write.first, SharedTokens(prefix, earlier.prefix()));
  }
  const int64_t room = (kMostKvBytes - held_bytes_) / port_.token_bytes();
  const int64_t count = std::clamp<int64_t>(room, 0, prefix.size() - write.first);
  std::optional<KvMove> move;
  if (count > 0) {
    write.exported = std::make_shared<Exported>();
    move = port_.ExportTo(write.exported, prefix.First(write.first + count), write.first);
  }
  write.held_bytes = count * port_.token_bytes() + int64_t{sizeof(Write)} +
                     std::ssize(prefix.cache_namespace) + int64_t{4} * prefix.size();
  held_bytes_ += write.held_bytes;
  writes_.push_back(std::move(write));
  return move;
}

void DiskTier::AwaitWrites(absl::Duration timeout) {
  const absl::MutexLock lock(mutex_);
  const auto written = [this] { return writes_.empty(); };
  mutex_.AwaitWithTimeout(absl::Condition(&written), timeout);
}

void DiskTier::Run() {
  const auto wanted = [this] { return stopping_ || !writes_.empty(); };
  while (true) {
    const Write* write = nullptr;
    {
      const absl::MutexLock lock(mutex_);
      mutex_.AwaitWithTimeout(absl::Condition(&wanted), hang_limit_);
      if (stopping_) return;
      if (!writes_.empty()) write = &writes_.front();
    }
    if (write == nullptr) {
      cache_.Recover();
      Publish();
      continue;
    }
    Store(*write);
    Publish();
    const std::shared_ptr<Exported> freed_last = write->exported;
    const absl::MutexLock lock(mutex_);
    held_bytes_ -= write->held_bytes;
    writes_.pop_front();
  }
}

void DiskTier::Store(const Write& write) {
  const auto store = [&](int first, std::string_view kv) {
    return !kv.empty() &&
           cache_.Write(write.cache_namespace, write.tokens, first, kv, write.generation);
  };
  if (write.exported != nullptr) write.exported->done.WaitForNotification();
  bool exported_is_left = write.exported != nullptr;
  while (cache_.on() && write.generation == cache_.generation()) {
    const int stored = cache_.Use(write.cache_namespace, write.tokens);
    if (stored == write.tokens.size()) return;
    if (stored >= write.first && std::exchange(exported_is_left, false)) {
      if (!store(write.first, write.exported->kv)) return;
    } else if (!store(stored, port_.Read(write.prefix(), stored))) {
      return;
    }
  }
}

void DiskTier::Publish() {
  const absl::MutexLock lock(publishing_);
  const std::vector<BlockEvent> events = cache_.TakeEvents();
  if (!events.empty()) port_.engine().PublishDiskEvents(events);
}

int DiskTier::Stored(const PrefixView& prefix) const {
  const auto pieces = cache_.Match(prefix.cache_namespace, prefix.tokens);
  return pieces.empty() ? 0 : pieces.back().end;
}

bool DiskTier::WorthReading(const PrefixView& prefix, int cached) const {
  int gained = 0;
  int64_t read_bytes = 0;
  for (const DiskCache::Piece& piece : cache_.Match(prefix.cache_namespace, prefix.tokens)) {
    if (piece.end <= cached) continue;
    gained = piece.end - cached;
    read_bytes += piece.stored_tokens * port_.token_bytes();
  }
  if (gained == 0) return false;
  const double seconds = static_cast<double>(read_bytes) / rate_.BytesPerSecond(SteadyNow());
  return seconds * port_.engine().Stats().steps.prefill_tokens_per_second < gained;
}

int DiskTier::Read(const PrefixView& prefix, int cached) {
  KvInflow inflow(port_, prefix, cached);
  std::string kv;
  const absl::Time overdue = SteadyNow() + hang_limit_;
  for (const DiskCache::Piece& piece : cache_.Match(prefix.cache_namespace, prefix.tokens)) {
    if (piece.end <= cached) continue;
    const absl::Time start = SteadyNow();
    if (start > overdue && !WorthReading(prefix, piece.first)) break;
    if (!cache_.Read(piece, kv)) break;
    rate_.Add(std::ssize(kv), SteadyNow() - start, SteadyNow());
    const int64_t matched_bytes = (piece.end - piece.first) * port_.token_bytes();
    if (!inflow.Add(piece.first, std::string_view(kv).substr(0, matched_bytes))) break;
  }
  Publish();
  return inflow.Finish();
}

void DiskTier::Clear() {
  cache_.Clear();
  Publish();
}

}  // namespace pando
