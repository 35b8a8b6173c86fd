#include "worker/store/disk_cache.h"

#include <algorithm>
#include <utility>

#include "absl/random/random.h"
#include "base/format.h"
#include "base/log.h"
#include "base/prefix_hash.h"
#include "base/status_macros.h"

namespace pando {
namespace {

// A file is read whole, to check it, so these bound what a short match wastes.
constexpr int64_t kSegmentTokens = 256;
constexpr int64_t kSegmentBytes = 8 << 20;
constexpr int64_t kFileSystemBlock = 4096;

void WarnOfTurningOff(const absl::Status& cause) {
  Log(Severity::kWarning, "disk cache turned off", {{"cause", cause.message()}});
}

}  // namespace

DiskCache::DiskCache(DiskOptions options)
    : options_(std::move(options)), folder_(options_.root, options_.kind, options_.hang_limit) {
  if (const absl::Status status = TurnOn(); !status.ok()) WarnOfTurningOff(status);
}

void DiskCache::Recover() {
  if (!on_) TurnOn().IgnoreError();
}

absl::Status DiskCache::TurnOn() {
  RETURN_IF_ERROR(folder_.Claim());
  if (refused_bytes_ > 0) RETURN_IF_ERROR(folder_.CheckRoom(refused_bytes_));
  refused_bytes_ = 0;
  ASSIGN_OR_RETURN(std::vector<SegmentHead> heads, folder_.Scan());
  if (HasUnwantedFiles()) {
    for (const SegmentHead& head : std::exchange(heads, {})) {
      RETURN_IF_ERROR(folder_.Delete(head.id));
    }
  }
  for (const uint64_t id : Adopt(std::move(heads))) Require(folder_.Delete(id));
  ShrinkTo(options_.limit_bytes, 0);
  Log(Severity::kInfo, "disk cache open",
      {{"folder", folder()}, {"tokens", tokens()}, {"limit", HumanBytes(options_.limit_bytes)}});
  return absl::OkStatus();
}

bool DiskCache::HasUnwantedFiles() const {
  const absl::MutexLock lock(mutex_);
  return unwanted_files_;
}

std::vector<uint64_t> DiskCache::Adopt(std::vector<SegmentHead> heads) {
  std::vector<uint64_t> by_use;
  by_use.reserve(heads.size());
  for (const SegmentHead& head : heads) by_use.push_back(head.id);
  std::ranges::sort(heads, {}, &SegmentHead::first);

  const absl::MutexLock lock(mutex_);
  for (const uint64_t id : index_.Subtree(0)) Erase(id);
  std::vector<uint64_t> useless;
  for (SegmentHead& head : heads) {
    const uint64_t id = head.id;
    if (unwanted_files_ || !Insert(std::move(head))) useless.push_back(id);
  }
  for (const uint64_t id : by_use) index_.Touch(id);
  unwanted_files_ = false;
  on_ = true;
  for (const uint64_t id : by_use) {
    if (index_.Find(id) != nullptr) Announce(/*stored=*/true, id);
  }
  return useless;
}

std::vector<DiskCache::Piece> DiskCache::Match(std::string_view cache_namespace,
                                               std::span<const int32_t> tokens) const {
  if (!on_) return {};  // A recovery holds the lock for long.
  const absl::MutexLock lock(mutex_);
  return on_ ? index_.Match(cache_namespace, tokens) : std::vector<Piece>();
}

int DiskCache::Use(std::string_view cache_namespace, std::span<const int32_t> tokens) {
  const std::vector<Piece> pieces = Match(cache_namespace, tokens);
  if (pieces.empty()) return 0;
  Require(folder_.MarkUsed(pieces.back().id));
  const absl::MutexLock lock(mutex_);
  index_.Touch(pieces.back().id);
  return pieces.back().end;
}

bool DiskCache::Read(const Piece& piece, std::string& kv) {
  const absl::Status status = folder_.Read(piece.id, kv);
  if (status.ok()) return true;
  if (absl::IsDataLoss(status)) {
    Log(Severity::kWarning, "damaged file dropped from the disk cache",
        {{"file", folder_.PathOf(piece.id)}});
  } else if (!absl::IsNotFound(status)) {  // Mostly, that is an eviction since the match.
    Require(status);
  }
  // A file that cannot be read would turn the cache off again at each hit.
  if (!absl::IsDeadlineExceeded(status)) Drop(piece.id);
  return false;
}

bool DiskCache::Write(std::string_view cache_namespace, std::span<const int32_t> tokens, int first,
                      std::string_view kv, int generation) {
  const int64_t token_bytes = options_.kind.bytes_per_token;
  const int64_t segment_tokens = std::clamp<int64_t>(
      std::min(kSegmentBytes, options_.limit_bytes / 4) / token_bytes, 1, kSegmentTokens);
  tokens = tokens.first(first + kv.size() / token_bytes);
  while (on_) {
    const std::vector<Piece> pieces = Match(cache_namespace, tokens);
    const int at = pieces.empty() ? 0 : pieces.back().end;
    if (at == tokens.size()) return true;
    if (at < first) break;
    const auto part = tokens.subspan(at, std::min(segment_tokens, std::ssize(tokens) - at));
    SegmentHead head = {.id = absl::Uniform<uint64_t>(absl::BitGen()) | 1,
                        .parent = pieces.empty() ? 0 : pieces.back().id,
                        .first = at,
                        .cache_namespace = std::string(cache_namespace),
                        .tokens = {part.begin(), part.end()}};
    const std::string_view bytes = kv.substr((at - first) * token_bytes, part.size() * token_bytes);
    if (!Store(std::move(head), bytes, generation)) break;
  }
  return false;
}

bool DiskCache::Store(SegmentHead head, std::string_view kv, int generation) {
  const int64_t bytes = BytesOnDisk(head);
  if (generation != generation_ || !ShrinkTo(options_.limit_bytes - bytes, head.parent)) {
    return false;
  }
  absl::Status status = folder_.Write(head, kv);
  if (absl::IsResourceExhausted(status) && bytes_ > 0) {  // The disk is smaller than the limit.
    if (!ShrinkTo(std::max<int64_t>(0, bytes_ - bytes), head.parent)) return false;
    status = folder_.Write(head, kv);
  }
  const uint64_t id = head.id;
  if (!status.ok()) {
    refused_bytes_ = bytes;
    Require(status);
    return false;
  }
  {
    const absl::MutexLock lock(mutex_);
    if (generation == generation_ && Insert(std::move(head))) return true;
  }
  Require(folder_.Delete(id));
  return false;
}

bool DiskCache::ShrinkTo(int64_t bytes, uint64_t kept) {
  while (on_) {
    uint64_t victim = 0;
    {
      const absl::MutexLock lock(mutex_);
      if (bytes_ <= bytes) return true;
      index_.Touch(kept);
      const SegmentHead* oldest = index_.LeastUsed();
      if (oldest == nullptr || oldest->id == kept) return false;
      victim = oldest->id;
      Erase(victim);
    }
    Require(folder_.Delete(victim));
  }
  return false;
}

void DiskCache::Clear() {
  const auto note_files_left = [this] {
    const absl::MutexLock lock(mutex_);
    unwanted_files_ = !on_;
  };
  ++generation_;
  note_files_left();  // For a recovery that comes during the drop.
  Drop(0);
  note_files_left();
}

void DiskCache::Drop(uint64_t subtree) {
  std::vector<uint64_t> ids;
  {
    const absl::MutexLock lock(mutex_);
    ids = index_.Subtree(subtree);
    for (const uint64_t id : ids) Erase(id);
  }
  for (const uint64_t id : ids) Require(folder_.Delete(id));
}

void DiskCache::Require(const absl::Status& status) {
  if (status.ok()) return;
  const absl::MutexLock lock(mutex_);
  if (!on_) return;
  for (const uint64_t id : index_.Subtree(0)) Announce(/*stored=*/false, id);
  on_ = false;
  WarnOfTurningOff(status);
}

int64_t DiskCache::BytesOnDisk(const SegmentHead& head) const {
  const int64_t bytes = SegmentFileBytes(options_.kind, head);
  return (bytes + kFileSystemBlock - 1) / kFileSystemBlock * kFileSystemBlock;
}

bool DiskCache::Insert(SegmentHead head) {
  const uint64_t id = head.id;
  if (!index_.Add(std::move(head))) return false;
  const SegmentHead& added = *index_.Find(id);
  bytes_ += BytesOnDisk(added);
  tokens_ += std::ssize(added.tokens);
  const std::vector<uint64_t> hashes =
      HashBlocks(RootHash(options_.model_fingerprint, added.cache_namespace), index_.PathTo(added));
  blocks_[id].assign(hashes.begin() + added.first / kHashBlockTokens, hashes.end());
  Announce(/*stored=*/true, id);
  return true;
}

void DiskCache::Erase(uint64_t id) {
  const SegmentHead& head = *index_.Find(id);
  bytes_ -= BytesOnDisk(head);
  tokens_ -= std::ssize(head.tokens);
  Announce(/*stored=*/false, id);
  blocks_.erase(id);
  index_.Remove(id);
}

void DiskCache::Announce(bool stored, uint64_t id) {
  if (!on_) return;
  for (const uint64_t hash : blocks_[id]) events_.push_back({.hash = hash, .stored = stored});
}

std::vector<BlockEvent> DiskCache::TakeEvents() {
  const absl::MutexLock lock(mutex_);
  return std::exchange(events_, {});
}

}  // namespace pando
