#include "worker/scheduler/drafter.h"

#include <algorithm>
#include <bit>

namespace pando {
namespace {

constexpr float kWeightOfPrior = 4;
// A tally is of about the last hundred guesses.
constexpr float kKept = 0.99F;

// Before anything has been measured.
float FirstChance(int match) { return std::min(0.8F, static_cast<float>(match + 1) / 12); }

}  // namespace

void GuessRecord::Add(int source, int match, bool right) {
  Tally& tally = tallies_[IndexOf(source, match)];
  tally = {.right = tally.right * kKept + (right ? 1.0F : 0.0F), .all = tally.all * kKept + 1};
}

float GuessRecord::Chance(int source, int match, float prior) const {
  const Tally& tally = tallies_[IndexOf(source, match)];
  return (tally.right + kWeightOfPrior * prior) / (tally.all + kWeightOfPrior);
}

int GuessRecord::IndexOf(int source, int match) {
  // Each length up to 5, and then up to 7, 15 and 31, and the rest.
  const int doublings = std::bit_width(static_cast<unsigned>(match));
  return source * kMatchClasses + (match < 6 ? match : std::min(doublings + 3, kMatchClasses - 1));
}

Drafter::Drafter(const Shared& shared, TokenSpan text) : shared_(shared) { Follow(text); }

void Drafter::Draft(TokenSpan text, int unknown, int most, float least_chance,
                    std::vector<int32_t>& tokens, std::vector<float>& chances) {
  CatchUp(text);
  tokens.clear();
  chances.clear();
  const auto guesses = Guesses(text);
  int best = 0;
  float best_chance = 0;
  for (int source = 0; source < GuessRecord::kSources; ++source) {
    if (std::ssize(guesses[source].tokens) <= unknown) continue;
    if (const float chance = Chance(source, guesses[source].match); chance > best_chance) {
      best = source;
      best_chance = chance;
    }
  }
  if (best_chance <= least_chance) return;

  const Guess& guess = guesses[best];
  float chance = 1;
  for (int i = 0; i < std::ssize(guess.tokens) && i < unknown + most; ++i) {
    chance *= Chance(best, guess.match + i);
    if (guess.tokens[i] < 0 || chance <= least_chance) return;
    if (i < unknown) continue;
    tokens.push_back(guess.tokens[i]);
    chances.push_back(chance);
  }
}

std::array<Guess, GuessRecord::kSources> Drafter::Guesses(TokenSpan text) const {
  return {own_path_.Next(), own_text_.Next(text), other_text_.Next(shared_.recent)};
}

void Drafter::CatchUp(TokenSpan text) {
  while (followed_ < text.size()) {
    const auto guesses = Guesses(text.first(followed_));
    for (int source = 0; source < GuessRecord::kSources; ++source) {
      const Guess& guess = guesses[source];
      if (guess.tokens.empty()) continue;
      const bool right = guess.tokens.front() == text[followed_];
      record_.Add(source, guess.match, right);
      shared_.record.Add(source, guess.match, right);
    }
    Follow(text.first(followed_ + 1));
  }
}

void Drafter::Follow(TokenSpan text) {
  own_path_.Follow(shared_.tree, shared_.cache_namespace, text);
  own_text_.Follow(text);
  other_text_.Follow(shared_.recent, shared_.cache_namespace, text);
  followed_ = text.size();
}

float Drafter::Chance(int source, int match) const {
  return record_.Chance(source, match, shared_.record.Chance(source, match, FirstChance(match)));
}

}  // namespace pando
