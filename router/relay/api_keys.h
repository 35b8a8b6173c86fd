#ifndef PANDO_ROUTER_RELAY_API_KEYS_H_
#define PANDO_ROUTER_RELAY_API_KEYS_H_

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "router/relay/key_file.h"

namespace pando::router {

// The keys of a key file, as it changes. No log line quotes it. Thread-safe, but for Reload.
class ApiKeys {
 public:
  // With an empty `path`, no key is needed.
  static absl::StatusOr<std::unique_ptr<ApiKeys>> Open(std::string path,
                                                       const TenantLimits& defaults = {});

  // Unauthenticated if the key is missing or unknown.
  absl::StatusOr<Caller> Authenticate(std::string_view key) const;
  // The same, and PermissionDenied for a key that is not an admin's.
  absl::Status AuthenticateAdmin(std::string_view key) const;

  // Takes up the file's contents if they have changed. If it cannot be read or parsed, the keys
  // stay as they are, with one warning. Call it from one thread.
  void Reload();

 private:
  // Keys are looked up by their SHA-256, so the time taken says nothing of how near a guess was.
  using Digest = std::array<uint8_t, 32>;
  using Callers = absl::flat_hash_map<Digest, Caller>;

  ApiKeys(std::string path, const TenantLimits& defaults)
      : path_(std::move(path)), defaults_(defaults) {}
  static Digest DigestOf(std::string_view text);
  absl::Status Load();

  const std::string path_;
  const TenantLimits defaults_;
  Digest loaded_{};  // Of the file.
  absl::Status problem_;
  mutable absl::Mutex mutex_;
  Callers callers_;
};

// The key in the value of an `authorization` header. Empty unless the scheme is Bearer.
std::string BearerKey(std::string_view authorization);

// The part of the cache that belongs to one tenant and salt.
std::string CacheNamespace(std::string_view tenant, std::string_view salt);

}  // namespace pando::router

#endif  // PANDO_ROUTER_RELAY_API_KEYS_H_
