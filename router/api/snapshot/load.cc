#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "router/api/snapshot/block_set.h"
#include "router/api/snapshot/calls.h"
#include "router/api/snapshot/pictures.h"

namespace pando::router {
namespace {

// How much more a token to be added counts than one already given. So a prefix joins its relatives
// until their group is well ahead, and only then is their trunk held twice.
constexpr int64_t kAffinity = 4;

std::string Name(const v1::KvOrigin& origin) {
  return absl::StrFormat("%s (fingerprint %016x, %s KV)", origin.model(), origin.fingerprint(),
                         origin.kv_type());
}

struct Target {
  int64_t room() const { return group->facts.room_tokens() - given; }

  const KvGroup* group;
  int64_t given = 0;
  BlockSet blocks;
};

// Gives each prefix to one group, and waits for that before the next, which may build on it.
class Loader {
 public:
  Loader(const grpc::ServerContext& context, const std::vector<KvGroup>& groups,
         v1::LoadResponse& totals)
      : context_(context), groups_(groups), totals_(totals) {}

  absl::Status Take(v1::CacheRecord& record) {
    if (!record.has_chunk()) RETURN_IF_ERROR(EndPrefix());
    if (record.has_origin()) return SetOrigin(record);
    if (targets_.empty()) return absl::InvalidArgumentError("the first record must be an origin");
    if (record.has_prefix()) return BeginPrefix(record);
    if (record.has_picture()) return pictures_.Take(origin_, record);
    if (!record.has_chunk() || !in_prefix_) {
      return absl::InvalidArgumentError("a record is empty, or is a chunk that follows no prefix");
    }
    const bool wanted = stream_ != nullptr && record.chunk().first_token() < wanted_tokens_;
    return !wanted || stream_->Write(record) ? absl::OkStatus() : CloseStream();
  }

  absl::Status Finish() {
    RETURN_IF_ERROR(EndPrefix());
    return pictures_.Finish(totals_);
  }

 private:
  absl::Status EndPrefix() {
    in_prefix_ = false;
    return CloseStream();
  }

  absl::Status SetOrigin(const v1::CacheRecord& record) {
    if (!targets_.empty() && !SameModel(record.origin(), origin_.origin())) {
      return absl::InvalidArgumentError("the records are for more than one model");
    }
    origin_ = record;
    if (!targets_.empty()) return absl::OkStatus();
    for (const KvGroup& group : groups_) {
      if (SameModel(group.facts.origin(), record.origin())) targets_.push_back({&group});
    }
    if (!targets_.empty()) return absl::OkStatus();
    return absl::FailedPreconditionError(absl::StrCat("the cache was made for another model, ",
                                                      Name(record.origin()), "; this server runs ",
                                                      Name(groups_[0].facts.origin())));
  }

  absl::Status BeginPrefix(v1::CacheRecord& record) {
    in_prefix_ = true;
    v1::CachedPrefix& prefix = *record.mutable_prefix();
    const int length = prefix.tokens_size();
    const std::vector<uint64_t> blocks = BlocksOf(prefix);
    const auto held = [&](const Target& target) { return target.blocks.TokensHeld(blocks); };
    const Target& source = *std::ranges::max_element(targets_, {}, held);
    Target& target = *std::ranges::min_element(targets_, {}, [&](const Target& one) {
      const int64_t added = length - held(one);
      return std::pair(std::max<int64_t>(0, added - one.room()), one.given + kAffinity * added);
    });
    const int first = held(target);
    const auto end = static_cast<int>(std::min<int64_t>(length, first + target.room()));
    totals_.set_skipped_tokens(totals_.skipped_tokens() +
                               std::max(0, length - std::max(end, prefix.shared_tokens())));
    if (end <= first) return absl::OkStatus();

    prefix.mutable_tokens()->Truncate(end);
    prefix.set_shared_tokens(std::min(prefix.shared_tokens(), end));
    prefix.set_shared_source(held(source) > first ? source.group->address : "");
    target.given += end - first;
    target.blocks.Add(blocks, end);
    group_ = target.group;
    wanted_tokens_ = group_->facts.origin().arithmetic() == origin_.origin().arithmetic() ? end : 0;
    call_ = grpc::ClientContext::FromServerContext(context_);
    stream_ = group_->stub->WritePrefix(call_.get(), &written_);
    return stream_->Write(origin_) && stream_->Write(record) ? absl::OkStatus() : CloseStream();
  }

  absl::Status CloseStream() {
    if (stream_ == nullptr) return absl::OkStatus();
    stream_->WritesDone();
    const grpc::Status status = std::exchange(stream_, nullptr)->Finish();
    RETURN_IF_ERROR(Outcome(status, *group_));
    totals_.set_prefixes(totals_.prefixes() + 1);
    totals_.set_copied_tokens(totals_.copied_tokens() + written_.copied_tokens());
    totals_.set_computed_tokens(totals_.computed_tokens() + written_.computed_tokens());
    totals_.set_skipped_tokens(totals_.skipped_tokens() + written_.skipped_tokens());
    return absl::OkStatus();
  }

  const grpc::ServerContext& context_;
  const std::vector<KvGroup>& groups_;
  v1::LoadResponse& totals_;
  v1::CacheRecord origin_;
  std::vector<Target> targets_;
  PictureLoader pictures_{context_, groups_};

  // Of the prefix under way. It has no stream if no group has room for it.
  bool in_prefix_ = false;
  const KvGroup* group_ = nullptr;
  int wanted_tokens_ = 0;
  v1::LoadResponse written_;
  std::unique_ptr<grpc::ClientContext> call_;
  std::unique_ptr<grpc::ClientWriter<v1::CacheRecord>> stream_;
};

}  // namespace

absl::Status LoadCaches(const grpc::ServerContext& context, const std::vector<KvGroup>& groups,
                        grpc::ServerReader<v1::CacheRecord>& in, v1::LoadResponse& totals) {
  Loader loader(context, groups, totals);
  for (v1::CacheRecord record; in.Read(&record);) RETURN_IF_ERROR(loader.Take(record));
  if (context.IsCancelled()) return absl::CancelledError("the client has gone");
  return loader.Finish();
}

}  // namespace pando::router
