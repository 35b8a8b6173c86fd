#include "net/hub_snapshot.h"

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "base/format.h"
#include "base/json.h"
#include "base/log.h"
#include "base/progress.h"
#include "base/status_macros.h"
#include "net/checkpoint_errors.h"
#include "net/checkpoint_files.h"
#include "net/hub_cache.h"
#include "net/hub_client.h"

namespace pando {
namespace {

constexpr const char* kWeights = "model.safetensors";

absl::StatusOr<std::set<std::string>> ShardNames(const std::string& index_path) {
  ASSIGN_OR_RETURN(const Json index, ReadJsonObject(index_path));
  const auto map = index.find("weight_map");
  if (map == index.end() || !map->is_object() || map->empty()) {
    return absl::InvalidArgumentError(absl::StrCat(kIndex, " has no weight_map"));
  }
  std::set<std::string> names;
  for (const Json& value : *map) {
    const auto* name = value.get_ptr<const std::string*>();
    if (name == nullptr || !IsContainedPath(*name)) {
      return absl::InvalidArgumentError(
          absl::StrCat(kIndex, " names ", DumpJson(value), ", which is not a file of the model"));
    }
    names.insert(*name);
  }
  return names;
}

// One commit of a model. Files are fetched in an order that makes a usable snapshot a whole one:
// the tokenizer after the other small files, and the weights last.
class Snapshot {
 public:
  Snapshot(const HubCache& cache, const ModelRequest& request, std::string commit)
      : cache_(cache), request_(request), commit_(std::move(commit)) {}

  LocalModel Local() const { return {cache_.Snapshot(commit_), request_.model, commit_}; }

  // Whether the files that cannot be done without are cached.
  bool IsUsable() const {
    if (commit_.empty() || !Has(kConfig)) return false;
    if (request_.parts == ModelParts::kConfig) return true;
    if (request_.parts == ModelParts::kText) return IsSettled(kTokenizer);
    if (!Has(kTokenizer)) return false;
    if (Has(kWeights)) return true;
    const auto shards = ShardNames(cache_.Snapshot(commit_) / kIndex);
    return shards.ok() && std::ranges::all_of(*shards, [&](const auto& n) { return Has(n); });
  }

  // Whether, beyond that, the hub has nothing to add. Other programs fetch other files.
  bool IsComplete() const {
    if (!IsUsable()) return false;
    return request_.parts == ModelParts::kConfig || std::ranges::all_of(SmallFiles(), [&](auto n) {
             return request_.wait_for_hub ? Has(n) || cache_.IsKnownAbsent(commit_, n)
                                          : IsSettled(n);
           });
  }

  absl::Status Complete(HubClient& hub) {
    RETURN_IF_ERROR(Want(hub, kConfig).status());
    if (request_.parts != ModelParts::kConfig) {
      for (const char* name : SmallFiles()) RETURN_IF_ERROR(Want(hub, name).status());
    }
    if (request_.parts == ModelParts::kWeights) {
      RETURN_IF_ERROR(WantWeights(hub));
      if (!Has(kTokenizer) && std::ranges::count(wanted_, kTokenizer, &HubFile::name) == 0) {
        return NoTokenizerError(request_.model);
      }
    }
    return DownloadWanted(hub);
  }

 private:
  bool Has(const std::string& name) const { return cache_.Has(commit_, name); }
  bool IsSettled(const std::string& name) const {
    return Has(name) || cache_.IsKnownAbsent(commit_, name) || cache_.WasNotFound(commit_, name);
  }

  // The processor's files are left out once config.json shows that the model takes no pictures.
  std::vector<const char*> SmallFiles() const {
    std::vector<const char*> names(kTextFiles.begin(), kTextFiles.end());
    const absl::StatusOr<Json> config = ReadJsonObject(cache_.Snapshot(commit_) / kConfig);
    if (!Has(kConfig) || (config.ok() && config->contains("vision_config"))) {
      names.insert(names.begin(), kProcessorFiles.begin(), kProcessorFiles.end());
    }
    return names;
  }

  // Whether the commit has the file, which is queued for download if the cache lacks it. A file
  // marked as absent is asked for again, since a mirror's 404 can pass.
  absl::StatusOr<bool> Want(HubClient& hub, const std::string& name) {
    if (Has(name)) return true;
    ASSIGN_OR_RETURN(std::optional<HubFile> file, hub.Find(commit_, name));
    if (!file) {
      RETURN_IF_ERROR(cache_.MarkAbsent(commit_, name, hub.IsSurelyAbsent(name)));
      return false;
    }
    RETURN_IF_ERROR(CheckWholeFileSize(name, file->size));
    file->commit = commit_;
    wanted_.push_back(*std::move(file));
    return true;
  }

  absl::Status WantWeights(HubClient& hub) {
    // The single file wins, as it does in the loader and in transformers: an index may be stale.
    ASSIGN_OR_RETURN(const bool whole, Want(hub, kWeights));
    if (whole) return absl::OkStatus();
    ASSIGN_OR_RETURN(const bool sharded, Want(hub, kIndex));
    if (!sharded) {
      ASSIGN_OR_RETURN(const auto bin, hub.Find(commit_, "pytorch_model.bin"));
      ASSIGN_OR_RETURN(const auto bin_index, hub.Find(commit_, "pytorch_model.bin.index.json"));
      return NoWeightsError(request_.model, bin || bin_index);
    }
    RETURN_IF_ERROR(DownloadWanted(hub));
    ASSIGN_OR_RETURN(const auto shards, ShardNames(cache_.Snapshot(commit_) / kIndex));
    for (const std::string& name : shards) {
      ASSIGN_OR_RETURN(const bool exists, Want(hub, name));
      if (!exists) {
        return absl::FailedPreconditionError(
            absl::StrCat(kIndex, " names ", name, ", which the hub does not have"));
      }
    }
    return absl::OkStatus();
  }

  absl::Status DownloadWanted(HubClient& hub) {
    if (wanted_.empty()) return absl::OkStatus();
    int64_t total = 0;
    int64_t missing = 0;
    for (const HubFile& file : wanted_) {
      if (__builtin_add_overflow(total, file.size, &total)) {
        return absl::FailedPreconditionError("the hub gives sizes that no disk could hold");
      }
      missing += cache_.MissingBytes(file);
    }
    RETURN_IF_ERROR(cache_.CheckRoom(missing));
    Log(Severity::kInfo, "downloading", {{"model", request_.model}, {"files", wanted_.size()}});
    ProgressBar bar("downloaded", total, HumanBytes);
    int64_t done = 0;
    for (const HubFile& file : std::exchange(wanted_, {})) {
      RETURN_IF_ERROR(cache_.Add(file, [&](const std::filesystem::path& partial) {
        return hub.Download(file, partial, [&](int64_t bytes) { bar.Set(done + bytes); });
      }));
      bar.Set(done += file.size);
    }
    return absl::OkStatus();
  }

  const HubCache& cache_;
  const ModelRequest& request_;
  const std::string commit_;
  std::vector<HubFile> wanted_;
};

absl::StatusOr<LocalModel> Update(const HubSettings& settings, const ModelRequest& request,
                                  const HubCache& cache, absl::Duration patience) {
  HubClient hub(settings, request.model);
  ASSIGN_OR_RETURN(const std::optional<HubFile> config,
                   hub.Find(request.revision, kConfig, patience));
  if (!config) {
    return absl::FailedPreconditionError(
        "it has no config.json; use a checkpoint in the transformers format");
  }
  const bool pinned = IsHex(request.revision, 40);
  const std::string& commit = pinned ? request.revision : config->commit;
  Snapshot snapshot(cache, request, commit);
  if (!snapshot.IsComplete()) RETURN_IF_ERROR(snapshot.Complete(hub));
  // A revision must not move from a commit that has weights to one that does not.
  if (request.parts == ModelParts::kWeights || cache.CommitOf(request.revision).empty()) {
    RETURN_IF_ERROR(cache.SetCommit(request.revision, commit));
  }
  return snapshot.Local();
}

}  // namespace

absl::StatusOr<LocalModel> FetchSnapshot(const HubSettings& settings, const ModelRequest& request) {
  const HubCache cache(settings.cache, request.model);
  const Snapshot cached(cache, request, cache.CommitOf(request.revision));
  RETURN_IF_ERROR(CheckWholeFiles(cached.Local().folder));
  const bool usable = cached.IsUsable();
  if (usable && (settings.offline || !cache.IsWritable() ||
                 (IsHex(request.revision, 40) && cached.IsComplete()))) {
    return cached.Local();
  }
  if (settings.offline) {
    return absl::UnavailableError(absl::StrCat(
        "HF_HUB_OFFLINE is set, and ", settings.cache.string(), " does not hold all of revision ",
        request.revision, "; run `pando pull` with a network first"));
  }
  const bool hurry = usable && !request.wait_for_hub;
  absl::StatusOr<LocalModel> fresh =
      Update(settings, request, cache, hurry ? absl::Seconds(1) : absl::InfiniteDuration());
  if (fresh.ok()) return fresh;
  if (usable) {
    Log(Severity::kWarning, "using the cached copy without the hub's word that it is the latest",
        {{"model", request.model}, {"cause", fresh.status().message()}});
    return cached.Local();
  }
  if (!absl::IsUnavailable(fresh.status())) return fresh;
  return absl::UnavailableError(
      absl::StrCat("cannot reach the hub: ", fresh.status().message(),
                   "; check the network, HTTPS_PROXY and HF_ENDPOINT, then run again to resume"));
}

}  // namespace pando
