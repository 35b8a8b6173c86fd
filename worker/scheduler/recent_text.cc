#include "worker/scheduler/recent_text.h"

#include <algorithm>

#include "base/prefix_hash.h"

namespace pando {
namespace {

constexpr int kLongestEnding = 32;
constexpr size_t kMaxPassages = 2048;

}  // namespace

uint32_t HashOfEnding(TokenSpan text, int count, uint64_t seed) {
  uint64_t hash = seed + count;
  for (const int32_t token : text.last(count)) {
    hash = (hash ^ (hash >> 29) ^ static_cast<uint32_t>(token)) * 0x9e3779b97f4a7c15;
  }
  return static_cast<uint32_t>(hash >> 32);
}

int CommonEnding(TokenSpan a, TokenSpan b) {
  const auto most = std::min<ptrdiff_t>({std::ssize(a), std::ssize(b), kLongestEnding});
  return static_cast<int>(std::mismatch(a.rbegin(), a.rbegin() + most, b.rbegin()).first -
                          a.rbegin());
}

void RecentText::Add(std::string_view cache_namespace, TokenSpan text) {
  text = text.last(std::min<size_t>(text.size(), kMaxTokens / 4));
  const int size = static_cast<int>(text.size());
  if (size <= kKeyTokens) return;
  while (tokens_ + size > kMaxTokens || passages_.size() == kMaxPassages) ForgetOldest();
  const uint32_t number = oldest_ + static_cast<uint32_t>(passages_.size());
  passages_.push_back({std::string(cache_namespace), {text.begin(), text.end()}});
  tokens_ += size;

  places_.resize(kMaxTokens);
  const uint64_t seed = StableHash(cache_namespace);
  for (int offset = kKeyTokens; offset < size; ++offset) {
    if (text[offset] < 0) continue;
    places_[HashOfEnding(text.first(offset), kKeyTokens, seed) % kMaxTokens] = {number, offset};
  }
}

void RecentText::Clear() {
  while (!passages_.empty()) ForgetOldest();
}

RecentText::Match RecentText::Find(std::string_view cache_namespace, TokenSpan text) const {
  if (passages_.empty() || std::ssize(text) < kKeyTokens) return {};
  const Place place =
      places_[HashOfEnding(text, kKeyTokens, StableHash(cache_namespace)) % kMaxTokens];
  const Passage* passage = PassageAt(place);
  if (passage == nullptr) return {};
  const int tokens = CommonEnding(text, TokenSpan(passage->tokens).first(place.offset));
  if (tokens < kKeyTokens || passage->cache_namespace != cache_namespace) return {};
  return {place, tokens};
}

TokenSpan RecentText::From(Place place) const {
  const Passage* passage = PassageAt(place);
  return passage == nullptr ? TokenSpan() : TokenSpan(passage->tokens).subspan(place.offset);
}

const RecentText::Passage* RecentText::PassageAt(Place place) const {
  const uint32_t index = place.passage - oldest_;
  if (index >= passages_.size()) return nullptr;
  // The numbers come round again in the end.
  return place.offset < std::ssize(passages_[index].tokens) ? &passages_[index] : nullptr;
}

void RecentText::ForgetOldest() {
  tokens_ -= static_cast<int>(passages_.front().tokens.size());
  passages_.pop_front();
  ++oldest_;
}

}  // namespace pando
