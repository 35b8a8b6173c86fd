#include "router/relay/api_keys.h"

#include <openssl/sha.h>

#include <filesystem>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/format.h"
#include "base/log.h"
#include "base/status_macros.h"

namespace pando::router {

absl::StatusOr<std::unique_ptr<ApiKeys>> ApiKeys::Open(std::string path,
                                                       const TenantLimits& defaults) {
  std::unique_ptr<ApiKeys> keys(new ApiKeys(std::move(path), defaults));
  if (!keys->path_.empty()) RETURN_IF_ERROR(WithContext(keys->Load(), "--api-keys"));
  return keys;
}

absl::StatusOr<Caller> ApiKeys::Authenticate(std::string_view key) const {
  if (path_.empty()) return Caller{.admin = true, .limits = defaults_};
  if (key.empty()) {
    return absl::UnauthenticatedError(
        "this server needs an API key; send it as `authorization: Bearer KEY`");
  }
  const Digest digest = DigestOf(key);
  const absl::MutexLock lock(mutex_);
  const auto found = callers_.find(digest);
  if (found == callers_.end()) return absl::UnauthenticatedError("the API key is not valid");
  return found->second;
}

absl::Status ApiKeys::AuthenticateAdmin(std::string_view key) const {
  ASSIGN_OR_RETURN(const Caller caller, Authenticate(key));
  return caller.admin ? absl::OkStatus() : absl::PermissionDeniedError("this needs an admin key");
}

void ApiKeys::Reload() {
  std::error_code ignored;
  // A pipe can be read only once.
  if (path_.empty() || std::filesystem::is_fifo(path_, ignored)) return;
  const absl::Status status = Load();
  if (std::exchange(problem_, status) == status || status.ok()) return;
  Log(Severity::kWarning, "cannot reload the API keys, so the old ones stay",
      {{"reason", status.message()}});
}

ApiKeys::Digest ApiKeys::DigestOf(std::string_view text) {
  Digest digest;
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  return digest;
}

// Compares contents and not times, which also sees a link that has been pointed elsewhere.
absl::Status ApiKeys::Load() {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path_));
  const Digest digest = DigestOf(text);
  if (digest == loaded_) return absl::OkStatus();
  const absl::StatusOr<std::vector<KeyEntry>> entries = ParseKeyFile(text, defaults_);
  if (!entries.ok()) return WithContext(entries.status(), path_);
  Callers callers;
  for (const auto& [key, caller] : *entries) callers.emplace(DigestOf(key), caller);
  loaded_ = digest;
  {
    const absl::MutexLock lock(mutex_);
    callers_.swap(callers);
  }
  Log(Severity::kInfo, "API keys loaded", {{"keys", entries->size()}});
  return absl::OkStatus();
}

std::string BearerKey(std::string_view authorization) {
  constexpr std::string_view kScheme = "bearer ";
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) return "";
  return std::string(absl::StripAsciiWhitespace(authorization.substr(kScheme.size())));
}

// A salt is UTF-8, which never has this byte, so none can spell a tenant's namespace.
std::string CacheNamespace(std::string_view tenant, std::string_view salt) {
  return tenant.empty() ? std::string(salt) : absl::StrCat("\xFE", tenant, "\xFE", salt);
}

}  // namespace pando::router
