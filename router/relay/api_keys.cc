#include "router/relay/api_keys.h"

#include <openssl/sha.h>

#include <algorithm>
#include <filesystem>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/format.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "base/utf8.h"

namespace pando::router {
namespace {

constexpr size_t kMaxTenantBytes = 64;

bool IsTenantName(std::string_view name) {
  return name.size() <= kMaxTenantBytes && std::ranges::all_of(name, [](char c) {
           return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
         });
}

// Up to any comment.
std::vector<std::string_view> Words(std::string_view line) {
  absl::ConsumePrefix(&line, kByteOrderMark);  // Files that were joined have several.
  std::vector<std::string_view> words =
      absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
  words.erase(std::ranges::find(words, '#', [](std::string_view word) { return word[0]; }),
              words.end());
  return words;
}

absl::StatusOr<Caller> ReadCaller(const std::vector<std::string_view>& words) {
  if (words.size() < 2 || words.size() > 3 || (words.size() == 3 && words[2] != "admin")) {
    return absl::InvalidArgumentError("write `KEY TENANT` or `KEY TENANT admin`");
  }
  if (!std::ranges::all_of(words[0], [](char c) { return absl::ascii_isgraph(c); })) {
    return absl::InvalidArgumentError("a key must be printable ASCII");
  }
  if (!IsTenantName(words[1])) {
    return absl::InvalidArgumentError(absl::StrCat("a tenant's name must be at most ",
                                                   kMaxTenantBytes,
                                                   " ASCII letters, digits, '.', '_' and '-'"));
  }
  return Caller{std::string(words[1]), words.size() == 3};
}

}  // namespace

absl::StatusOr<std::unique_ptr<ApiKeys>> ApiKeys::Open(std::string path) {
  std::unique_ptr<ApiKeys> keys(new ApiKeys(std::move(path)));
  if (!keys->path_.empty()) RETURN_IF_ERROR(WithContext(keys->Load(), "--api-keys"));
  return keys;
}

absl::StatusOr<Caller> ApiKeys::Authenticate(std::string_view key) const {
  if (path_.empty()) return Caller{.admin = true};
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

absl::StatusOr<ApiKeys::Callers> ApiKeys::Parse(std::string_view text) {
  if (absl::StrContains(text, '\0')) {
    return absl::InvalidArgumentError("it is UTF-16 or not text; save it as UTF-8");
  }
  const std::string lines = absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
  Callers callers;
  int number = 0;
  for (const std::string_view line : absl::StrSplit(lines, '\n')) {
    ++number;
    const std::vector<std::string_view> words = Words(line);
    if (words.empty()) continue;
    const absl::StatusOr<Caller> caller = ReadCaller(words);
    if (!caller.ok()) return WithContext(caller.status(), absl::StrCat("line ", number));
    if (!callers.emplace(DigestOf(words[0]), *caller).second) {
      return absl::InvalidArgumentError(
          absl::StrCat("line ", number, ": an earlier line has the same key"));
    }
  }
  if (callers.empty()) return absl::InvalidArgumentError("it has no key");
  return callers;
}

// Compares contents and not times, which also sees a link that has been pointed elsewhere.
absl::Status ApiKeys::Load() {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path_));
  const Digest digest = DigestOf(text);
  if (digest == loaded_) return absl::OkStatus();
  absl::StatusOr<Callers> callers = Parse(text);
  if (!callers.ok()) return WithContext(callers.status(), path_);
  const size_t count = callers->size();
  loaded_ = digest;
  {
    const absl::MutexLock lock(mutex_);
    callers_.swap(*callers);
  }
  Log(Severity::kInfo, "API keys loaded", {{"keys", count}});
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
