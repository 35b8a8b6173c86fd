#include "worker/service/probe_routes.h"

#include <memory>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "net/metrics.h"

namespace pando {
namespace {

using Responder = std::shared_ptr<HttpResponder>;

constexpr size_t kMostWaitingScrapes = 256;

class ScrapeQueue {
 public:
  explicit ScrapeQueue(decltype(Probes::metrics) collect)
      : collect_(std::move(collect)), thread_([this] { Run(); }) {}
  ~ScrapeQueue() {
    {
      const absl::MutexLock lock(mutex_);
      stopping_ = true;
    }
    thread_.join();
  }

  bool Add(const Responder& scrape) {
    const absl::MutexLock lock(mutex_);
    if (waiting_.size() == kMostWaitingScrapes) return false;
    waiting_.push_back(scrape);
    return true;
  }

 private:
  void Run() {
    const auto wanted = [this] { return stopping_ || !waiting_.empty(); };
    while (true) {
      std::vector<Responder> scrapes;
      {
        const absl::MutexLock lock(mutex_, absl::Condition(&wanted));
        if (stopping_) return;
        scrapes.swap(waiting_);
      }
      for (const Responder& scrape : scrapes) SendMetrics(collect_(), *scrape);
    }
  }

  const decltype(Probes::metrics) collect_;
  absl::Mutex mutex_;
  std::vector<Responder> waiting_;
  bool stopping_ = false;
  std::thread thread_;
};

HttpHandler ProbeHandler(std::function<absl::Status()> probe) {
  return [probe = std::move(probe)](const HttpRequest&, const Responder& to) {
    const absl::Status status = probe();
    to->Send({.status = status.ok() ? 200 : 503},
             absl::StrCat(status.ok() ? "ok" : status.message(), "\n"));
  };
}

}  // namespace

std::vector<HttpRoute> ProbeRoutes(Probes probes) {
  const auto scrapes = std::make_shared<ScrapeQueue>(std::move(probes.metrics));
  return {{"GET", "/healthz", ProbeHandler(std::move(probes.health))},
          {"GET", "/readyz", ProbeHandler(std::move(probes.readiness))},
          {"GET", "/metrics", [scrapes](const HttpRequest&, const Responder& to) {
             if (!scrapes->Add(to)) to->Send({.status = 503}, "too many scrapes are waiting\n");
           }}};
}

}  // namespace pando
