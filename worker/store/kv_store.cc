#include "worker/store/kv_store.h"

#include <csignal>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/prefix_hash.h"

namespace pando {
namespace {

std::unique_ptr<DiskTier> OpenDiskTier(const KvPort& port, DiskOptions options) {
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on a file's size then shows as an error.
  const KvOrigin& origin = port.origin();
  options.kind = {.origin = StableHash(absl::StrCat(origin.kv_type, " ", origin.arithmetic),
                                       origin.fingerprint),
                  .bytes_per_token = origin.bytes_per_token};
  return std::make_unique<DiskTier>(port, options);
}

}  // namespace

KvStore::KvStore(Engine& engine, KvPort::Model model, DiskOptions disk, ChannelOptions to_peers)
    : port_(engine, std::move(model)),
      disk_(disk.root.empty() ? nullptr : OpenDiskTier(port_, std::move(disk))),
      peers_(port_, std::move(to_peers)) {}

StoreStats KvStore::Stats() const {
  const auto tokens_per_second = [this](const RateMeter& rate) {
    const auto token_bytes = static_cast<double>(port_.token_bytes());
    return rate.measured() ? rate.BytesPerSecond(SteadyNow()) / token_bytes : 0;
  };
  StoreStats stats = {.has_disk = disk_ != nullptr,
                      .pull_tokens_per_second = tokens_per_second(peers_.rate())};
  if (disk_ != nullptr) {
    stats.disk_on = disk_->cache().on();
    stats.disk_tokens = disk_->cache().tokens();
    stats.disk_tokens_per_second = tokens_per_second(disk_->rate());
  }
  return stats;
}

}  // namespace pando
