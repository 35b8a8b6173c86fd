#ifndef PANDO_MEDIA_FFMPEG_H_
#define PANDO_MEDIA_FFMPEG_H_

#include <atomic>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/files.h"

namespace pando {

// Runs the ffmpeg program from PATH on one clip, in a Sandbox. Not thread-safe.
class Ffmpeg {
 public:
  // Takes one record from the start of the output, and gives its length: 0 if it is not whole yet.
  // An error ends the run.
  using Reader = std::function<absl::StatusOr<size_t>(std::string_view)>;

  // Copies the clip to a file in memory. The time limit is for all runs together.
  static absl::StatusOr<Ffmpeg> Open(std::string_view clip, std::string demuxer,
                                     const std::atomic<bool>& cancelled, absl::Duration time_limit);

  // Converts the first video stream, upright, with no frame added or dropped. `options` are
  // ffmpeg's for the output.
  absl::Status Run(const std::vector<std::string>& options, const Reader& reader);

 private:
  Ffmpeg() = default;

  std::vector<std::string> Arguments(const std::vector<std::string>& options) const;
  absl::Status CheckTime() const;
  // Until both pipes close. Gives the start of what came through `errors`.
  absl::StatusOr<std::string> Drain(int output, int errors, const Reader& reader) const;

  std::string program_;
  FileDescriptor clip_;
  std::string demuxer_;
  const std::atomic<bool>* cancelled_ = nullptr;
  absl::Duration time_limit_;
  absl::Time deadline_;
};

}  // namespace pando

#endif  // PANDO_MEDIA_FFMPEG_H_
