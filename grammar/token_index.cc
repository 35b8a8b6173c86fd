#include "grammar/token_index.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/utf8.h"
#include "grammar/plain_run.h"

namespace pando::grammar {
namespace {

struct Entry {
  std::string_view bytes;
  int32_t token;
  uint8_t plain_length = 0;
};

// In characters, or 0 if the text is not plain or is too long to count.
uint8_t PlainLength(std::string_view text) {
  int length = 0;
  for (; !text.empty(); ++length) {
    const Utf8Character next = DecodeUtf8(text);
    if (next.state != Utf8Character::State::kValid) return 0;
    if (!PlainCharacters().Contains(next.code_point)) return 0;
    text.remove_prefix(next.size);
  }
  return length <= UINT8_MAX ? length : 0;
}

class TrieBuilder {
 public:
  // Unless `alphabet` is kNone, it adds Words of at least `min_words` tokens to `index`.
  TrieBuilder(std::vector<Entry> entries, Alphabet alphabet, size_t min_words, TokenIndex& index)
      : entries_(std::move(entries)),
        alphabet_(alphabet),
        min_words_(min_words),
        index_(index),
        first_word_token_(index.word_tokens.size()) {}

  Trie Build() && {
    std::ranges::sort(entries_, {}, &Entry::bytes);
    if (alphabet_ != Alphabet::kNone) {
      for (const Entry& entry : entries_) index_.word_tokens.push_back(entry.token);
    }
    AddChildren(0, entries_, 0);
    trie_.shrink_to_fit();
    return std::move(trie_);
  }

 private:
  // `entries` are longer than the `depth` bytes that they share.
  void AddChildren(uint32_t parent, std::span<const Entry> entries, size_t depth) {
    std::vector<std::span<const Entry>> below;
    const uint32_t begin = trie_.size();
    while (!entries.empty()) {
      const char byte = entries.front().bytes[depth];
      TrieNode child{.byte = static_cast<uint8_t>(byte)};
      const auto ends_here = [&] {
        return !entries.empty() && entries[0].bytes.size() == depth + 1 &&
               entries[0].bytes[depth] == byte;
      };
      if (ends_here()) {
        child.token = entries.front().token;
        child.longest = entries.front().plain_length;
        entries = entries.subspan(1);
      }
      size_t count = 0;
      if (!ends_here()) {
        for (; count < entries.size() && entries[count].bytes[depth] == byte; ++count) {
          child.longest = std::max(child.longest, entries[count].plain_length);
        }
      }
      below.push_back(entries.first(count));
      entries = entries.subspan(count);
      child.words = AddWords(below.back(), depth + 1, child.longest);
      trie_.push_back(child);
    }
    trie_[parent].children_begin = begin;
    trie_[parent].children_end = trie_.size();
    for (size_t i = 0; i < below.size(); ++i) {
      if (!below[i].empty()) AddChildren(begin + i, below[i], depth + 1);
    }
  }

  uint16_t AddWords(std::span<const Entry> entries, size_t depth, int longest) {
    if (alphabet_ == Alphabet::kNone || entries.size() < min_words_) return 0;
    const std::string_view bytes = entries.front().bytes;
    if (!StartsCharacter(bytes[depth]) || index_.words.size() == UINT16_MAX) return 0;
    const uint32_t begin = first_word_token_ + (entries.data() - entries_.data());
    const int shared = std::ranges::count_if(bytes.substr(0, depth), StartsCharacter);
    index_.words.push_back({begin, static_cast<uint32_t>(begin + entries.size()), alphabet_,
                            static_cast<uint8_t>(longest - shared)});
    return index_.words.size();
  }

  std::vector<Entry> entries_;
  const Alphabet alphabet_;
  const size_t min_words_;
  TokenIndex& index_;
  const size_t first_word_token_;
  Trie trie_ = Trie(1);
};

std::vector<std::vector<uint32_t>> MasksByLength(std::span<const Entry> entries, size_t words) {
  std::vector<std::vector<uint32_t>> masks(1, std::vector<uint32_t>(words));
  for (const Entry& entry : entries) {
    while (masks.size() <= entry.plain_length) masks.emplace_back(words);
    SetBit(masks[entry.plain_length].data(), entry.token);
  }
  for (size_t length = 1; length < masks.size(); ++length) {
    for (size_t word = 0; word < words; ++word) masks[length][word] |= masks[length - 1][word];
  }
  return masks;
}

}  // namespace

std::array<uint8_t, 4> TokenName(const Vocabulary& vocabulary, int32_t token) {
  const int special = vocabulary.is_special(token) ? kSpecialBit : 0;
  return {kTokenMark, static_cast<uint8_t>(special | (token >> 16)),
          static_cast<uint8_t>(token >> 8), static_cast<uint8_t>(token)};
}

TokenIndex::TokenIndex(const Vocabulary& vocabulary) {
  std::vector<Entry> plain_entries;
  std::vector<Entry> other_entries;
  std::vector<Entry> name_entries;
  std::vector<std::array<char, 4>> spelled_names(vocabulary.size());
  for (int32_t token = 0; token < vocabulary.size(); ++token) {
    if (!vocabulary.is_text(token) && !vocabulary.is_special(token)) continue;
    std::ranges::copy(TokenName(vocabulary, token), spelled_names[token].begin());
    name_entries.push_back({{spelled_names[token].data(), spelled_names[token].size()}, token});

    const std::string_view bytes = vocabulary.bytes(token);
    if (!vocabulary.is_text(token) || bytes.find(static_cast<char>(kTokenMark)) != bytes.npos) {
      continue;
    }
    longest_token_bytes = std::max(longest_token_bytes, bytes.size());
    const uint8_t length = PlainLength(bytes);
    (length > 0 ? plain_entries : other_entries).push_back({bytes, token, length});
  }
  plain_masks = MasksByLength(plain_entries, vocabulary.mask_words());

  std::array<std::vector<Entry>, kAlphabets + 1> by_alphabet;
  for (const Entry& entry : plain_entries) {
    const Alphabet alphabet = AlphabetOf(entry.bytes.substr(DecodeUtf8(entry.bytes).size));
    by_alphabet[static_cast<int>(alphabet)].push_back(entry);
  }
  const size_t min_words = 2 + vocabulary.size() / 16384;
  const auto build = [&](std::vector<Entry>& entries, Alphabet alphabet) {
    return TrieBuilder(std::move(entries), alphabet, min_words, *this).Build();
  };
  for (int i = 0; i <= kAlphabets; ++i) plain[i] = build(by_alphabet[i], static_cast<Alphabet>(i));
  other = build(other_entries, Alphabet::kNone);
  names = build(name_entries, Alphabet::kNone);
}

}  // namespace pando::grammar
