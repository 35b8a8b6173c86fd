#include "router/relay/relay.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/format.h"
#include "base/status_macros.h"
#include "router/relay/exchange.h"
#include "router/request/media_source.h"
#include "router/request/validation.h"

namespace pando::router {
namespace {

// Requests below this size are bounded by their number alone.
constexpr size_t kSmallBytes = 64 << 10;

absl::Status Charge(size_t bytes, ByteBudget::Share& share) {
  return bytes < kSmallBytes ? absl::OkStatus() : share.Grow(static_cast<int64_t>(bytes));
}

absl::Status ShuttingDown() { return absl::UnavailableError("the router is shutting down"); }

absl::Status RouterFull(int limit) {
  return absl::ResourceExhaustedError(
      absl::StrCat("the router is full: it has ", WithCommas(limit),
                   " requests in flight (--max-requests); retry later"));
}

}  // namespace

Relay::Relay(Fleet& fleet, Metrics& metrics, const ApiKeys& keys, int max_requests,
             int max_flight_mebibytes, const WaitLimits& wait_limits, FetchRules fetch_rules)
    : fleet_(fleet),
      metrics_(metrics),
      keys_(keys),
      max_requests_(max_requests),
      budget_(max_flight_mebibytes),
      room_(wait_limits, metrics),
      fetcher_(fleet, pool_, budget_, std::move(fetch_rules)) {
  fleet_.OnRoom([this] { room_.Wake(); });
}

Relay::~Relay() { fleet_.OnRoom(nullptr); }

std::function<void()> Relay::Start(Call call) {
  const size_t bytes = call.bytes;
  const absl::Time deadline = call.deadline;
  const bool continues = call.continues;
  const absl::StatusOr<Caller> caller = keys_.Authenticate(std::exchange(call.api_key, {}));
  const auto share = std::make_shared<ByteBudget::Share>(budget_);
  const auto exchange = std::make_shared<Exchange>(
      Services{fleet_, metrics_, pool_, room_, history_, fetcher_}, std::move(call),
      caller.ok() ? caller->tenant : "", [this, share](Exchange* ended) {
        const absl::MutexLock lock(mutex_);
        running_.erase(ended);
      });
  absl::Status admission = caller.status();
  // The calls of one piece of work share the bytes of its hold.
  if (admission.ok() && !continues) admission = Charge(bytes, *share);
  if (admission.ok()) {
    const absl::MutexLock lock(mutex_);
    admission = Admit(bytes, continues);
    // Those that wait have a bound of their own, which is fair between tenants.
    if (admission.ok() && std::ssize(running_) - room_.size() >= max_requests_)
      admission = RouterFull(max_requests_);
    if (admission.ok()) running_.emplace(exchange.get(), exchange);
  }
  if (admission.ok()) {
    pool_.Post(bytes, [exchange] { exchange->Start(); });
  } else {
    exchange->Refuse(admission);
  }
  return [weak = std::weak_ptr(exchange), deadline] {
    const auto running = weak.lock();
    if (running == nullptr) return;
    // A client cancels at its deadline, which by our clock comes a little later.
    const bool late = absl::Now() + absl::Milliseconds(50) >= deadline;
    running->Fail(late ? absl::DeadlineExceededError("the deadline has passed")
                       : absl::CancelledError("the client has left"));
  };
}

absl::StatusOr<std::shared_ptr<void>> Relay::Hold(size_t bytes) {
  auto share = std::make_shared<ByteBudget::Share>(budget_);
  RETURN_IF_ERROR(Charge(bytes, *share));
  const absl::MutexLock lock(mutex_);
  if (closed_) return ShuttingDown();
  if (holds_ >= max_requests_) return RouterFull(max_requests_);
  ++holds_;
  return std::shared_ptr<void>(this, [this, share = std::move(share)](void*) {
    const absl::MutexLock lock(mutex_);
    --holds_;
  });
}

absl::Status Relay::StartErrand(const std::string& api_key, size_t bytes,
                                std::function<void(const Errand&)> work) {
  ASSIGN_OR_RETURN(Caller caller, keys_.Authenticate(api_key));
  ASSIGN_OR_RETURN(std::shared_ptr<void> hold, Hold(bytes));
  // `hold` outlives the call, since releasing it takes the lock that Post holds.
  return Post(bytes,
              std::bind_front(std::move(work), Errand{api_key, std::move(caller.tenant), hold}));
}

absl::Status Relay::Post(size_t bytes, std::function<void()> work) {
  const absl::MutexLock lock(mutex_);
  RETURN_IF_ERROR(Admit(bytes));
  pool_.Post(bytes, std::move(work));
  return absl::OkStatus();
}

void Relay::FetchMedia(const std::string& model, std::vector<Media*> media,
                       std::function<bool()> cancelled, std::function<void(absl::Status)> done) {
  if (std::ranges::count(media, nullptr, &Media::bytes) == 0) return done(absl::OkStatus());
  absl::StatusOr<std::shared_ptr<void>> hold = Hold(0);
  if (!hold.ok()) return done(hold.status());
  fetcher_.Fetch(model, std::move(media), std::move(cancelled),
                 [hold = *std::move(hold), done = std::move(done)](const absl::Status& status) {
                   done(status);
                 });
}

void Relay::Tokenize(Request request, std::function<bool()> cancelled,
                     std::function<void(absl::StatusOr<std::vector<int32_t>>)> done) {
  if (const absl::Status size = ValidateSize(request); !size.ok()) return done(size);
  const auto text = TextOf(request.model);
  if (!text.ok()) return done(text.status());
  const auto share = std::make_shared<ByteBudget::Share>(budget_);
  if (const absl::Status room = Charge(MediaBytes(request), *share); !room.ok()) return done(room);
  const auto kept = std::make_shared<Request>(std::move(request));
  FetchMedia(kept->model, MediaOf(*kept), std::move(cancelled),
             [kept, share, text = *text, done = std::move(done)](const absl::Status& status) {
               status.ok() ? done(text->Tokenize(*kept)) : done(status);
             });
}

absl::StatusOr<std::shared_ptr<const ModelText>> Relay::TextOf(const std::string& model) {
  ASSIGN_OR_RETURN(const std::string name, fleet_.ResolveModel(model));
  ASSIGN_OR_RETURN(const auto texts, fleet_.ReadyTexts(name));
  return texts.front();
}

void Relay::Close() {
  const absl::MutexLock lock(mutex_);
  closed_ = true;
}

bool Relay::WaitUntilIdle(absl::Duration limit) {
  const auto idle = [this] { return running_.empty() && holds_ == 0; };
  const absl::MutexLock lock(mutex_);
  return mutex_.AwaitWithTimeout(absl::Condition(&idle), limit);
}

void Relay::Abort() {
  decltype(running_) running;
  {
    const absl::MutexLock lock(mutex_);
    aborted_ = true;
    running = running_;
  }
  for (const auto& [key, exchange] : running) exchange->Fail(ShuttingDown());
  fetcher_.Abort();
}

absl::Status Relay::Admit(size_t bytes, bool continues) {
  if (continues ? aborted_ : closed_) return ShuttingDown();
  if (bytes > kMaxBodyBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("the request has ", WithCommas(static_cast<int64_t>(bytes)),
                     " bytes but the limit is ", WithCommas(kMaxBodyBytes)));
  }
  if (pool_.HasRoom(bytes)) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      "the router has too many large requests to read; retry later");
}

}  // namespace pando::router
