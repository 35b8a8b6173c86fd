#include "router/api/snapshot/pictures.h"

#include <algorithm>
#include <list>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/status_macros.h"

namespace pando::router {

absl::Status SavePictures(
    const grpc::ServerContext& context, const std::vector<KvGroup>& groups,
    absl::FunctionRef<absl::Status(const KvGroup&, const v1::CacheRecord&)> send) {
  struct Source {
    const KvGroup* group;
    std::unique_ptr<grpc::ClientContext> call;
    std::unique_ptr<grpc::ClientReader<v1::PicturePiece>> reader;
  };
  std::list<Source> sources;
  for (const KvGroup& group : groups) {
    if (group.facts.picture_bytes() == 0) continue;
    auto call = grpc::ClientContext::FromServerContext(context);
    auto reader = group.stub->ReadPictures(call.get(), {});
    sources.push_back({&group, std::move(call), std::move(reader)});
  }
  absl::flat_hash_set<std::string> saved;
  v1::CacheRecord record;
  v1::PicturePiece& piece = *record.mutable_picture();
  while (!sources.empty()) {
    const Source& source = sources.front();
    if (!source.reader->Read(&piece)) {
      RETURN_IF_ERROR(Outcome(source.reader->Finish(), *source.group));
      sources.pop_front();
      continue;
    }
    const std::string name = piece.digest() + piece.cache_namespace();
    if (!saved.contains(name)) RETURN_IF_ERROR(send(*source.group, record));
    if (!piece.last()) continue;
    saved.insert(name);
    sources.splice(sources.end(), sources, sources.begin());
  }
  return absl::OkStatus();
}

absl::Status PictureLoader::Take(const v1::CacheRecord& origin, const v1::CacheRecord& piece) {
  pictures_ += piece.picture().last() ? 1 : 0;
  for (const KvGroup& group : groups_) {
    const v1::KvOrigin& own = group.facts.origin();
    if (group.facts.picture_bytes() == 0 || !SameModel(own, origin.origin()) ||
        own.arithmetic() != origin.origin().arithmetic()) {
      continue;
    }
    const Stream& stream = StreamTo(group, origin);
    if (stream.writer->Write(piece)) continue;
    RETURN_IF_ERROR(Outcome(stream.writer->Finish(), group));
    return absl::UnavailableError("group " + group.address + " stopped taking pictures");
  }
  return absl::OkStatus();
}

PictureLoader::Stream& PictureLoader::StreamTo(const KvGroup& group,
                                               const v1::CacheRecord& origin) {
  for (const std::unique_ptr<Stream>& stream : streams_) {
    if (stream->group == &group) return *stream;
  }
  Stream& stream = *streams_.emplace_back(std::make_unique<Stream>());
  stream.group = &group;
  stream.call = grpc::ClientContext::FromServerContext(context_);
  stream.writer = group.stub->WritePictures(stream.call.get(), &stream.written);
  stream.writer->Write(origin);  // A failure shows in the next write.
  return stream;
}

absl::Status PictureLoader::Finish(v1::LoadResponse& totals) {
  // Groups of different arithmetic were given different pictures.
  absl::flat_hash_map<std::string, int64_t> most_by_arithmetic;
  for (const std::unique_ptr<Stream>& stream : streams_) {
    stream->writer->WritesDone();
    RETURN_IF_ERROR(Outcome(stream->writer->Finish(), *stream->group));
    int64_t& most = most_by_arithmetic[stream->group->facts.origin().arithmetic()];
    most = std::max(most, stream->written.copied_pictures());
  }
  int64_t copied = 0;
  for (const auto& [arithmetic, most] : most_by_arithmetic) copied += most;
  totals.set_copied_pictures(copied);
  totals.set_skipped_pictures(pictures_ - copied);
  return absl::OkStatus();
}

}  // namespace pando::router
