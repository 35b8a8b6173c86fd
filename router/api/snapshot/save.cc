#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "router/api/snapshot/block_set.h"
#include "router/api/snapshot/calls.h"
#include "router/api/snapshot/pictures.h"

namespace pando::router {
namespace {

struct Entry {
  int rank;  // In its group's list.
  const KvGroup* group;
  v1::CachedPrefix prefix;
};

// The groups' lists merged, so that a load with little room takes the best of each.
absl::StatusOr<std::vector<Entry>> ListAll(const grpc::ServerContext& context,
                                           const std::vector<KvGroup>& groups) {
  std::vector<Entry> entries;
  for (const KvGroup& group : groups) {
    if (!SameModel(group.facts.origin(), groups[0].facts.origin())) {
      return absl::FailedPreconditionError(
          absl::StrCat("groups ", groups[0].address, " and ", group.address,
                       " differ in their weights or KV type, and a file is for one model"));
    }
    const auto call = grpc::ClientContext::FromServerContext(context);
    const auto list = group.stub->ListPrefixes(call.get(), {});
    v1::CachedPrefix prefix;
    for (int rank = 0; list->Read(&prefix); ++rank) entries.push_back({rank, &group, prefix});
    RETURN_IF_ERROR(Outcome(list->Finish(), group));
  }
  std::ranges::stable_sort(entries, {}, &Entry::rank);
  return entries;
}

class Saver {
 public:
  Saver(const grpc::ServerContext& context, grpc::ServerWriter<v1::CacheRecord>& out)
      : context_(context), out_(out) {}

  absl::Status Begin(const v1::KvOrigin& origin) {
    arithmetic_ = origin.arithmetic();
    v1::CacheRecord record;
    *record.mutable_origin() = origin;
    return Send(record);
  }

  // Sends what the group still has of the prefix and the stream does not.
  absl::Status Save(const KvGroup& group, const v1::CachedPrefix& prefix) {
    const v1::KvOrigin& origin = group.facts.origin();
    const std::vector<uint64_t> blocks = BlocksOf(prefix);
    const int shared = saved_.TokensHeld(blocks);
    v1::ReadPrefixRequest request;
    *request.mutable_origin() = origin;
    request.set_cache_namespace(prefix.cache_namespace());
    *request.mutable_tokens() = prefix.tokens();
    request.set_first_token(shared);
    const auto call = grpc::ClientContext::FromServerContext(context_);
    const auto chunks = group.stub->ReadPrefix(call.get(), request);
    int64_t end = shared;
    for (v1::CacheRecord record; chunks->Read(record.mutable_chunk());) {
      if (end == shared) RETURN_IF_ERROR(Introduce(request));
      end += std::ssize(record.chunk().data()) / origin.bytes_per_token();
      RETURN_IF_ERROR(Send(record));
    }
    saved_.Add(blocks, static_cast<int>(std::min<int64_t>(end, prefix.tokens_size())));
    return Outcome(chunks->Finish(), group);
  }

  absl::Status SavePiece(const KvGroup& group, const v1::CacheRecord& piece) {
    if (group.facts.origin().arithmetic() != arithmetic_)
      RETURN_IF_ERROR(Begin(group.facts.origin()));
    return Send(piece);
  }

 private:
  absl::Status Introduce(const v1::ReadPrefixRequest& read) {
    if (read.origin().arithmetic() != arithmetic_) RETURN_IF_ERROR(Begin(read.origin()));
    v1::CacheRecord record;
    v1::CachedPrefix& prefix = *record.mutable_prefix();
    prefix.set_cache_namespace(read.cache_namespace());
    *prefix.mutable_tokens() = read.tokens();
    prefix.set_shared_tokens(read.first_token());
    return Send(record);
  }

  absl::Status Send(const v1::CacheRecord& record) {
    return out_.Write(record) ? absl::OkStatus() : absl::CancelledError("the client has gone");
  }

  const grpc::ServerContext& context_;
  grpc::ServerWriter<v1::CacheRecord>& out_;
  std::string arithmetic_;
  BlockSet saved_;
};

}  // namespace

absl::Status SaveCaches(grpc::ServerContext& context, const std::vector<KvGroup>& groups,
                        grpc::ServerWriter<v1::CacheRecord>& out) {
  ASSIGN_OR_RETURN(const std::vector<Entry> entries, ListAll(context, groups));
  BlockSet listed;
  int64_t tokens = 0;
  for (const Entry& entry : entries) {
    const std::vector<uint64_t> blocks = BlocksOf(entry.prefix);
    tokens += entry.prefix.tokens_size() - listed.TokensHeld(blocks);
    listed.Add(blocks, entry.prefix.tokens_size());
  }
  context.AddInitialMetadata("pando-expected-tokens", absl::StrCat(tokens));

  Saver saver(context, out);
  RETURN_IF_ERROR(saver.Begin(groups[0].facts.origin()));
  for (const Entry& entry : entries) RETURN_IF_ERROR(saver.Save(*entry.group, entry.prefix));
  return SavePictures(context, groups, [&](const KvGroup& group, const v1::CacheRecord& piece) {
    return saver.SavePiece(group, piece);
  });
}

}  // namespace pando::router
