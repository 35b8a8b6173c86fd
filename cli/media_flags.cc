#include "cli/media_flags.h"

#include <algorithm>
#include <filesystem>
#include <system_error>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/format.h"
#include "base/status_macros.h"
#include "base/utf8.h"
#include "cli/generation.h"
#include "net/grpc_channel.h"

namespace pando {
namespace {

bool IsUrl(const std::string& source) {
  return absl::StartsWithIgnoreCase(source, "http://") ||
         absl::StartsWithIgnoreCase(source, "https://") || source.starts_with("data:");
}

// `room` is how many more bytes a request can carry.
absl::StatusOr<v1::Media> Read(const std::string& source, const std::string& folder,
                               int64_t& room) {
  v1::Media media;
  if (IsUrl(source) && IsValidUtf8(source)) {
    media.set_url(source);
    return media;
  }
  const std::string path = std::filesystem::path(folder) / source;
  std::error_code no_size;
  if (const auto size = std::filesystem::file_size(path, no_size); !no_size) {
    room -= static_cast<int64_t>(size);
  }
  if (room < 0) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, " takes the request over ", HumanBytes(kMaxGrpcMessageBytes)));
  }
  ASSIGN_OR_RETURN(*media.mutable_data(), ReadFile(path));
  if (media.data().empty()) return absl::InvalidArgumentError(path + " is empty");
  return media;
}

}  // namespace

std::vector<Flag> MediaFlags::Flags() {
  return {
      {"--image", &images, "A JPEG, PNG or WebP file, or its URL. Repeatable"},
      {"--video", &videos, "A video file, or its URL. Repeatable"},
      {"--frames", &frames, "How many frames to take of each --video. 0: the server's default"}};
}

absl::Status MediaFlags::CheckFrames() const {
  return frames == 0 || !videos.empty() ? absl::OkStatus() : UsageError("--frames needs --video");
}

absl::StatusOr<std::vector<v1::Media>> MediaFlags::Load(const std::string& folder) const {
  std::vector<v1::Media> all;
  int64_t room = kMaxGrpcMessageBytes;
  for (const std::string& source : images) {
    ASSIGN_OR_RETURN(all.emplace_back(), Read(source, folder, room));
  }
  for (const std::string& source : videos) {
    ASSIGN_OR_RETURN(all.emplace_back(), Read(source, folder, room));
    all.back().set_kind(v1::Media::KIND_VIDEO);
    if (frames != 0) all.back().set_frames(frames);
  }
  return all;
}

void AttachMedia(std::span<const v1::Media> media, v1::GenerateRequest& request) {
  if (media.empty()) return;
  if (request.has_prompt() && !absl::StrContains(request.prompt(), "<image>") &&
      !absl::StrContains(request.prompt(), "<video>")) {
    AddMessage("user", request.prompt(), request);
    request.clear_prompt();
  }
  auto* list = request.mutable_media();
  for (v1::Message& message : *request.mutable_messages()) {
    if (message.role() == "user") list = message.mutable_media();
  }
  const int own = list->size();
  list->Add(media.begin(), media.end());
  std::rotate(list->begin(), list->begin() + own, list->end());
}

}  // namespace pando
