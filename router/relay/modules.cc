#include "router/relay/modules.h"

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/format.h"
#include "base/prefix_hash.h"
#include "base/status_macros.h"
#include "router/fleet/gathered.h"
#include "router/relay/job.h"
#include "router/request/errors.h"
#include "router/request/validation.h"

namespace pando::router {
namespace {

constexpr size_t kMaxModules = 255;
constexpr size_t kMaxNameBytes = 128;
// Each call in flight holds a copy of the tokens.
constexpr int kCallsAtOnce = 16;

struct Registration {
  Layout layout;
  Request computation;                     // Picks every module.
  std::map<uint64_t, LayoutOrder> orders;  // By fingerprint.
  Sessions untold;
  bool accepted = false;
  absl::Status refusal;
};

absl::Status CheckModules(const std::vector<PromptModule>& modules) {
  if (modules.empty() || modules.size() > kMaxModules) {
    return FieldError("modules", absl::StrCat("has ", WithCommas(std::ssize(modules)),
                                              " items but must have 1 to ", kMaxModules));
  }
  std::set<std::string_view> names;
  size_t bytes = 0;
  for (size_t i = 0; i < modules.size(); ++i) {
    const auto& [name, text] = modules[i];
    const std::string field = absl::StrCat("modules[", i, "]");
    bytes += text.size();
    if (text.empty()) return FieldError(field + ".text", "is empty");
    if (name.size() > kMaxNameBytes) {
      return FieldError(field + ".name", absl::StrCat("is over ", kMaxNameBytes, " bytes"));
    }
    if (!name.empty() && !names.insert(name).second) {
      return FieldError(field + ".name", absl::StrCat("repeats \"", Excerpt(name), "\""));
    }
  }
  return CheckTextBytes(bytes);
}

// Of the texts and not the tokens, so that it holds for every tokenizer of the model.
std::string NameOf(const std::vector<PromptModule>& modules) {
  std::string name;
  for (uint64_t hash : {1, 2}) {
    for (const PromptModule& each : modules)
      hash = StableHash(each.text, StableHash(each.name, hash));
    absl::StrAppendFormat(&name, "%016x", hash);
  }
  return name;
}

absl::StatusOr<std::vector<LayoutModule>> Tokenize(const ModelText& text,
                                                   const std::vector<PromptModule>& modules) {
  const Tokenizer& tokenizer = text.tokenizer();
  std::vector<LayoutModule> tokenized;
  ASSIGN_OR_RETURN(std::vector<int32_t> start, tokenizer.Encode("", /*add_special_tokens=*/true));
  ASSIGN_OR_RETURN(std::vector<int32_t> first,
                   tokenizer.Encode(modules[0].text, /*add_special_tokens=*/false));
  // A text that was written by a chat template may have the start token already.
  if (!start.empty() && !first.empty() && first[0] == start[0]) first.erase(first.begin());
  if (!start.empty()) tokenized.push_back({"", {start[0]}});
  auto total = std::ssize(tokenized);
  for (size_t i = 0; i < modules.size(); ++i) {
    LayoutModule& next = tokenized.emplace_back(LayoutModule{modules[i].name});
    if (i == 0) {
      next.tokens.swap(first);
    } else {
      ASSIGN_OR_RETURN(next.tokens, tokenizer.EncodeContinuation(modules[i].text));
    }
    const std::string field = absl::StrCat("modules[", i, "].text");
    if (next.tokens.empty()) return FieldError(field, "makes no token of its own");
    RETURN_IF_ERROR(text.CheckNoPlaceholder(field, next.tokens));
    total += std::ssize(next.tokens);
  }
  if (total < text.limits().context_tokens) return tokenized;
  return ContextError(absl::StrCat(
      "the modules have ", WithCommas(total), " tokens but the model's context is ",
      WithCommas(text.limits().context_tokens), ", which must also hold a prompt and its answer"));
}

absl::StatusOr<Registration> PlanRegistration(Fleet& fleet, const ModulesRequest& request,
                                              const std::string& tenant) {
  RETURN_IF_ERROR(CheckModules(request.modules));
  Registration plan{.computation = {.model = request.model,
                                    .prompts = {std::vector<int32_t>{0}},  // None can be empty.
                                    .sampling = {.max_tokens = 0},
                                    .layout = NameOf(request.modules),
                                    .cache_salt = request.cache_salt}};
  for (const PromptModule& each : request.modules) {
    if (!each.name.empty()) plan.computation.modules.push_back(each.name);
  }
  Request adopted = plan.computation;
  RETURN_IF_ERROR(Adopt(fleet, tenant, adopted));
  plan.layout = {adopted.layout, adopted.model};
  plan.computation.model = adopted.model;
  ASSIGN_OR_RETURN(plan.untold, fleet.ReadySessions(adopted.model));

  std::set<uint64_t> tried;
  for (const std::shared_ptr<const Session>& session : plan.untold) {
    const ModelText& text = *session->identity.text;
    const uint64_t fingerprint = text.limits().fingerprint;
    if (!tried.insert(fingerprint).second) continue;
    absl::StatusOr<std::vector<LayoutModule>> modules = Tokenize(text, request.modules);
    plan.refusal.Update(modules.status());
    if (!modules.ok()) continue;
    plan.orders[fingerprint] = {fingerprint, adopted.cache_salt, tenant, adopted.layout,
                                *std::move(modules)};
  }
  if (plan.orders.empty()) return plan.refusal;
  std::erase_if(plan.untold, [&](const auto& session) {
    return !plan.orders.contains(session->identity.text->limits().fingerprint);
  });
  int position = 0;
  for (const LayoutModule& each : plan.orders.begin()->second.modules) {
    const auto tokens = static_cast<int>(each.tokens.size());
    plan.layout.modules.push_back({each.name, position, tokens});
    position += tokens;
  }
  return plan;
}

void TellNext(const std::shared_ptr<Gathered<Registration>>& gathered) {
  Registration& plan = gathered->value;
  std::shared_ptr<const Session> session;
  {
    const absl::MutexLock lock(gathered->mutex);
    if (plan.untold.empty()) return;
    session = std::move(plan.untold.back());
    plan.untold.pop_back();
  }
  session->client->AddLayout(plan.orders.at(session->identity.text->limits().fingerprint),
                             [gathered](const absl::Status& status) {
                               {
                                 const absl::MutexLock lock(gathered->mutex);
                                 gathered->value.accepted |= status.ok();
                                 gathered->value.refusal.Update(status);
                               }
                               TellNext(gathered);
                             });
}

}  // namespace

void RegisterModules(Relay& relay, Fleet& fleet, const ModulesRequest& request,
                     const Errand& errand, std::function<void(absl::StatusOr<Layout>)> done) {
  absl::StatusOr<Registration> plan = PlanRegistration(fleet, request, errand.caller.tenant);
  if (!plan.ok()) return done(plan.status());

  const auto compute = [&relay, caller = errand.caller, done = std::move(done)](Registration told) {
    if (!told.accepted) return done(told.refusal);
    relay.Start({.method = "RegisterModules",
                 .continues_for = caller,
                 .parse = [computation = std::move(told.computation)] { return computation; },
                 .on_end =
                     [done, layout = std::move(told.layout)](
                         const Receipt& receipt,
                         const absl::StatusOr<std::vector<Output>>& outputs) mutable {
                       if (!outputs.ok()) return done(outputs.status());
                       layout.worker = receipt.worker;
                       done(std::move(layout));
                     }});
  };
  const auto gathered = std::make_shared<Gathered<Registration>>(*std::move(plan), compute);
  for (int i = 0; i < kCallsAtOnce; ++i) TellNext(gathered);
}

}  // namespace pando::router
