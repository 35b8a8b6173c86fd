#include "worker/scheduler/draft_sources.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace pando {
namespace {

// A short key finds more, and a long one finds the right place among many.
constexpr std::array kKeyLengths = {1, 2, 5};
constexpr int kMaxIndexedTokens = 1 << 16;
constexpr int kPlacesPerToken = 4;
// A match this long is followed without a look for a better one.
constexpr int kGoodMatch = 8;
// The tree is walked once for so many tokens.
constexpr int kTokensAhead = 1024;

}  // namespace

void OwnText::Follow(TokenSpan text) {
  Index(text);
  match_ = match_ > 0 && text[place_++] == text.back() ? match_ + 1 : 0;
  for (const int key_tokens : kKeyLengths) {
    if (match_ >= kGoodMatch || std::ssize(text) < key_tokens) return;
    const int place = PlaceOf(text, key_tokens);
    const int match = CommonEnding(text, text.first(place));
    if (match >= key_tokens && match > match_) {
      place_ = place;
      match_ = match;
    }
  }
}

Guess OwnText::Next(TokenSpan text) const {
  return match_ == 0 ? Guess() : Guess{text.subspan(place_), match_};
}

void OwnText::Index(TokenSpan text) {
  const int size = static_cast<int>(text.size());
  const int kept = std::min(size, kMaxIndexedTokens);
  if (const size_t wanted = kPlacesPerToken * kept; places_.size() < wanted) {
    places_.assign(std::bit_ceil(wanted), 0);
    indexed_ = size - kept;
  }
  for (; indexed_ < size; ++indexed_) {
    for (const int key_tokens : kKeyLengths) {
      if (indexed_ >= key_tokens) PlaceOf(text.first(indexed_), key_tokens) = indexed_;
    }
  }
}

int32_t& OwnText::PlaceOf(TokenSpan text, int key_tokens) {
  return places_[HashOfEnding(text, key_tokens) & (places_.size() - 1)];
}

void OwnPath::Follow(const RadixTree& tree, std::string_view cache_namespace, TokenSpan text) {
  if (std::exchange(started_, true)) {
    if (ahead_.empty()) return;
    ++match_;
    ++passed_;
    if (ahead_[passed_ - 1] == text.back() && passed_ < std::ssize(ahead_)) return;
  }
  ahead_ = tree.Continuation(cache_namespace, text, kTokensAhead);
  passed_ = 0;
}

void OtherText::Follow(const RecentText& recent, std::string_view cache_namespace, TokenSpan text) {
  const TokenSpan guessed = Next(recent).tokens;
  if (guessed.size() > 1 && guessed.front() == text.back()) {
    ++match_.place.offset;
    ++match_.tokens;
  } else {
    match_ = {};
  }
  if (match_.tokens >= kGoodMatch) return;
  const RecentText::Match found = recent.Find(cache_namespace, text);
  if (found.tokens > match_.tokens) match_ = found;
}

Guess OtherText::Next(const RecentText& recent) const {
  return match_.tokens == 0 ? Guess() : Guess{recent.From(match_.place), match_.tokens};
}

}  // namespace pando
