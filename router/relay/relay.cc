#include "router/relay/relay.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/clock.h"
#include "base/format.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "router/relay/exchange.h"
#include "router/request/media_source.h"
#include "router/request/refusal.h"
#include "router/request/validation.h"

namespace pando::router {
namespace {

// Requests below this size are bounded by their number alone.
constexpr size_t kSmallBytes = 64 << 10;
// How far the calls of errands that have begun may pass --max-requests. The spare requests are a
// program's calls at once.
constexpr int kSpareFactor = 4;
constexpr int kSpareRequests = 32;
// A line for each refusal would cost more than the refusal does.
constexpr absl::Duration kRefusalLogPeriod = absl::Seconds(10);

absl::Status ShuttingDown() { return absl::UnavailableError("the router is shutting down"); }

absl::Status RouterFull(int limit) {
  return Refusal("max_requests", absl::StrCat("the router is full: it has ", WithCommas(limit),
                                              " requests in flight (--max-requests)"));
}

// Cancels `exchange`, if it still runs.
void Abandon(const std::weak_ptr<Exchange>& exchange, absl::Time deadline) {
  const auto running = exchange.lock();
  if (running == nullptr) return;
  // A client cancels at its deadline, which by our clock comes a little later.
  const bool late = absl::Now() + absl::Milliseconds(50) >= deadline;
  running->Fail(late ? absl::DeadlineExceededError("the deadline has passed")
                     : absl::CancelledError("the client has left"));
}

}  // namespace

struct Relay::Ticket {
  explicit Ticket(const ByteBudget& budget) : bytes(budget) {}

  absl::Status Charge(size_t more) {
    return more < kSmallBytes ? absl::OkStatus() : bytes.Grow(static_cast<int64_t>(more));
  }
  void Conclude() const {
    if (place != nullptr) place->Release();
  }

  ByteBudget::Share bytes;
  std::shared_ptr<Quotas::Place> place;
  bool streamed = false;  // The client has been given output.
};

Relay::Relay(Fleet& fleet, Metrics& metrics, const ApiKeys& keys, int max_requests,
             int max_flight_mebibytes, const WaitLimits& wait_limits, FetchRules fetch_rules)
    : fleet_(fleet),
      metrics_(metrics),
      keys_(keys),
      max_requests_(max_requests),
      budget_(max_flight_mebibytes),
      text_budget_(max_flight_mebibytes),
      room_(wait_limits, metrics),
      fetcher_(fleet, pool_, budget_, std::move(fetch_rules)) {
  fleet_.OnRoom([this] { room_.Wake(); });
}

Relay::~Relay() { fleet_.OnRoom(nullptr); }

std::function<void()> Relay::Start(Call call) {
  const std::string api_key = std::exchange(call.api_key, {});
  const absl::StatusOr<Caller> known =
      call.continues_for ? *call.continues_for : keys_.Authenticate(api_key);
  const Caller caller = known.value_or(Caller());
  // With several models, the exchange asks the room once it has read which one is meant.
  const std::string model = fleet_.ResolveModel("").value_or("");
  const absl::Status queue =
      known.ok() && !call.continues_for ? room_.Admit(model, caller.tenant) : absl::OkStatus();
  const auto ticket = std::make_shared<Ticket>(budget_);
  if (!call.continues_for) {
    call.parse = [ticket, charged = call.bytes,
                  parse = std::move(call.parse)]() -> absl::StatusOr<Request> {
      ASSIGN_OR_RETURN(Request request, parse());
      RETURN_IF_ERROR(ticket->Charge(std::max(SamplingBytes(request.sampling), charged) - charged));
      return request;
    };
  }
  call.on_output = [ticket, on_output = std::move(call.on_output)](
                       const Receipt& receipt, const Output& output, ReadPause pause) {
    ticket->streamed = true;
    on_output(receipt, output, std::move(pause));
  };
  call.on_end = [this, caller, ticket, on_end = std::move(call.on_end)](
                    const Receipt& receipt, const absl::StatusOr<std::vector<Output>>& outputs) {
    Settle(caller, *ticket, receipt, outputs.status());
    ticket->Conclude();
    on_end(receipt, outputs);
  };

  absl::ReleasableMutexLock lock(mutex_);
  const absl::Status admission =
      known.ok() ? AdmitCall(caller, call, queue, *ticket) : known.status();
  if (absl::IsResourceExhausted(admission)) {
    lock.Release();
    metrics_.CountStart();
    metrics_.CountEnd(model, admission.code());
    call.on_end({.request_id = NewRequestId(), .model = model}, admission);
    return [] {};
  }
  const size_t bytes = call.bytes;
  const absl::Time deadline = call.deadline;
  const auto exchange =
      std::make_shared<Exchange>(Services{fleet_, metrics_, pool_, room_, history_, fetcher_},
                                 std::move(call), caller.tenant, [this](Exchange* ended) {
                                   const absl::MutexLock lock(mutex_);
                                   running_.erase(ended);
                                 });
  if (admission.ok()) running_.emplace(exchange.get(), exchange);
  lock.Release();
  if (admission.ok()) {
    pool_.Post(bytes, [exchange] { exchange->Start(); });
  } else {
    exchange->Refuse(admission);
  }
  return std::bind_front(Abandon, std::weak_ptr(exchange), deadline);
}

absl::Status Relay::StartErrand(const std::string& api_key, size_t bytes, Errand::Needs needs,
                                std::function<void(const Errand&)> work) {
  ASSIGN_OR_RETURN(const Caller caller, keys_.Authenticate(api_key));
  const auto ticket =
      std::make_shared<Ticket>(needs == Errand::Needs::kText ? text_budget_ : budget_);
  absl::Status admission;
  {
    const absl::MutexLock lock(mutex_);
    admission = closed_ ? ShuttingDown() : Admit(caller, bytes, errands_, *ticket);
    if (admission.ok()) ++errands_;
  }
  RETURN_IF_ERROR(Noted(caller.tenant, admission));
  const std::shared_ptr<Ticket> held(ticket.get(), [this, ticket](Ticket*) {
    ticket->Conclude();
    const absl::MutexLock lock(mutex_);
    --errands_;
  });
  Errand errand{caller, [held] { held->Conclude(); }};
  pool_.Post(bytes, std::bind_front(std::move(work), std::move(errand)));
  return absl::OkStatus();
}

absl::Status Relay::CheckRoom(const std::string& model, const Errand& errand) {
  const absl::Status room =
      room_.Admit(fleet_.ResolveModel(model).value_or(""), errand.caller.tenant);
  if (!room.ok()) quotas_.Refund(errand.caller.tenant);
  return Noted(errand.caller.tenant, room);
}

void Relay::FetchMedia(const std::string& model, std::vector<Media*> media,
                       std::function<bool()> cancelled, std::function<void(absl::Status)> done) {
  fetcher_.Fetch(model, std::move(media), std::move(cancelled), std::move(done));
}

void Relay::Tokenize(Request request, std::function<bool()> cancelled,
                     std::function<void(absl::StatusOr<std::vector<int32_t>>)> done) {
  if (const absl::Status size = ValidateSize(request); !size.ok()) return done(size);
  const auto text = TextOf(request.model);
  if (!text.ok()) return done(text.status());
  const auto files = std::make_shared<Ticket>(budget_);
  if (const absl::Status room = files->Charge(MediaBytes(request)); !room.ok()) return done(room);
  const auto kept = std::make_shared<Request>(std::move(request));
  FetchMedia(kept->model, MediaOf(*kept), std::move(cancelled),
             [kept, files, text = *text, done = std::move(done)](const absl::Status& status) {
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
  const auto idle = [this] { return running_.empty() && errands_ == 0; };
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

absl::Status Relay::AdmitCall(const Caller& caller, const Call& call, const absl::Status& queue,
                              Ticket& ticket) {
  if (call.continues_for ? aborted_ : closed_) return ShuttingDown();
  RETURN_IF_ERROR(queue);
  // Those that wait have a bound of their own, which is fair between tenants.
  const int running = static_cast<int>(running_.size()) - room_.size();
  if (!call.continues_for) return Admit(caller, call.bytes, running, ticket);
  // Its errand has paid for its bytes, and for its place among the tenant's requests.
  if (call.bytes > kMaxBodyBytes) {
    return TooLargeError(absl::StrCat("the request has ",
                                      WithCommas(static_cast<int64_t>(call.bytes)),
                                      " bytes but the limit is ", WithCommas(kMaxBodyBytes)));
  }
  const int64_t limit = kSpareRequests + int64_t{kSpareFactor} * max_requests_;
  return running < limit ? pool_.CheckRoom(call.bytes) : RouterFull(max_requests_);
}

absl::Status Relay::Admit(const Caller& caller, size_t bytes, int running, Ticket& ticket) {
  if (running >= max_requests_) return RouterFull(max_requests_);
  RETURN_IF_ERROR(pool_.CheckRoom(bytes));
  RETURN_IF_ERROR(ticket.Charge(bytes));
  // Last, so that a tenant is not charged for the router's own refusals.
  ASSIGN_OR_RETURN(ticket.place, quotas_.Admit(caller, SteadyNow()));
  return absl::OkStatus();
}

void Relay::Settle(const Caller& caller, const Ticket& ticket, const Receipt& receipt,
                   const absl::Status& status) {
  const Usage& usage = receipt.usage;
  quotas_.Spend(caller,
                int64_t{usage.prompt_tokens} - usage.cached_tokens + usage.completion_tokens,
                SteadyNow());
  if (ticket.place != nullptr && !LimitOf(status).empty()) quotas_.Refund(caller.tenant);
  // A client that closes a stream may well have read all that it wanted.
  const bool answered = status.ok() || (absl::IsCancelled(status) && ticket.streamed);
  if (answered || absl::IsCancelled(status) || absl::IsDeadlineExceeded(status)) {
    room_.NoteEnd(receipt.model, caller.tenant, /*given_up=*/!answered);
  }
  Noted(caller.tenant, status).IgnoreError();
}

absl::Status Relay::Noted(const std::string& tenant, absl::Status status) {
  const std::string limit = LimitOf(status);
  if (limit.empty()) return status;
  metrics_.CountRefusal(tenant, limit);
  const absl::Time now = SteadyNow();
  int64_t count = 0;
  {
    const absl::MutexLock lock(mutex_);
    ++unlogged_refusals_;
    if (now < next_refusal_log_) return status;
    next_refusal_log_ = now + kRefusalLogPeriod;
    count = std::exchange(unlogged_refusals_, 0);
  }
  Log(Severity::kWarning, "refusing requests",
      {{"limit", limit}, {"tenant", tenant}, {"since_last_line", count}});
  return status;
}

}  // namespace pando::router
