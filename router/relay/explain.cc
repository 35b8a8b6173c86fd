#include "router/relay/explain.h"

#include <algorithm>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "base/format.h"
#include "base/status_macros.h"
#include "router/fleet/gathered.h"
#include "router/relay/job.h"
#include "router/request/errors.h"
#include "router/request/media_source.h"

namespace pando::router {
namespace {

constexpr size_t kGroupsToAsk = 4;  // Of each fingerprint.

struct Inquiry {
  std::shared_ptr<const Session> session;
  EncodedPrompt encoded;
  absl::StatusOr<FoundPrefix> found = FoundPrefix();
};

int Cached(const Inquiry& inquiry) {
  const FoundPrefix& found = *inquiry.found;
  return std::min(std::max({found.device_tokens, found.host_tokens, found.disk_tokens}),
                  inquiry.encoded.TokensOf(inquiry.encoded.prompt->reusable_tokens));
}

absl::Status AdoptQuestion(Fleet& fleet, const std::string& tenant, Request& request) {
  RETURN_IF_ERROR(Adopt(fleet, tenant, request));
  if (request.prompts.size() > 1) return FieldError("prompt", "must be one prompt, not a list");
  if (!request.layout.empty()) {
    return FieldError("layout", "cannot be explained, since modules are kept apart from prompts");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Inquiry>> PlanInquiries(Fleet& fleet, const Request& request) {
  ASSIGN_OR_RETURN(const auto texts, fleet.ReadyTexts(request.model));
  std::vector<Inquiry> inquiries;
  absl::Status unfit;
  for (const std::shared_ptr<const ModelText>& text : texts) {
    const absl::StatusOr<std::vector<EncodedPrompt>> encoded = text->Encode(request);
    unfit.Update(encoded.status());
    if (!encoded.ok()) continue;
    for (auto& session :
         fleet.ReplicasOf(request.model).LikelyHolders(*encoded->front().prompt, kGroupsToAsk)) {
      inquiries.push_back({std::move(session), encoded->front()});
    }
  }
  if (!inquiries.empty()) return inquiries;
  return unfit.ok() ? absl::UnavailableError("no group is ready for " + request.model) : unfit;
}

absl::StatusOr<Explanation> Conclude(Replicas& replicas, std::vector<Inquiry> inquiries) {
  // Without the likeliest holder's word, the others' would mislead.
  RETURN_IF_ERROR(WithContext(inquiries[0].found.status(),
                              "could not ask group " + inquiries[0].session->address));
  std::erase_if(inquiries, [](const Inquiry& inquiry) { return !inquiry.found.ok(); });
  // Of groups that hold the same, the one that remembers more of the prompt explains it better.
  std::ranges::stable_sort(inquiries, std::greater(), [](const Inquiry& inquiry) {
    return std::tuple(Cached(inquiry), inquiry.found->miss, inquiry.found->device_tokens);
  });
  const Inquiry& best = inquiries[0];
  const HashedPrompt& prompt = *best.encoded.prompt;
  Explanation explanation{.model = best.session->identity.description.model,
                          .prompt_tokens = best.encoded.TokensOf(prompt.size()),
                          .cached_tokens = Cached(best),
                          .miss = replicas.Reconsider(prompt, best.encoded.KeysOf(Cached(best)),
                                                      *best.session, best.found->miss)};
  explanation.Locate(best.encoded.parts);
  for (const Inquiry& inquiry : inquiries) {
    if (Cached(inquiry) > 0)
      explanation.holders.push_back({inquiry.session->address, *inquiry.found});
  }
  if (!explanation.holders.empty()) explanation.worker = best.session->address;
  return explanation;
}

void Ask(Fleet& fleet, const Request& request,
         std::function<void(absl::StatusOr<Explanation>)> done) {
  absl::StatusOr<std::vector<Inquiry>> inquiries = PlanInquiries(fleet, request);
  if (!inquiries.ok()) return done(inquiries.status());
  const auto gathered = std::make_shared<Gathered<std::vector<Inquiry>>>(
      *std::move(inquiries),
      [&replicas = fleet.ReplicasOf(request.model), done = std::move(done)](
          std::vector<Inquiry> answered) { done(Conclude(replicas, std::move(answered))); });
  for (Inquiry& inquiry : gathered->value) {
    inquiry.session->client->FindPrefix(request.cache_salt, inquiry.encoded,
                                        [gathered, &inquiry](absl::StatusOr<FoundPrefix> found) {
                                          inquiry.found = std::move(found);
                                        });
  }
}

}  // namespace

void ExplainPrompt(Relay& relay, Fleet& fleet, Request request, const std::string& tenant,
                   std::function<bool()> cancelled,
                   std::function<void(absl::StatusOr<Explanation>)> done) {
  if (const absl::Status status = AdoptQuestion(fleet, tenant, request); !status.ok())
    return done(status);
  const auto kept = std::make_shared<Request>(std::move(request));
  relay.FetchMedia(kept->model, MediaOf(*kept), std::move(cancelled),
                   [&fleet, kept, done = std::move(done)](const absl::Status& status) {
                     status.ok() ? Ask(fleet, *kept, done) : done(status);
                   });
}

}  // namespace pando::router
