#ifndef PANDO_WORKER_SCHEDULER_DRAFTER_H_
#define PANDO_WORKER_SCHEDULER_DRAFTER_H_

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "worker/cache/radix_tree.h"
#include "worker/scheduler/draft_sources.h"
#include "worker/scheduler/recent_text.h"

namespace pando {

// How often guesses have lately been right, by their source and the length of their match.
class GuessRecord {
 public:
  static constexpr int kSources = 3;

  void Add(int source, int match, bool right);
  // The chance that the next is, with `prior` counting as a few more guesses.
  float Chance(int source, int match, float prior) const;

 private:
  static constexpr int kMatchClasses = 10;
  struct Tally {
    float right = 0;
    float all = 0;
  };

  static int IndexOf(int source, int match);

  std::array<Tally, kSources * kMatchClasses> tallies_;
};

// Guesses one sequence's next tokens. It checks its sources against every token that is drawn,
// whether or not that was drafted, so learning when to draft takes no rows.
class Drafter {
 public:
  // What it shares with other sequences. All must outlive it.
  struct Shared {
    const RadixTree& tree;
    const RecentText& recent;
    GuessRecord& record;
    std::string_view cache_namespace;
  };

  // `text` is the sequence's so far, here and below.
  Drafter(const Shared& shared, TokenSpan text);

  // Guesses up to `most` tokens after the `unknown` ones that follow `text`, for as long as the
  // chance that all are right exceeds `least_chance`. Replaces `tokens` and, for each, `chances`.
  void Draft(TokenSpan text, int unknown, int most, float least_chance,
             std::vector<int32_t>& tokens, std::vector<float>& chances);

 private:
  std::array<Guess, GuessRecord::kSources> Guesses(TokenSpan text) const;
  void CatchUp(TokenSpan text);
  void Follow(TokenSpan text);
  float Chance(int source, int match) const;

  Shared shared_;
  OwnText own_text_;
  OwnPath own_path_;
  OtherText other_text_;
  GuessRecord record_;
  size_t followed_ = 0;
};

}  // namespace pando

#endif  // PANDO_WORKER_SCHEDULER_DRAFTER_H_
