#ifndef PANDO_WORKER_SCHEDULER_RECENT_TEXT_H_
#define PANDO_WORKER_SCHEDULER_RECENT_TEXT_H_

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "worker/cache/radix_tree.h"

namespace pando {

// A hash of the last `count` tokens, all of whose bits are usable.
uint32_t HashOfEnding(TokenSpan text, int count, uint64_t seed = 0);
// How many tokens the two have in common at their ends, as far as that matters to a draft.
int CommonEnding(TokenSpan a, TokenSpan b);

// The text that sequences last added to the tree, searchable by any few tokens of it, which the
// tree is not. It takes a few megabytes. Namespaces share nothing.
class RecentText {
 public:
  static constexpr int kKeyTokens = 3;
  static constexpr int kMaxTokens = 1 << 18;

  struct Place {
    uint32_t passage = 0;
    int32_t offset = 0;
  };
  struct Match {
    Place place;     // Of the token that followed.
    int tokens = 0;  // 0 if there is none.
  };

  void Add(std::string_view cache_namespace, TokenSpan text);
  void Clear();

  // The latest place where a passage ends as `text` does, and goes on.
  Match Find(std::string_view cache_namespace, TokenSpan text) const;
  // The rest of a passage. Empty once that has been forgotten.
  TokenSpan From(Place place) const;

 private:
  struct Passage {
    std::string cache_namespace;
    std::vector<int32_t> tokens;
  };

  const Passage* PassageAt(Place place) const;
  void ForgetOldest();

  std::deque<Passage> passages_;
  uint32_t oldest_ = 0;        // The number of the first of them.
  std::vector<Place> places_;  // By the hash of the tokens before. Any may be stale.
  int tokens_ = 0;
};

}  // namespace pando

#endif  // PANDO_WORKER_SCHEDULER_RECENT_TEXT_H_
