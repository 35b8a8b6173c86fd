#include "router/relay/exchange.h"

#include <algorithm>
#include <vector>

#include "absl/random/random.h"
#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "net/traceparent.h"
#include "router/relay/explanation.h"
#include "router/request/media_source.h"

namespace pando::router {
namespace {

// So that a long list of prompts does not fill a group's queue by itself.
constexpr size_t kMaxRunningLegs = 32;
// Each leg has copies of its media and its sampling settings, which the request holds only once.
constexpr size_t kMaxCopiedBytes = 96 << 20;

std::string Seconds(absl::Duration time) {
  return absl::StrFormat("%.4f", absl::ToDoubleSeconds(time));
}

}  // namespace

std::string NewRequestId() {
  thread_local absl::BitGen random;
  return absl::StrFormat("%016x%08x", absl::Uniform<uint64_t>(random),
                         absl::Uniform<uint32_t>(random));
}

size_t SamplingBytes(const Sampling& sampling) {
  constexpr size_t kItemBytes = 64;
  const Constraint& constraint = sampling.constraint;
  size_t bytes = sampling.logit_bias.size() * kItemBytes;
  for (const auto* text : {&constraint.regex, &constraint.json_schema, &constraint.grammar}) {
    if (text->has_value()) bytes += (*text)->size();
  }
  if (!constraint.choices) return bytes;
  for (const std::string& choice : *constraint.choices) bytes += choice.size() + kItemBytes;
  return bytes;
}

Exchange::Exchange(const Services& services, Call call, std::string tenant,
                   std::function<void(Exchange*)> on_ended)
    : services_(services),
      call_(std::move(call)),
      tenant_(std::move(tenant)),
      on_ended_(std::move(on_ended)),
      arrival_(SteadyNow()),
      receipt_{.request_id = NewRequestId()} {
  if (!IsValidTraceparent(call_.traceparent)) call_.traceparent.clear();
  services_.metrics.CountStart();
}

void Exchange::Start() {
  const auto request = std::make_shared<Request>();
  if (const absl::Status status = Read(*request); !status.ok()) return Refuse(status);
  const std::shared_ptr<Exchange> self = shared_from_this();
  services_.fetcher.Fetch(request->model, MediaOf(*request),
                          std::bind_front(&Exchange::HasFailed, self),
                          [self, request](const absl::Status& status) {
                            status.ok() ? self->Begin(std::move(*request)) : self->Refuse(status);
                          });
}

void Exchange::Refuse(const absl::Status& reason) {
  Fail(reason);
  End();
}

void Exchange::Fail(const absl::Status& reason) {
  std::map<int, std::shared_ptr<Leg>> legs;
  {
    const absl::MutexLock lock(mutex_);
    if (ended_ || !failure_.ok()) return;
    failure_ = reason;
    legs = legs_;
  }
  for (const auto& [prompt, leg] : legs) leg->Cancel();
}

bool Exchange::HasFailed() {
  const absl::MutexLock lock(mutex_);
  return !failure_.ok();
}

absl::Status Exchange::Read(Request& request) {
  ASSIGN_OR_RETURN(request, std::exchange(call_.parse, nullptr)());
  request.continues = call_.continues_for.has_value();
  absl::Status status = Adopt(services_.fleet, tenant_, request);
  if (status.ok() && !request.continues) status = services_.room.Admit(request.model, tenant_);
  const absl::MutexLock lock(mutex_);
  receipt_.model = request.model;
  receipt_.approximate = status.ok() && !request.layout.empty();
  return status;
}

void Exchange::Begin(Request request) {
  const size_t leg_bytes = MediaBytes(request) / request.prompts.size();
  {
    const absl::MutexLock lock(mutex_);
    max_running_legs_ = std::clamp<size_t>(
        kMaxCopiedBytes / (leg_bytes + SamplingBytes(request.sampling) + 1), 1, kMaxRunningLegs);
    call_.bytes = std::max(call_.bytes, leg_bytes);
    job_ = std::make_shared<Job>(services_, std::move(request),
                                 RunOrder{receipt_.request_id, call_.traceparent, call_.deadline});
    if (!job_->request().stream) answer_ = Answer(job_->size(), job_->request().sampling.n);
  }
  StartLegs();
}

// Runs on the pool.
void Exchange::StartLegs() {
  const std::shared_ptr<Exchange> self = shared_from_this();
  while (true) {
    std::shared_ptr<Leg> leg;
    {
      const absl::MutexLock lock(mutex_);
      const bool more = failure_.ok() && started_legs_ < job_->size();
      if (!more && legs_.empty()) break;
      if (!more || legs_.size() == max_running_legs_) return;
      const int prompt = started_legs_++;
      leg = legs_[prompt] =
          std::make_shared<Leg>(services_, job_, prompt, call_.bytes,
                                Leg::Listener{std::bind_front(&Exchange::Receive, self),
                                              std::bind_front(&Exchange::EndLeg, self, prompt)});
    }
    leg->Start();
  }
  End();
}

void Exchange::Receive(const std::string& worker, std::optional<Miss> miss, Output output,
                       ReadPause pause) {
  absl::Status status;
  bool deliver = false;
  {
    const absl::MutexLock lock(mutex_);
    if (!first_output_) {
      first_output_ = SteadyNow() - arrival_;
      services_.metrics.CountFirstToken(receipt_.model, *first_output_);
      receipt_.worker = worker;
      miss_ = miss;
    }
    if (!failure_.ok()) return;
    if (job_->request().stream) {
      deliver = undelivered_.empty();
      undelivered_.emplace_back(std::move(output), std::move(pause));
    } else {
      status = answer_.Add(std::move(output));
    }
  }
  if (!status.ok()) Fail(status);
  if (deliver) DeliverNext();
}

void Exchange::DeliverNext() {
  Output output;
  Receipt receipt;
  {
    const absl::MutexLock lock(mutex_);
    output = std::move(undelivered_.front().first);
    receipt = receipt_;
  }
  receipt.usage_so_far = output.usage;
  call_.on_output(receipt, output, ReadPause(nullptr, [self = shared_from_this()](void*) {
                    ReadPause leg_pause;  // Released after the lock.
                    bool more = false;
                    {
                      const absl::MutexLock lock(self->mutex_);
                      leg_pause = std::move(self->undelivered_.front().second);
                      self->undelivered_.pop_front();
                      more = !self->undelivered_.empty();
                    }
                    if (more) self->DeliverNext();
                  }));
}

void Exchange::EndLeg(int prompt, const absl::Status& status, const Usage& usage) {
  if (!status.ok()) Fail(status);
  bool more = false;
  {
    const absl::MutexLock lock(mutex_);
    receipt_.usage.prompt_tokens += usage.prompt_tokens;
    receipt_.usage.cached_tokens += usage.cached_tokens;
    receipt_.usage.completion_tokens += usage.completion_tokens;
    receipt_.usage.cache_write_tokens += usage.cache_write_tokens;
    receipt_.usage.cache_write_1h_tokens += usage.cache_write_1h_tokens;
    if (!job_->request().stream) answer_.SetUsage(prompt, usage);
    legs_.erase(prompt);
    more = failure_.ok() && started_legs_ < job_->size();
    if (!more && !legs_.empty()) return;
  }
  if (!more) return End();
  services_.pool.Post(call_.bytes, std::bind_front(&Exchange::StartLegs, shared_from_this()));
}

void Exchange::End() {
  {
    const absl::MutexLock lock(mutex_);
    if (std::exchange(ended_, true)) return;
  }
  services_.metrics.CountEnd(receipt_.model, failure_.code());
  services_.metrics.CountTokens(tenant_, receipt_.usage);
  // No error message: it can quote the request.
  Log(Severity::kInfo, "request finished",
      {{"request_id", receipt_.request_id},
       {"traceparent", call_.traceparent},
       {"method", call_.method},
       {"tenant", tenant_},
       {"model", receipt_.model},
       {"worker", receipt_.worker},
       {"code", absl::StatusCodeToString(failure_.code())},
       {"prompt_tokens", receipt_.usage.prompt_tokens},
       {"cached_tokens", receipt_.usage.cached_tokens},
       {"miss", miss_ ? NameOf(*miss_) : ""},
       {"completion_tokens", receipt_.usage.completion_tokens},
       {"failovers", job_ != nullptr ? job_->failovers() : 0},
       {"first_token_seconds", first_output_ ? Seconds(*first_output_) : ""},
       {"seconds", Seconds(SteadyNow() - arrival_)}});
  if (failure_.ok()) {
    call_.on_end(receipt_, answer_.Take());
  } else {
    call_.on_end(receipt_, failure_);
  }
  on_ended_(this);
}

}  // namespace pando::router
