#include "worker/store/fetcher.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "base/log.h"

namespace pando {
namespace {

constexpr int kFetchThreads = 8;
constexpr size_t kMostJobs = 256;
// A pull may take as long as computing would, and this much more for a busy peer's steps.
constexpr absl::Duration kPullSlack = absl::Seconds(2);
constexpr absl::Duration kUnmeasuredPrefill = absl::Seconds(3);

}  // namespace

// A prompt's last token is always computed, as are those that predict a scored one.
PrefixView Fetcher::Job::wanted() const {
  const int size = spec.prompt_tokens();
  const int reusable =
      KeysOfTokens(std::min(size, spec.score_prompt_from.value_or(size)), spec.media) - 1;
  return PrefixView{spec.cache_namespace, spec.prompt}.First(std::max(0, reusable));
}

Fetcher::Fetcher(const KvPort& port, DiskTier* disk, Peers& peers)
    : port_(port), disk_(disk), peers_(peers) {
  for (int i = 0; i < kFetchThreads; ++i) threads_.emplace_back([this] { Work(); });
}

Fetcher::~Fetcher() {
  {
    const absl::MutexLock lock(mutex_);
    stopping_ = true;
  }
  changed_.SignalAll();
  for (std::thread& thread : threads_) thread.join();
}

void Fetcher::Fetch(RequestSpec spec, PullSource source, Done done) {
  Job job = {std::move(spec), std::move(source), std::move(done)};
  if (!Enqueue(job)) job.done(std::move(job.spec));
}

bool Fetcher::Enqueue(Job& job) {
  const PrefixView wanted = job.wanted();
  if ((disk_ == nullptr && job.source.tokens <= 0) || wanted.size() >= port_.LongestLike(wanted) ||
      wanted.cache_namespace.starts_with(kPrivateNamespace)) {
    return false;
  }
  job.cached = port_.Cached(wanted);
  const int to_pull = std::min(job.source.tokens, wanted.size()) - job.cached;
  if (to_pull > 0) {
    const double rate = port_.engine().Stats().steps.prefill_tokens_per_second;
    const absl::Duration computing = rate > 0 ? absl::Seconds(to_pull / rate) : kUnmeasuredPrefill;
    const absl::Time now = SteadyNow();
    // Half of the request's time is kept for computing after a failure.
    job.pull_deadline = now + std::min(computing + kPullSlack, (job.spec.deadline - now) / 2);
  } else if (disk_ == nullptr || !disk_->WorthReading(wanted, job.cached)) {
    return false;
  }
  const absl::MutexLock lock(mutex_);
  if (jobs_.size() == kMostJobs) return false;
  jobs_.push_back(std::move(job));
  changed_.Signal();
  return true;
}

std::list<Fetcher::Job>::iterator Fetcher::NextJob() {
  std::vector<PrefixView> coming;
  for (const Job& job : jobs_) {
    if (job.running) coming.push_back(job.wanted());
  }
  return std::ranges::find_if(jobs_, [&](const Job& job) {
    return !job.running && std::ranges::none_of(coming, [&](const PrefixView& other) {
      return SharedTokens(job.wanted(), other) > job.cached;
    });
  });
}

void Fetcher::Work() {
  while (true) {
    std::list<Job>::iterator job;
    {
      const absl::MutexLock lock(mutex_);
      while ((job = NextJob()) == jobs_.end()) {
        if (stopping_) return;
        changed_.Wait(&mutex_);
      }
      job->running = true;
    }
    job->spec.fetched = Run(*job);
    std::list<Job> finished;
    {
      const absl::MutexLock lock(mutex_);
      finished.splice(finished.end(), jobs_, job);
    }
    changed_.SignalAll();
    job->done(std::move(job->spec));
  }
}

std::vector<Fetched> Fetcher::Run(const Job& job) {
  const PrefixView wanted = job.wanted();
  std::vector<Fetched> fetched;
  int cached = port_.Cached(wanted);
  if (disk_ != nullptr && disk_->WorthReading(wanted, cached)) {
    fetched.push_back({KvSource::kDisk, cached, disk_->Read(wanted, cached)});
    cached = fetched.back().end;
  }
  if (job.source.tokens > cached && SteadyNow() < job.pull_deadline) {
    const int before = cached;
    const absl::Status status = peers_.Pull(job.source.address, wanted, job.pull_deadline, cached);
    fetched.push_back({KvSource::kPeer, before, cached});
    if (!status.ok()) {
      Log(Severity::kWarning, "a pull failed, so the prompt is computed",
          {{"peer", job.source.address}, {"cause", status.ToString()}});
    }
  }
  return fetched;
}

}  // namespace pando
