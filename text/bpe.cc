#include "text/bpe.h"

#include <algorithm>
#include <functional>
#include <span>

#include "absl/strings/str_format.h"
#include "base/utf8.h"

namespace pando {
namespace {

constexpr size_t kWindowBytes = 1024;
constexpr size_t kOverlapTokens = 2;

}  // namespace

std::string ByteTokenName(int byte) { return absl::StrFormat("<0x%02X>", byte); }

Bpe::Bpe(BpeSpec spec) : spec_(std::move(spec)), merges_whole_(spec_.vocabulary.size()) {
  const std::vector<std::string>& vocabulary = spec_.vocabulary;
  ids_.reserve(vocabulary.size());
  for (int32_t id = 0; id < std::ssize(vocabulary); ++id) {
    if (!vocabulary[id].empty()) ids_[vocabulary[id]] = id;
  }
  for (int byte = 0; byte < 256; ++byte) {
    byte_tokens_[byte] =
        Find(spec_.byte_level ? std::string(1, static_cast<char>(byte)) : ByteTokenName(byte));
  }
  if (!spec_.byte_level && !spec_.byte_fallback) byte_tokens_.fill(kNoToken);

  rules_.reserve(spec_.merges.size());
  uint32_t rank = 0;
  for (const auto [left, right, result] : std::exchange(spec_.merges, {})) {
    if (vocabulary[result].empty()) continue;
    rules_[{left, right}] = {rank++, result};
    junctions_.set(Junction(left, right));
  }
}

int32_t Bpe::Find(std::string_view text) const {
  const auto found = ids_.find(text);
  return found == ids_.end() ? kNoToken : found->second;
}

size_t Bpe::Junction(int32_t left, int32_t right) const {
  const std::string& before = spec_.vocabulary[left];
  const std::string& after = spec_.vocabulary[right];
  if (before.empty() || after.empty()) return 0;
  return static_cast<uint8_t>(before.back()) << 8 | static_cast<uint8_t>(after.front());
}

bool Bpe::NeverJoins(std::string_view left, std::string_view right) const {
  if (spec_.byte_level || spec_.ignore_merges) return false;
  const int32_t before = Find(left);
  const int32_t after = Find(right);
  return before != kNoToken && after != kNoToken && !junctions_[Junction(before, after)];
}

// Tokens are a text's encoding exactly if each two neighbours are the encoding of their own text.
// So a window starts a few tokens back. If it gives the first of them again, it fits what came
// before; if not, it starts further back.
void Bpe::Encode(std::string_view word, Scratch& scratch) const {
  std::vector<Piece>& pieces = scratch.pieces;
  pieces.clear();
  const int32_t whole = Find(word);
  if (whole != kNoToken &&
      (spec_.ignore_merges || merges_whole_[whole].load(std::memory_order_relaxed))) {
    pieces.push_back({whole, 0});
    return;
  }

  for (size_t done = 0, overlap = kOverlapTokens; done < word.size();) {
    size_t kept = pieces.size() - std::min(overlap, pieces.size());
    while (kept > 0 && pieces[kept - 1].begin == pieces[kept].begin) --kept;
    const uint32_t begin = kept == 0 ? 0 : pieces[kept].begin;
    size_t end = std::min(word.size(), done + std::max(kWindowBytes, done - begin));
    while (end < word.size() && !StartsCharacter(word[end])) ++end;
    EncodeWindow(word.substr(0, end), begin, scratch);
    if (kept > 0 && scratch.symbols[0].token != pieces[kept].token) {
      overlap *= 2;
      continue;
    }
    pieces.resize(kept);
    pieces.insert(pieces.end(), scratch.symbols.begin(), scratch.symbols.end());
    done = end;
    overlap = kOverlapTokens;
  }

  if (pieces.size() == 1 && pieces[0].token == whole) {
    merges_whole_[whole].store(true, std::memory_order_relaxed);
  }
}

void Bpe::EncodeWindow(std::string_view word, uint32_t begin, Scratch& scratch) const {
  std::vector<Symbol>& symbols = scratch.symbols;
  symbols.clear();
  size_t unmerged = 0;
  const auto add = [&](int32_t token, uint32_t at) {
    if (!symbols.empty() && !junctions_[Junction(symbols.back().token, token)]) {
      MergeFrom(unmerged, scratch);
      unmerged = symbols.size();
    }
    symbols.push_back({{token, at}});
  };
  const auto byte_token = [&](uint8_t byte) { return byte_tokens_[byte]; };
  for (uint32_t at = begin; at < word.size();) {
    const std::string_view unit =
        word.substr(at, spec_.byte_level ? 1 : DecodeUtf8(word.substr(at)).size);
    if (const int32_t token = spec_.byte_level ? kNoToken : Find(unit); token != kNoToken) {
      add(token, at);
    } else if (std::ranges::count(unit, kNoToken, byte_token) == 0) {
      for (const char byte : unit) add(byte_token(byte), at);
    } else if (spec_.unknown != kNoToken) {
      const bool fused =
          spec_.fuse_unknown && !symbols.empty() && symbols.back().token == spec_.unknown;
      if (!fused) add(spec_.unknown, at);
    }
    at += unit.size();
  }
  MergeFrom(unmerged, scratch);
}

// Applies the best-ranked merge, leftmost first, until none is left.
void Bpe::MergeFrom(size_t first, Scratch& scratch) const {
  const std::span<Symbol> symbols = std::span(scratch.symbols).subspan(first);
  const auto count = static_cast<int32_t>(symbols.size());
  if (count < 2) return;
  std::vector<uint64_t>& queue = scratch.queue;

  const auto rule_at = [&](int32_t left) -> const Rule* {
    if (left < 0 || symbols[left].next == count) return nullptr;
    const auto found = rules_.find({symbols[left].token, symbols[symbols[left].next].token});
    return found == rules_.end() ? nullptr : &found->second;
  };
  const auto enqueue = [&](int32_t left) {
    if (const Rule* rule = rule_at(left)) {
      queue.push_back(uint64_t{rule->rank} << 32 | left);
      std::ranges::push_heap(queue, std::greater());
    }
  };
  for (int32_t i = 0; i < count; ++i) {
    symbols[i].previous = i - 1;
    symbols[i].next = i + 1;
    enqueue(i);
  }

  while (!queue.empty()) {
    std::ranges::pop_heap(queue, std::greater());
    const uint64_t entry = queue.back();
    queue.pop_back();
    const auto index = static_cast<int32_t>(entry);
    const Rule* rule = rule_at(index);
    if (rule == nullptr || rule->rank != entry >> 32) continue;  // Another merge came first.

    Symbol& left = symbols[index];
    Symbol& right = symbols[left.next];
    left.token = rule->result;
    left.next = right.next;
    right.token = kNoToken;
    if (left.next != count) symbols[left.next].previous = index;
    enqueue(left.previous);
    enqueue(index);
  }
  scratch.symbols.resize(scratch.symbols.size() -
                         std::ranges::remove(symbols, kNoToken, &Symbol::token).size());
}

}  // namespace pando
