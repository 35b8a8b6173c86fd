#ifndef PANDO_WORKER_SCHEDULER_DRAFT_SOURCES_H_
#define PANDO_WORKER_SCHEDULER_DRAFT_SOURCES_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "worker/cache/radix_tree.h"
#include "worker/scheduler/recent_text.h"

// Places to guess a sequence's next tokens from. Each is shown its text at every length in turn,
// through Follow, and takes constant time for that on average.

namespace pando {

struct Guess {
  TokenSpan tokens;  // May be empty, or hold a picture's keys. Valid until anything changes.
  int match = 0;     // How many tokens before them were the sequence's too.
};

// What followed the text's ending earlier in the same text.
class OwnText {
 public:
  void Follow(TokenSpan text);
  Guess Next(TokenSpan text) const;

 private:
  // Notes where the endings of all shorter starts of the text are.
  void Index(TokenSpan text);
  int32_t& PlaceOf(TokenSpan text, int key_tokens);

  std::vector<int32_t> places_;  // By the hash of the tokens before.
  int indexed_ = 0;
  int place_ = 0;
  int match_ = 0;
};

// What followed the whole text in the tree. It gives up for good once nothing did.
class OwnPath {
 public:
  void Follow(const RadixTree& tree, std::string_view cache_namespace, TokenSpan text);
  Guess Next() const { return {TokenSpan(ahead_).subspan(passed_), match_}; }

 private:
  std::vector<int32_t> ahead_;
  int passed_ = 0;
  int match_ = 0;  // Only of the output: a shared prompt says little.
  bool started_ = false;
};

// What followed the text's ending in other sequences.
class OtherText {
 public:
  void Follow(const RecentText& recent, std::string_view cache_namespace, TokenSpan text);
  Guess Next(const RecentText& recent) const;

 private:
  RecentText::Match match_;
};

}  // namespace pando

#endif  // PANDO_WORKER_SCHEDULER_DRAFT_SOURCES_H_
