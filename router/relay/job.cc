#include "router/relay/job.h"

#include <utility>

#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/status_macros.h"
#include "router/relay/api_keys.h"
#include "router/request/tool_plan.h"
#include "router/request/validation.h"

namespace pando::router {

absl::Status Adopt(Fleet& fleet, const std::string& tenant, Request& request) {
  const absl::StatusOr<std::string> model = fleet.ResolveModel(request.model);
  request.model = model.value_or("");
  RETURN_IF_ERROR(Validate(request));
  request.tenant = tenant;
  request.cache_salt = CacheNamespace(tenant, request.cache_salt);
  return model.status();
}

Job::Job(const Services& services, Request request, RunOrder order)
    : services_(services),
      request_(std::move(request)),
      order_(std::move(order)),
      replicas_(services.fleet.ReplicasOf(request_.model)),
      seeds_(request_.candidates ? request_.candidates->size() : request_.prompts.size()),
      toll_(request_.toll != nullptr ? request_.toll
                                     : std::make_shared<DeathToll>(services.fleet.patience())) {
  // Fixed here, so that a prompt gets the same answer from whichever group takes it.
  thread_local absl::BitGen random;
  for (uint64_t& seed : seeds_) {
    seed = request_.sampling.seed.value_or(absl::Uniform<uint64_t>(random));
  }
}

absl::StatusOr<int> Job::Tokens(int prompt) {
  const absl::MutexLock lock(mutex_);
  ASSIGN_OR_RETURN(const auto spellings, Spellings(prompt, last_scoring_));
  return spellings.front()->size();
}

absl::StatusOr<Dispatch> Job::Place(int prompt, const Failover& failover,
                                    const std::optional<Route>& begun_on) {
  if (!failover.may_ask_more()) return absl::UnavailableError("every group has been asked");
  const absl::MutexLock lock(mutex_);
  const std::optional<Route>& anchor = begun_on ? begun_on : last_scoring_;
  ASSIGN_OR_RETURN(const auto spellings, Spellings(prompt, anchor));
  const absl::Time start = SteadyNow();
  RouteRequest request{.prompts = spellings,
                       .excluded = failover.excluded(),
                       .may_wait = services_.room.is_open() && !failover.interrupted(),
                       .kin = anchor ? anchor->kin : 0};
  // Candidates share their prompt, so they stay together.
  if (last_scoring_) request.preferred = last_scoring_->group;
  if (!request_.layout.empty()) {
    request.cacheable = false;
    request.preferred = replicas_.HomeOf(request_.layout + request_.cache_salt, request);
  }
  Dispatch dispatch{.order = order_};
  dispatch.order.interrupted = failover.interrupted();
  absl::StatusOr<Assignment> assignment = replicas_.Assign(request);
  if (absl::IsUnavailable(assignment.status()) && last_scoring_ && !scored_) {
    return absl::AbortedError("other candidates are on their way to a group");
  }
  ASSIGN_OR_RETURN(dispatch.assignment, std::move(assignment));
  services_.metrics.CountDecision(dispatch.assignment.route.reason, SteadyNow() - start);
  if (request_.candidates) {
    last_scoring_ = dispatch.assignment.route;
    ++open_scorings_;
  }
  WriteOrder(prompt, dispatch);
  return dispatch;
}

void Job::Close(const Dispatch& dispatch, bool taken) {
  replicas_.Close(dispatch.assignment);
  if (!request_.candidates) return;
  const absl::MutexLock lock(mutex_);
  scored_ |= taken;
  if (--open_scorings_ == 0 && !scored_) last_scoring_.reset();
}

void Job::WriteOrder(int prompt, Dispatch& dispatch) {
  const ModelText& text = *dispatch.assignment.session->identity.text;
  const EncodedPrompt& encoded = (*EncodedFor(text))[prompt];
  dispatch.encoded = &encoded;
  RunOrder& order = dispatch.order;
  order.seen_tokens = dispatch.assignment.route.seen.tokens;
  order.seen_times = dispatch.assignment.route.seen.times;
  if (const std::optional<Holding>& pull = dispatch.assignment.route.pull) {
    if (const auto source = replicas_.Find(pull->group))
      order.pull = {source->address, pull->tokens};
  }
  if (size() > 1) absl::StrAppend(&order.request_id, "-", prompt);
  order.fingerprint = text.limits().fingerprint;
  order.cache_namespace = request_.cache_salt;
  order.prompt = encoded.tokens();
  order.media = encoded.media;
  order.tenant = request_.tenant;
  order.pins = encoded.pins;
  order.layout = request_.layout;
  order.modules = request_.modules;
  order.sampling = request_.sampling;
  order.sampling.seed = seeds_[prompt];
  order.sampling.prompt_logprobs_from = encoded.logprobs_from;
  if (encoded.tools != nullptr) {
    order.sampling.constraint = encoded.tools->constraint;
    order.shown_tokens = encoded.tools->shown_tokens;
  }
  if (encoded.is_chat) {
    order.starts_text = !request_.prompt_options.chat.continue_final_message;
    std::vector<std::string>& stop = order.sampling.stop;
    stop.insert(stop.end(), text.chat_stops().begin(), text.chat_stops().end());
  }
  if (request_.echo) {
    const auto* given = std::get_if<std::string>(&request_.prompts[prompt]);
    dispatch.echo = given != nullptr ? *given : text.Detokenize(order.prompt).value_or("");
  }
}

const absl::StatusOr<std::vector<EncodedPrompt>>& Job::EncodedFor(const ModelText& text) {
  const auto [entry, is_new] = encoded_.try_emplace(text.limits().fingerprint);
  if (is_new) entry->second = text.Encode(request_);
  return entry->second;
}

// The prompt as the anchor's tokenizer cuts it. With no anchor, as each of the ready groups' does,
// leaving out those that refuse it.
absl::StatusOr<std::vector<std::shared_ptr<const HashedPrompt>>> Job::Spellings(
    int prompt, const std::optional<Route>& anchor) {
  if (anchor) return std::vector{(*encoded_.at(anchor->prompt->fingerprint))[prompt].prompt};
  ASSIGN_OR_RETURN(const auto texts, services_.fleet.ReadyTexts(request_.model));
  std::vector<std::shared_ptr<const HashedPrompt>> spellings;
  absl::Status unfit;
  for (const std::shared_ptr<const ModelText>& text : texts) {
    const auto& encoded = EncodedFor(*text);
    unfit.Update(encoded.status());
    if (encoded.ok()) spellings.push_back((*encoded)[prompt].prompt);
  }
  if (spellings.empty()) return unfit;
  return spellings;
}

}  // namespace pando::router
