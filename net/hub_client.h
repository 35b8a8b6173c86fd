#ifndef PANDO_NET_HUB_CLIENT_H_
#define PANDO_NET_HUB_CLIENT_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "net/http_client.h"
#include "net/hub_settings.h"

namespace pando {

// A file on the hub. `commit` and `hash` are hexadecimal, so they are safe as file names.
struct HubFile {
  std::string name;
  std::string commit;
  std::string hash;  // SHA-256 for a large file, otherwise git's SHA-1.
  int64_t size = 0;
};

// Whether `text` is exactly `digits` lower-case hexadecimal digits.
bool IsHex(std::string_view text, size_t digits);

// Asks the hub about one model, retrying failures that may pass. The token goes to the endpoint
// alone, never to a host that it redirects to. Not thread-safe.
//
// PermissionDenied and NotFound are the hub's refusals, and Unavailable means no answer.
class HubClient {
 public:
  HubClient(HubSettings settings, std::string model)
      : settings_(std::move(settings)), model_(std::move(model)) {}

  // Nothing if the model has no such file. With a finite `timeout` there is one attempt.
  absl::StatusOr<std::optional<HubFile>> Find(const std::string& revision, const std::string& name,
                                              absl::Duration timeout = absl::InfiniteDuration());

  // Whether the hub itself has said that the file is absent. A mirror's bare 404 may pass.
  bool IsSurelyAbsent(const std::string& name) const { return surely_absent_.contains(name); }

  // Completes `partial`, which may hold the file's beginning, and checks its size and hash. A file
  // that fails the check is removed. `on_progress` gets the bytes that are on disk.
  absl::Status Download(const HubFile& file, const std::filesystem::path& partial,
                        const std::function<void(int64_t)>& on_progress);

 private:
  absl::StatusOr<HttpReply> Request(const std::string& revision, const std::string& name,
                                    HttpFetch fetch);
  // Whether to try again after the failure with this number, having waited if so.
  bool BackOff(const absl::Status& status, int failures);
  absl::Status Refusal(const HttpReply& reply, const std::string& revision) const;
  absl::Status Append(const HubFile& file, const std::filesystem::path& partial,
                      const std::function<void(int64_t)>& on_progress);

  const HubSettings settings_;
  const std::string model_;
  HttpClient http_;
  absl::Duration asked_pause_;  // By the last answer.
  std::set<std::string> surely_absent_;
};

}  // namespace pando

#endif  // PANDO_NET_HUB_CLIENT_H_
