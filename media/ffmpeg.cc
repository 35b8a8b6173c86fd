#include "media/ffmpeg.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/clock.h"
#include "base/format.h"
#include "base/process.h"
#include "base/status_macros.h"
#include "media/limits.h"
#include "media/sandbox.h"

namespace pando {
namespace {

constexpr int64_t kMemoryBytes = int64_t{2} << 30;
constexpr int kThreads = 2;
constexpr size_t kReadBytes = 64 << 10;
constexpr size_t kLongestRecord = kMaxFramePixels * 3 + kReadBytes;
constexpr size_t kKeptErrorBytes = 4096;
constexpr int kPollMilliseconds = 20;

absl::StatusOr<std::string> FindProgram() {
  const char* folders = std::getenv("PATH");
  for (const std::string_view folder : absl::StrSplit(folders ? folders : "", ':')) {
    std::error_code error;
    const auto path = std::filesystem::canonical(absl::StrCat(folder, "/ffmpeg"), error);
    if (std::filesystem::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0) {
      return path.string();
    }
  }
  return absl::FailedPreconditionError(
      "video needs the ffmpeg program, version 6 or later, and the worker has none on its PATH");
}

absl::StatusOr<FileDescriptor> FileInMemory(std::string_view bytes) {
  constexpr const char* kContext = "cannot hand the clip to ffmpeg";
  FileDescriptor file(memfd_create("clip", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (file.get() < 0) return absl::ErrnoToStatus(errno, kContext);
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(file.get(), bytes.data(), bytes.size()));
    if (written < 0) return absl::ErrnoToStatus(errno, kContext);
    bytes.remove_prefix(written);
  }
  fcntl(file.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK);
  return file;
}

struct Pipe {
  FileDescriptor ours;
  FileDescriptor theirs;
};

absl::StatusOr<Pipe> OpenPipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return absl::ErrnoToStatus(errno, "cannot start ffmpeg");
  return Pipe{FileDescriptor(ends[0]), FileDescriptor(ends[1])};
}

// Appends what has come. At the pipe's end, takes it out of the poll.
void ReadReady(pollfd& pipe, std::string& text) {
  if (pipe.revents == 0) return;
  const size_t held = text.size();
  text.resize(held + kReadBytes);
  const ssize_t count = TEMP_FAILURE_RETRY(read(pipe.fd, &text[held], kReadBytes));
  text.resize(count > 0 ? held + count : held);
  if (count <= 0) pipe.fd = -1;
}

// The first line, which names the cause, without the "[h264 @ 0x55d0] " before it.
std::string FirstComplaint(std::string_view errors) {
  std::string_view line = errors.substr(0, errors.find('\n'));
  while (line.starts_with('[') && absl::StrContains(line, "] ")) {
    line.remove_prefix(line.find("] ") + 2);
  }
  return absl::CHexEscape(line.substr(0, 200));
}

absl::Status Explain(int exit_status, std::string_view errors) {
  const auto says = [&](std::string_view words) { return absl::StrContains(errors, words); };
  const std::string complaint = FirstComplaint(errors);
  // 127 is the loader's, when it misses a library.
  if (exit_status == 127 || says("Unrecognized option") || says("Protocol not found")) {
    return absl::FailedPreconditionError(
        "video needs ffmpeg 6 or later, and the worker's does not run: " + complaint);
  }
  if (says("matches no streams")) return absl::InvalidArgumentError("the clip has no video stream");
  if (says("exceeds specified max pixel count")) {
    return absl::InvalidArgumentError(absl::StrCat("a frame of the clip is past the limit of ",
                                                   WithCommas(kMaxFramePixels), " pixels"));
  }
  if (says("Cannot allocate memory")) {
    return absl::InvalidArgumentError(
        absl::StrCat("the clip takes more than ", kMemoryBytes >> 30, " GiB of memory to decode"));
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "the clip is corrupt, or ffmpeg cannot decode it: ",
      complaint.empty() ? absl::StrCat("it ended with status ", exit_status) : complaint));
}

}  // namespace

absl::StatusOr<Ffmpeg> Ffmpeg::Open(std::string_view clip, std::string demuxer,
                                    const std::atomic<bool>& cancelled, absl::Duration time_limit) {
  Ffmpeg ffmpeg;
  ASSIGN_OR_RETURN(ffmpeg.program_, FindProgram());
  ASSIGN_OR_RETURN(ffmpeg.clip_, FileInMemory(clip));
  ffmpeg.demuxer_ = std::move(demuxer);
  ffmpeg.cancelled_ = &cancelled;
  ffmpeg.time_limit_ = time_limit;
  ffmpeg.deadline_ = SteadyNow() + time_limit;
  return ffmpeg;
}

absl::Status Ffmpeg::Run(const std::vector<std::string>& options, const Reader& reader) {
  ASSIGN_OR_RETURN(Pipe output, OpenPipe());
  ASSIGN_OR_RETURN(Pipe errors, OpenPipe());
  const Sandbox sandbox(program_, kMemoryBytes, time_limit_ * 2 * kThreads);
  lseek(clip_.get(), 0, SEEK_SET);
  ChildOptions start = {.program = program_,
                        .arguments = Arguments(options),
                        // Each thread's arena would count against the memory.
                        .environment = {{"MALLOC_ARENA_MAX", "1"}},
                        .inherit_environment = false,
                        .input = clip_.get(),
                        .output = output.theirs.get(),
                        .error = errors.theirs.get(),
                        .prepare = [&] { return sandbox.Enter(); }};
  if (const char* path = std::getenv("LD_LIBRARY_PATH"))
    start.environment["LD_LIBRARY_PATH"] = path;
  const auto child = ChildProcess::Start(start);
  if (!child.ok()) return absl::FailedPreconditionError(child.status().message());
  output.theirs = FileDescriptor();
  errors.theirs = FileDescriptor();

  ASSIGN_OR_RETURN(const std::string complaints,
                   Drain(output.ours.get(), errors.ours.get(), reader));
  std::optional<int> exit_status;
  while (!(exit_status = (*child)->Wait(absl::Milliseconds(kPollMilliseconds)))) {
    RETURN_IF_ERROR(CheckTime());
  }
  return *exit_status == 0 ? absl::OkStatus() : Explain(*exit_status, complaints);
}

std::vector<std::string> Ffmpeg::Arguments(const std::vector<std::string>& options) const {
  // The demuxer is named and may open nothing but standard input, so a clip cannot be a playlist.
  // Decoders round sizes up before they compare them with -max_pixels. Filters that started again
  // would count frames from 0 again.
  std::vector<std::string> arguments = absl::StrSplit(
      absl::StrCat("-nostdin -loglevel error -xerror -filter_threads 1 -threads ", kThreads,
                   " -max_pixels ", kMaxFramePixels * 5 / 4,
                   " -reinit_filter 0 -protocol_whitelist fd -format_whitelist ", demuxer_, " -f ",
                   demuxer_, " -i fd: -map 0:V:0 -fps_mode passthrough -threads 1"),
      ' ');
  arguments.insert(arguments.end(), options.begin(), options.end());
  arguments.emplace_back("pipe:1");
  return arguments;
}

absl::Status Ffmpeg::CheckTime() const {
  if (*cancelled_) return absl::CancelledError("decoding was cancelled");
  if (SteadyNow() < deadline_) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the clip takes more than ",
                                                 absl::ToDoubleSeconds(time_limit_),
                                                 " s to decode; shorten it or scale it down"));
}

absl::StatusOr<std::string> Ffmpeg::Drain(int output, int errors, const Reader& reader) const {
  std::array<pollfd, 2> pipes = {{{output, POLLIN}, {errors, POLLIN}}};
  std::string unread;
  std::string complaints;
  while (pipes[0].fd >= 0 || pipes[1].fd >= 0) {
    RETURN_IF_ERROR(CheckTime());
    if (poll(pipes.data(), pipes.size(), kPollMilliseconds) <= 0) continue;
    ReadReady(pipes[1], complaints);
    if (complaints.size() > kKeptErrorBytes) complaints.resize(kKeptErrorBytes);
    ReadReady(pipes[0], unread);
    std::string_view rest = unread;
    while (true) {
      ASSIGN_OR_RETURN(const size_t taken, reader(rest));
      if (taken == 0) break;
      rest.remove_prefix(taken);
    }
    if (rest.size() > kLongestRecord) return absl::InternalError("ffmpeg's output is not readable");
    unread.erase(0, unread.size() - rest.size());
  }
  return complaints;
}

}  // namespace pando
