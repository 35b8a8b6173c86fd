#include "router/relay/hit_account.h"

#include <utility>

#include "router/relay/explanation.h"

namespace pando::router {

Miss AccountForHit(const Services& services, const Job& job, const Dispatch& dispatch,
                   const Usage& usage, Miss reported, bool retried) {
  const Session& session = *dispatch.assignment.session;
  const Route& route = dispatch.assignment.route;
  const EncodedPrompt& encoded = *dispatch.encoded;
  const int predicted = encoded.TokensOf(route.predicted_cached_tokens);
  Miss miss = job.replicas().Reconsider(*route.prompt, encoded.KeysOf(usage.cached_tokens), session,
                                        reported);
  const bool held_elsewhere =
      route.best.group != route.group && encoded.TokensOf(route.best.tokens) > usage.cached_tokens;
  // A group that refused the prompt was left out of `best`, and need not have evicted it.
  const bool holder_refused = retried && miss == Miss::kEvicted && reported != miss;
  if (miss != Miss::kNone && (held_elsewhere || holder_refused)) miss = Miss::kRoutedAway;
  job.replicas().RecordHolder(*route.prompt, session);

  services.fleet.Count(session, {usage.prompt_tokens, usage.cached_tokens, predicted});
  services.metrics.CountMiss(miss);
  Explanation explanation{.model = job.request().model,
                          .prompt_tokens = usage.prompt_tokens,
                          .cached_tokens = usage.cached_tokens,
                          .miss = miss,
                          .worker = session.address,
                          .prediction = Prediction{predicted, route.reason}};
  explanation.Locate(encoded.parts);
  services.history.Record(dispatch.order.request_id, job.request().tenant, std::move(explanation));
  return miss;
}

}  // namespace pando::router
