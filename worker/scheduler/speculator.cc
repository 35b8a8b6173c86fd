#include "worker/scheduler/speculator.h"

#include <algorithm>
#include <functional>
#include <memory>

namespace pando {
namespace {

// A row must pay this many times its expected cost, since chances and costs are both estimates.
constexpr double kMargin = 1.15;
// Of the cached text before a passage, by which its start can be found.
constexpr int kLeadingTokens = 8;

bool DrawsNext(const Sequence& sequence) { return sequence.decoding && sequence.backlog() > 0; }

}  // namespace

void Speculator::Draft(std::span<Sequence* const> running, double max_seconds) {
  StepWork plain;
  for (Sequence* sequence : running) {
    sequence->draft.clear();
    if (!DrawsNext(*sequence)) continue;
    plain = plain.WithRows(sequence->backlog(), sequence->context());
    ++plain.samples;
  }
  // Half of the rows and seats that are free stay so, for prompts.
  const int seats = static_cast<int>(running.size());
  const int room = std::min(limits_.max_samples - seats, limits_.max_rows - plain.rows) / 2;
  if (plain.samples == 0 || room <= 0) return;

  offers_.clear();
  const double tokens_per_second = plain.samples / cost_.Seconds(plain);
  for (Sequence* sequence : running) {
    // A guide's mask for a row depends on the token before it, which a draft only guesses.
    if (DrawsNext(*sequence) && sequence->guide == nullptr) {
      AddOffers(*sequence, plain, tokens_per_second, room);
    }
  }
  TakeOffers(plain, room, max_seconds);
}

void Speculator::AddOffers(Sequence& sequence, const StepWork& plain, double tokens_per_second,
                           int room) {
  const Request& request = *sequence.request;
  const int most = std::min({kMaxDraft, room, request.max_slots() - sequence.length()});
  if (most <= 0) return;
  if (sequence.drafter == nullptr) {
    GuessRecord& record = records_[request.spec.sampling.temperature > 0 ? 1 : 0];
    sequence.drafter = std::make_unique<Drafter>(
        Drafter::Shared{tree_, recent_, record, request.spec.cache_namespace}, sequence.tokens);
  }
  const StepWork one = plain.WithDraftRow(sequence.context());
  const double row_seconds =
      kMargin * (cost_.Seconds(one.WithDraftRow(sequence.context())) - cost_.Seconds(one));
  sequence.drafter->Draft(sequence.tokens, sequence.draws_in_flight, most,
                          static_cast<float>(row_seconds * tokens_per_second), sequence.draft,
                          chances_);
  for (int i = 0; i < std::ssize(chances_); ++i) {
    offers_.push_back({&sequence, i, chances_[i], chances_[i] / row_seconds});
  }
}

void Speculator::TakeOffers(const StepWork& plain, int room, double max_seconds) {
  std::ranges::stable_sort(offers_, std::greater(), &Offer::tokens_per_second);
  StepWork work = plain;
  double tokens = plain.samples;
  int taken = 0;
  for (; taken < room && taken < std::ssize(offers_); ++taken) {
    const Offer& offer = offers_[taken];
    const StepWork more = work.WithDraftRow(offer.sequence->context());
    const double seconds = cost_.Seconds(more);
    if (seconds > max_seconds || offer.tokens_per_second * seconds < tokens + offer.chance) break;
    work = more;
    tokens += offer.chance;
  }
  // Drafting at all has a cost too.
  if (tokens * cost_.Seconds(plain) <= plain.samples * cost_.Seconds(work)) taken = 0;
  for (const Offer& offer : std::span(offers_).subspan(taken)) {
    std::vector<int32_t>& draft = offer.sequence->draft;
    draft.resize(std::min<size_t>(draft.size(), offer.index));
  }
}

void Speculator::Remember(const Sequence& sequence) {
  const int first = std::max(0, sequence.first_computed - kLeadingTokens);
  recent_.Add(sequence.request->spec.cache_namespace, TokenSpan(sequence.tokens).subspan(first));
}

}  // namespace pando
