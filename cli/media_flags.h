#ifndef PANDO_CLI_MEDIA_FLAGS_H_
#define PANDO_CLI_MEDIA_FLAGS_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/command.h"
#include "pando/v1/inference.pb.h"

namespace pando {

// The pictures and clips that go with a prompt. Each is a path, or a URL for the router to fetch.
struct MediaFlags {
  std::vector<Flag> Flags();
  bool empty() const { return images.empty() && videos.empty(); }

  // For where no other clip can be named: a UsageError for --frames without --video.
  absl::Status CheckFrames() const;

  // Reads the files. A relative path starts from `folder`, or else from the working directory.
  absl::StatusOr<std::vector<v1::Media>> Load(const std::string& folder = "") const;

  std::vector<std::string> images;
  std::vector<std::string> videos;
  int frames = 0;
};

// Puts them at the start of the last message of a user. A raw prompt becomes such a message, unless
// it spells a placeholder or is token ids.
void AttachMedia(std::span<const v1::Media> media, v1::GenerateRequest& request);

}  // namespace pando

#endif  // PANDO_CLI_MEDIA_FLAGS_H_
