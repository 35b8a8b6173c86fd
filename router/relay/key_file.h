#ifndef PANDO_ROUTER_RELAY_KEY_FILE_H_
#define PANDO_ROUTER_RELAY_KEY_FILE_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

// The key file, in the format of docs/tenants.md. No error quotes it.

namespace pando::router {

// What one tenant may ask of one router. 0: no limit.
struct TenantLimits {
  int requests_per_minute = 0;
  int tokens_per_minute = 0;
  int concurrency = 0;

  bool operator==(const TenantLimits&) const = default;
};

// Whom a key belongs to. Without a key file, everyone is an admin of the tenant "".
struct Caller {
  std::string tenant;
  bool admin = false;
  TenantLimits limits;
};

struct KeyEntry {
  std::string key;
  Caller caller;
};

// At least one entry. A limit that a line does not set is that of `defaults`.
absl::StatusOr<std::vector<KeyEntry>> ParseKeyFile(std::string_view text,
                                                   const TenantLimits& defaults = {});

// For a program that calls a router of its own. Empty if `path` is, or the file cannot be used.
std::string FirstKey(const std::string& path);

}  // namespace pando::router

#endif  // PANDO_ROUTER_RELAY_KEY_FILE_H_
