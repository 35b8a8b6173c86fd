#include "router/relay/media_fetcher.h"

#include <map>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/format.h"
#include "base/status_macros.h"
#include "base/utf8.h"
#include "media/limits.h"
#include "net/http_client.h"
#include "router/request/errors.h"
#include "router/request/refusal.h"
#include "router/request/validation.h"

namespace pando::router {
namespace {

constexpr size_t kMaxTasks = 128;
constexpr int kMaxRedirects = 5;

using Bytes = std::shared_ptr<const std::string>;

absl::StatusOr<std::string> Admit(const HostList& hosts, const std::string& url) {
  absl::StatusOr<std::string> admitted = hosts.Admit(url);
  if (!absl::IsPermissionDenied(admitted.status())) return admitted;
  return absl::InvalidArgumentError(
      absl::StrCat(admitted.status().message(),
                   " is not among the hosts that the router may fetch from (--media-host); send "
                   "the file itself"));
}

// A host's failure is the request's to mend, and no sign that the router is unavailable.
absl::Status BlameUrl(const std::string& url, const absl::Status& status) {
  if (absl::IsResourceExhausted(status) || absl::IsCancelled(status)) return status;
  return absl::InvalidArgumentError(
      absl::StrCat("cannot fetch ", Excerpt(url), ": ", ToValidUtf8(status.message())));
}

// The URLs of one request, one after another.
class Download {
 public:
  Download(const FetchRules& rules, ByteBudget budget, std::function<bool()> cancelled)
      : rules_(rules), budget_(std::move(budget)), cancelled_(std::move(cancelled)) {}

  absl::Status Fill(const std::vector<Media*>& all) {
    std::map<std::string_view, Bytes> fetched;
    for (Media* media : all) {
      Bytes& bytes = fetched[media->url];
      if (bytes == nullptr) {
        const absl::StatusOr<Bytes> file = Get(*media);
        if (!file.ok()) return BlameUrl(media->url, file.status());
        bytes = *file;
      }
      media->bytes = bytes;
    }
    return absl::OkStatus();
  }

  int64_t bytes() const { return bytes_; }

 private:
  struct File {
    explicit File(ByteBudget budget) : share(std::move(budget)) {}

    ByteBudget::Share share;
    std::string bytes;
  };

  absl::StatusOr<Bytes> Get(const Media& media) {
    const auto file = std::make_shared<File>(budget_);
    HttpFetch fetch = {.url = media.url, .cancelled = cancelled_};
    fetch.on_body = [&](int /*status*/, std::string_view piece) {
      return Append(piece, media.kind, *file);
    };
    for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
      ASSIGN_OR_RETURN(fetch.url, Admit(rules_.hosts, fetch.url));
      fetch.timeout = deadline_ - SteadyNow();
      const absl::StatusOr<HttpReply> reply = client_.Fetch(fetch);
      // libcurl rounds its time limit down.
      if (!reply.ok() && SteadyNow() + absl::Milliseconds(10) >= deadline_) {
        return absl::DeadlineExceededError(absl::StrCat("the request's files took over ",
                                                        absl::FormatDuration(rules_.time_limit),
                                                        " (--media-seconds)"));
      }
      RETURN_IF_ERROR(reply.status());
      if (reply->status == 200) return Bytes(file, &file->bytes);
      if (reply->redirect.empty()) {
        return absl::UnknownError(absl::StrCat("the host answered with status ", reply->status));
      }
      fetch.url = reply->redirect;
    }
    return absl::UnknownError(absl::StrCat("it redirects more than ", kMaxRedirects, " times"));
  }

  absl::Status Append(std::string_view piece, Media::Kind kind, File& file) {
    const int64_t limit = kind == Media::Kind::kImage ? kMaxPictureBytes : kMaxClipBytes;
    if (std::ssize(file.bytes) + std::ssize(piece) > limit) {
      return absl::InvalidArgumentError(absl::StrCat("it is over the limit of ", WithCommas(limit),
                                                     " bytes for a ", NounOf(kind)));
    }
    bytes_ += std::ssize(piece);
    RETURN_IF_ERROR(CheckMediaBytes(bytes_));
    RETURN_IF_ERROR(file.share.Grow(std::ssize(piece)));
    file.bytes += piece;
    return absl::OkStatus();
  }

  const FetchRules& rules_;
  const ByteBudget budget_;
  const std::function<bool()> cancelled_;
  const absl::Time deadline_ = SteadyNow() + rules_.time_limit;
  HttpClient client_;
  int64_t bytes_ = 0;
};

}  // namespace

MediaFetcher::MediaFetcher(Fleet& fleet, TextPool& pool, ByteBudget budget, FetchRules rules)
    : fleet_(fleet), pool_(pool), budget_(std::move(budget)), rules_(std::move(rules)) {}

MediaFetcher::~MediaFetcher() { Abort(); }

void MediaFetcher::Fetch(const std::string& model, std::vector<Media*> media,
                         std::function<bool()> cancelled, std::function<void(absl::Status)> done) {
  std::erase_if(media, [](const Media* each) { return each->bytes != nullptr; });
  if (media.empty()) return done(absl::OkStatus());
  if (const absl::Status status = Check(model, media); !status.ok()) return done(status);

  const absl::Status spawned =
      Spawn([this, media = std::move(media), cancelled = std::move(cancelled), done]() mutable {
        Download download(rules_, budget_, [&] { return aborted_ || cancelled(); });
        absl::Status status = download.Fill(media);
        if (aborted_) status = absl::UnavailableError("the router is shutting down");
        pool_.Post(download.bytes(), std::bind_front(std::exchange(done, nullptr), status));
      });
  if (!spawned.ok()) done(spawned);
}

// What can be refused with no connection made.
absl::Status MediaFetcher::Check(const std::string& model, const std::vector<Media*>& media) {
  ASSIGN_OR_RETURN(const std::string name, fleet_.ResolveModel(model));
  ASSIGN_OR_RETURN(const auto texts, fleet_.ReadyTexts(name));
  for (const Media* each : media) {
    RETURN_IF_ERROR(texts.front()->CheckTakes(each->kind));
    const absl::Status admission = Admit(rules_.hosts, each->url).status();
    if (!admission.ok()) return BlameUrl(each->url, admission);
  }
  return absl::OkStatus();
}

absl::Status MediaFetcher::Spawn(std::function<void()> work) {
  const absl::MutexLock lock(mutex_);
  std::erase_if(tasks_, [](const Task& task) { return task.ended.load(); });
  if (tasks_.size() == kMaxTasks) {
    return Refusal("url_fetches",
                   absl::StrCat("the router is fetching URLs for ", kMaxTasks, " requests"));
  }
  Task& task = tasks_.emplace_back();
  task.thread = std::jthread([&task, work = std::move(work)]() mutable {
    std::exchange(work, nullptr)();
    task.ended = true;
  });
  return absl::OkStatus();
}

}  // namespace pando::router
