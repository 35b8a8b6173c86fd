#include "cli/cache_file.h"

#include <algorithm>
#include <csignal>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/strings/numbers.h"
#include "base/format.h"
#include "base/progress.h"
#include "base/status_macros.h"
#include "grpcpp/channel.h"
#include "pando/v1/transfer.grpc.pb.h"
#include "worker/store/record_file.h"

namespace pando {
namespace {

int64_t ExpectedTokens(const grpc::ClientContext& call) {
  const auto& metadata = call.GetServerInitialMetadata();
  const auto found = metadata.find("pando-expected-tokens");
  int64_t tokens = 0;
  const bool known = found != metadata.end() &&
                     absl::SimpleAtoi({found->second.data(), found->second.size()}, &tokens);
  return known ? tokens : 0;
}

bool ShowsPicture(const v1::CacheRecord& record) {
  return record.has_picture() ||
         std::ranges::any_of(record.prefix().tokens(), [](int32_t key) { return key < 0; });
}

// Reads the file from its start, until `take` returns false.
absl::Status ForEachRecord(RecordReader& file, const std::string& label,
                           absl::FunctionRef<bool(const v1::CacheRecord&)> take) {
  ProgressBar progress(label, file.size(), HumanBytes);
  file.Rewind();
  std::string bytes;
  v1::CacheRecord record;
  while (true) {
    ASSIGN_OR_RETURN(const bool more, file.Next(bytes));
    progress.Set(file.offset());
    if (!more) return absl::OkStatus();
    if (!record.ParseFromString(bytes)) {
      return absl::DataLossError("the file has a record that cannot be read");
    }
    if (!take(record)) return absl::OkStatus();
  }
}

}  // namespace

absl::StatusOr<SaveTotals> SaveCacheFile(const Client& client, const std::string& model,
                                         const std::string& path) {
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on a file's size then shows as an error.
  ASSIGN_OR_RETURN(RecordWriter file, RecordWriter::Create(path));
  v1::SaveRequest request;
  request.set_model(model);
  grpc::ClientContext call;
  client.Prepare(call);
  v1::Snapshots::Stub stub(client.channel());
  const auto stream = stub.Save(&call, request);

  SaveTotals totals;
  std::optional<ProgressBar> progress;
  int64_t token_bytes = 1;
  RecordVersion version = RecordVersion::kText;
  for (v1::CacheRecord record; stream->Read(&record);) {
    RETURN_IF_ERROR(file.Append(record.SerializeAsString()));
    token_bytes = std::max(token_bytes, record.origin().bytes_per_token());
    totals.prefixes += record.has_prefix() ? 1 : 0;
    totals.tokens += std::ssize(record.chunk().data()) / token_bytes;
    totals.pictures += record.picture().last() ? 1 : 0;
    if (ShowsPicture(record)) version = RecordVersion::kPictures;
    if (!progress) progress.emplace("saving tokens", ExpectedTokens(call), WithCommas);
    progress->Set(totals.tokens);
  }
  RETURN_IF_ERROR(client.Explain(stream->Finish()));
  RETURN_IF_ERROR(file.Commit(version));
  totals.bytes = file.bytes();
  return totals;
}

absl::StatusOr<LoadTotals> LoadCacheFile(const Client& client, const std::string& model,
                                         const std::string& path) {
  ASSIGN_OR_RETURN(RecordReader file, RecordReader::Open(path));
  RETURN_IF_ERROR(ForEachRecord(file, "checking", [](const v1::CacheRecord&) { return true; }));

  grpc::ClientContext call;
  client.Prepare(call);
  if (!model.empty()) call.AddMetadata("pando-model-bin", model);
  v1::LoadResponse response;
  v1::Snapshots::Stub stub(client.channel());
  const auto stream = stub.Load(&call, &response);
  RETURN_IF_ERROR(ForEachRecord(
      file, "loading", [&](const v1::CacheRecord& record) { return stream->Write(record); }));
  stream->WritesDone();
  RETURN_IF_ERROR(client.Explain(stream->Finish()));
  return LoadTotals{.prefixes = response.prefixes(),
                    .copied_tokens = response.copied_tokens(),
                    .computed_tokens = response.computed_tokens(),
                    .skipped_tokens = response.skipped_tokens(),
                    .copied_pictures = response.copied_pictures(),
                    .skipped_pictures = response.skipped_pictures()};
}

}  // namespace pando
