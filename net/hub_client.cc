#include "net/hub_client.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/format.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "net/file_hash.h"

namespace pando {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxRedirects = 10;
constexpr int kAttempts = 5;
constexpr absl::Duration kLongestPause = absl::Minutes(5);  // The hub's window for rate limits.

std::string EscapeForUrl(std::string_view text, std::string_view keep) {
  std::string escaped;
  for (const char c : text) {
    const bool plain = absl::ascii_isalnum(c) || keep.find(c) != std::string_view::npos;
    escaped += plain ? std::string(1, c) : absl::StrFormat("%%%02X", static_cast<unsigned char>(c));
  }
  return escaped;
}

// The scheme, the host and the port.
std::string_view Origin(std::string_view url) {
  return url.substr(0, url.find('/', url.find("://") + 3));
}

// From `RateLimit: "api";r=0;t=55`, or else from Retry-After.
absl::Duration AskedPause(const HttpReply& reply) {
  const std::string limit = reply.Header("ratelimit");
  std::string time = reply.Header("retry-after");
  if (const size_t at = limit.find(";r=0;t="); at != limit.npos) time = limit.substr(at + 7);
  int seconds = 0;
  std::from_chars(time.data(), time.data() + time.size(), seconds);
  return std::min(absl::Seconds(seconds), kLongestPause);
}

int64_t SizeOnDisk(const fs::path& path) {
  std::error_code error;
  const auto size = static_cast<int64_t>(fs::file_size(path, error));
  return error ? 0 : size;
}

absl::StatusOr<HubFile> ReadMetadata(const std::string& name, const HttpReply& reply) {
  const auto linked = [&](const std::string& first, const std::string& second) {
    return reply.Header(reply.headers.contains(first) ? first : second);
  };
  HubFile file = {name, reply.Header("x-repo-commit")};
  file.hash = absl::StripPrefix(linked("x-linked-etag", "etag"), "W/");
  std::erase(file.hash, '"');
  if (!IsHex(file.commit, 40) || !(IsHex(file.hash, 40) || IsHex(file.hash, 64)) ||
      !absl::SimpleAtoi(linked("x-linked-size", "content-length"), &file.size) || file.size < 0) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the answer about ", name,
        " has no valid commit, hash and size; check that HF_ENDPOINT is a Hugging Face hub"));
  }
  return file;
}

}  // namespace

bool IsHex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

bool HubClient::BackOff(const absl::Status& status, int failures) {
  const absl::Duration asked = std::exchange(asked_pause_, absl::ZeroDuration());
  if (!absl::IsUnavailable(status) || failures >= kAttempts) return false;
  if (asked > absl::ZeroDuration()) {
    Log(Severity::kWarning, "the hub asks for a pause", {{"for", absl::FormatDuration(asked)}});
  }
  absl::SleepFor(std::max(asked, absl::Milliseconds(125 << failures)));
  return true;
}

absl::StatusOr<HttpReply> HubClient::Request(const std::string& revision, const std::string& name,
                                             HttpFetch fetch) {
  fetch.url = absl::StrCat(settings_.endpoint, "/", model_, "/resolve/",
                           EscapeForUrl(revision, "-._"), "/", EscapeForUrl(name, "-._/"));
  fetch.stall_seconds = fetch.on_body ? settings_.download_seconds : settings_.etag_seconds;
  const absl::Time deadline = SteadyNow() + fetch.timeout;
  std::string commit;
  for (int hop = 0; hop <= kMaxRedirects; ++hop) {
    fetch.bearer_token = Origin(fetch.url) == Origin(settings_.endpoint) ? settings_.token : "";
    fetch.timeout = deadline - SteadyNow();
    absl::StatusOr<HttpReply> reply = http_.Fetch(fetch);
    if (!reply.ok()) return WithContext(reply.status(), absl::StrCat("while fetching ", name));
    if (reply->status == 408 || reply->status == 429 || reply->status >= 500) {
      asked_pause_ = AskedPause(*reply);
      return absl::UnavailableError(absl::StrCat("the hub answers ", reply->status, " for ", name));
    }
    if (commit.empty()) commit = reply->Header("x-repo-commit");
    reply->headers["x-repo-commit"] = commit;
    // The redirect to a large file's storage already describes the file.
    const bool described = !fetch.on_body && reply->headers.contains("x-linked-size");
    if (reply->redirect.empty() || described) return reply;
    if (fetch.url.starts_with("https:") && !reply->redirect.starts_with("https:")) {
      return absl::FailedPreconditionError(absl::StrCat(name, " redirects away from HTTPS"));
    }
    fetch.url = reply->redirect;
  }
  return absl::FailedPreconditionError(absl::StrCat(name, " redirects without end"));
}

absl::Status HubClient::Refusal(const HttpReply& reply, const std::string& revision) const {
  const std::string code = reply.Header("x-error-code");
  const std::string remedy = settings_.token.empty()
                                 ? "set HF_TOKEN to a token that may read it"
                                 : "check that the token in HF_TOKEN or the token file may read it";
  if (code == "GatedRepo") {
    return absl::PermissionDeniedError(
        absl::StrCat("the model is gated; accept its terms at https://huggingface.co/", model_,
                     ", and ", remedy));
  }
  if (code == "RevisionNotFound") {
    return absl::NotFoundError(
        absl::StrCat("there is no revision '", revision, "'; give a branch, a tag or a commit"));
  }
  if (reply.Header("x-error-message").starts_with("Invalid credentials") &&
      !settings_.token.empty()) {
    return absl::UnauthenticatedError(
        "the hub rejects the token in HF_TOKEN or the token file; replace or remove it, or, "
        "since a browser login expires, run `hf auth login` again");
  }
  // The hub answers 401 for a model that does not exist, so as not to reveal private ones.
  if (reply.status == 401 || reply.status == 403 || reply.status == 404) {
    return absl::NotFoundError(
        absl::StrCat("there is no such folder, and the hub has no such model or refuses it (HTTP ",
                     reply.status, "); check the name, and if the model is private, ", remedy));
  }
  return absl::FailedPreconditionError(absl::StrCat("the hub answers HTTP ", reply.status));
}

absl::StatusOr<std::optional<HubFile>> HubClient::Find(const std::string& revision,
                                                       const std::string& name,
                                                       absl::Duration timeout) {
  absl::StatusOr<HttpReply> reply;
  int failures = 0;
  do {
    reply = Request(revision, name, {.timeout = timeout});
  } while (timeout == absl::InfiniteDuration() && BackOff(reply.status(), ++failures));
  RETURN_IF_ERROR(reply.status());
  // Mirrors give no error code. Only config.json is asked for before the model is known to exist.
  const std::string code = reply->Header("x-error-code");
  if (code == "EntryNotFound") surely_absent_.insert(name);
  if (code == "EntryNotFound" || (reply->status == 404 && code.empty() && name != "config.json")) {
    return std::nullopt;
  }
  if (reply->status >= 400) return Refusal(*reply, revision);
  return ReadMetadata(name, *reply);
}

absl::Status HubClient::Append(const HubFile& file, const fs::path& partial,
                               const std::function<void(int64_t)>& on_progress) {
  const FileDescriptor out(open(partial.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  const auto disk_error = [&] {
    return absl::ErrnoToStatus(errno, absl::StrCat("cannot write ", partial.string()));
  };
  if (out.get() < 0) return disk_error();
  int64_t size = SizeOnDisk(partial);
  if (size >= file.size) return absl::OkStatus();
  bool first = true;
  const auto write = [&](int status, std::string_view bytes) {
    if (std::exchange(first, false) && status != 206) size = 0;  // The range was ignored.
    if (size + std::ssize(bytes) > file.size) {
      return absl::DataLossError("the hub sends more than the size it gave");
    }
    while (!bytes.empty()) {
      const ssize_t written = pwrite(out.get(), bytes.data(), bytes.size(), size);
      if (written < 0) return disk_error();
      size += written;
      bytes.remove_prefix(written);
    }
    on_progress(size);
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(const HttpReply reply,
                   Request(file.commit, file.name, {.offset = size, .on_body = write}));
  if (reply.status >= 300) return Refusal(reply, file.commit);
  if (size < file.size) return absl::UnavailableError(absl::StrCat(file.name, " was cut short"));
  return fsync(out.get()) == 0 ? absl::OkStatus() : disk_error();
}

absl::Status HubClient::Download(const HubFile& file, const fs::path& partial,
                                 const std::function<void(int64_t)>& on_progress) {
  const FileHash kind = file.hash.size() == 64 ? FileHash::kSha256 : FileHash::kGitBlob;
  // The second pass starts from nothing, in case what an earlier run left was the fault.
  for (int pass = 0; pass < 2; ++pass) {
    absl::Status status;
    int failures = 0;
    do {
      const int64_t before = SizeOnDisk(partial);
      status = Append(file, partial, on_progress);
      if (SizeOnDisk(partial) > before) failures = 0;
    } while (BackOff(status, ++failures));
    RETURN_IF_ERROR(status);
    ASSIGN_OR_RETURN(const std::string hash, HashFile(partial, kind));
    if (hash == file.hash) return absl::OkStatus();
    unlink(partial.c_str());
  }
  return absl::DataLossError(
      absl::StrCat(file.name,
                   " arrived twice with the wrong checksum and was discarded; check any "
                   "proxy or mirror, and try again"));
}

}  // namespace pando
