#include "net/hub.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/format.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "net/checkpoint_errors.h"
#include "net/checkpoint_files.h"
#include "net/hub_cache.h"
#include "net/hub_settings.h"
#include "net/hub_snapshot.h"

namespace pando {
namespace {

namespace fs = std::filesystem;

// NAME or OWNER/NAME. The cache's folder names use "--" for the slash.
bool IsHubId(std::string_view text) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("-._/", c);
  };
  return IsContainedPath(text) && std::ranges::all_of(text, allowed) &&
         std::ranges::count(text, '/') <= 1 && !text.starts_with('.') &&
         !absl::StrContains(text, "--") && !text.ends_with(".json");
}

bool HasFileEndingWith(const fs::path& folder, std::string_view suffix) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (entry->path().native().ends_with(suffix)) return true;
  }
  return false;
}

absl::StatusOr<LocalModel> ResolveFolder(const ModelRequest& request) {
  if (!request.revision.empty()) {
    return absl::InvalidArgumentError("it is on disk, and --revision is only for hub models");
  }
  std::error_code error;
  fs::path folder = fs::absolute(request.model, error).lexically_normal();
  const bool is_folder = fs::is_directory(folder, error);
  if (!is_folder && folder.filename() != "config.json") {
    if (request.parts != ModelParts::kWeights && folder.extension() == ".json") {
      return LocalModel{folder.parent_path(), folder.stem()};
    }
    return absl::InvalidArgumentError("it is a file; give the folder that holds config.json");
  }
  if (!is_folder || !folder.has_filename()) folder = folder.parent_path();
  if (!FileExists(folder / "config.json")) {
    return absl::NotFoundError("the folder has no config.json");
  }
  RETURN_IF_ERROR(CheckWholeFiles(folder));
  if (request.parts == ModelParts::kWeights) {
    if (!HasFileEndingWith(folder, ".safetensors") &&
        !HasFileEndingWith(folder, ".safetensors.index.json")) {
      return NoWeightsError(folder.native(), HasFileEndingWith(folder, ".bin"));
    }
    if (!FileExists(folder / "tokenizer.json")) return NoTokenizerError(folder.native());
  }
  return LocalModel{folder, folder.filename()};
}

absl::StatusOr<LocalModel> ResolveHubId(ModelRequest request, bool cache_only) {
  if (!IsHubId(request.model)) {
    return absl::NotFoundError("there is no such folder, and it is not a hub id like OWNER/NAME");
  }
  if (request.revision.empty()) request.revision = "main";
  if (!IsContainedPath(request.revision)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the revision '", request.revision, "' is not a branch, a tag or a commit"));
  }
  ASSIGN_OR_RETURN(HubSettings settings, HubSettings::FromEnvironment());
  settings.offline |= cache_only;
  return FetchSnapshot(settings, request);
}

absl::StatusOr<LocalModel> Resolve(const ModelRequest& request, bool cache_only = false) {
  std::error_code error;
  absl::StatusOr<LocalModel> model =
      fs::exists(request.model, error) ? ResolveFolder(request) : ResolveHubId(request, cache_only);
  if (model.ok()) return model;
  return WithContext(model.status(), absl::StrCat("model ", request.model));
}

}  // namespace

absl::StatusOr<LocalModel> ResolveModel(const ModelRequest& request) {
  if (!request.model.empty()) return Resolve(request);
  ModelRequest attempt = request;
  attempt.model = kDefaultModel;
  absl::StatusOr<LocalModel> preferred = Resolve(attempt);
  const absl::Status& cause = preferred.status();
  const bool refused = absl::IsNotFound(cause) || absl::IsPermissionDenied(cause);
  if (!request.revision.empty() || !(refused || absl::IsUnavailable(cause))) return preferred;

  // With no hub to ask, a fallback that an earlier run fetched still serves.
  attempt.model = kFallbackModel;
  absl::StatusOr<LocalModel> fallback = Resolve(attempt, /*cache_only=*/!refused);
  if (!fallback.ok()) return refused ? fallback : preferred;
  Log(Severity::kWarning,
      absl::StrCat("the default model is not to be had, so ", kFallbackModel, " stands in"),
      {{"cause", cause.message()}});
  return fallback;
}

}  // namespace pando
