#include "worker/cache/radix_tree.h"

#include <algorithm>

#include "base/prefix_hash.h"

namespace pando {
namespace {

int CommonLength(TokenSpan a, TokenSpan b) {
  const int length = static_cast<int>(std::min(a.size(), b.size()));
  // Most edges match whole, which one memcmp shows.
  if (std::equal(a.begin(), a.begin() + length, b.begin())) {
    return length;
  }
  return static_cast<int>(std::ranges::mismatch(a, b).in1 - a.begin());
}

RadixNode* ChildFor(const RadixNode& node, TokenSpan key) {
  if (key.empty()) return nullptr;
  const auto child = node.children.find(key.front());
  return child == node.children.end() ? nullptr : child->second.get();
}

// The most recently used of a few children, so that a wide fork costs no more than a narrow one.
const RadixNode* RecentChild(const RadixNode& node) {
  const RadixNode* recent = nullptr;
  int left = 16;
  for (const auto& [token, child] : node.children) {
    if (recent == nullptr || child->stamp > recent->stamp) recent = child.get();
    if (--left == 0) break;
  }
  return recent;
}

// How many blocks end within the node's first `length` tokens.
int BlocksEndingIn(const RadixNode& node, int length) {
  return (node.start + length) / kHashBlockTokens - node.start / kHashBlockTokens;
}

// The hashes of the blocks that `tokens` complete when they follow `node`.
std::vector<uint64_t> HashesAfter(const RadixNode* node, TokenSpan tokens) {
  int missing = node->end() % kHashBlockTokens;
  std::vector<int32_t> blocks(missing);
  blocks.insert(blocks.end(), tokens.begin(), tokens.end());
  for (const RadixNode* above = node; missing > 0; above = above->parent) {
    const int count = std::min(missing, above->size());
    missing -= count;
    std::copy(above->tokens.end() - count, above->tokens.end(), blocks.begin() + missing);
  }
  while (node->hashes.empty()) node = node->parent;
  return HashBlocks(node->hashes.back(), blocks);
}

// Removes the first `count` items and returns them.
template <typename T>
std::vector<T> TakeFront(std::vector<T>& items, int count) {
  std::vector<T> front(items.begin(), items.begin() + count);
  items = std::vector<T>(items.begin() + count, items.end());
  return front;
}

template <typename T>
void Truncate(std::vector<T>& items, size_t size) {
  items.resize(size);
  if (size < items.capacity() / 4) items.shrink_to_fit();
}

}  // namespace

const std::string& RadixTree::Lease::cache_namespace() const {
  const RadixNode* node = node_;
  while (!node->is_root()) node = node->parent;
  return node->cache_namespace;
}

std::vector<const void*> RadixTree::Lease::Places() const {
  std::vector<const void*> places;
  for (const RadixNode* node = node_; node != nullptr; node = node->parent) places.push_back(node);
  return places;
}

std::vector<int32_t> RadixTree::Lease::Join(std::vector<int32_t> RadixNode::* part) const {
  std::vector<int32_t> whole(size());
  for (const RadixNode* node = node_; node != nullptr; node = node->parent) {
    std::ranges::copy(node->*part, whole.begin() + node->start);
  }
  return whole;
}

RadixTree::Lease RadixTree::Match(std::string_view cache_namespace, TokenSpan key) {
  if (eviction_order_.wants_review()) eviction_order_.Review(AllNodes());
  Lease lease = Hold(cache_namespace, key);
  if (lease.size() > 0 && lease.node_->children.size() == 1) {
    eviction_order_.PassOver(*lease.node_->children.begin()->second);
  }
  for (RadixNode* node = lease.node_; node != nullptr; node = node->parent) {
    ++node->hits;
    if (!std::exchange(node->used, true)) eviction_order_.Learn(*node, node->size(), /*hit=*/true);
  }
  return lease;
}

RadixTree::Lease RadixTree::Hold(std::string_view cache_namespace, TokenSpan key) {
  std::unique_ptr<RadixNode>& root = roots_[cache_namespace];
  if (root == nullptr) {
    root = std::make_unique<RadixNode>();
    root->cache_namespace = cache_namespace;
    root->hashes = {RootHash(model_fingerprint_, cache_namespace)};
  }
  return {this, Descend(root.get(), key)};
}

RadixTree::Prefix RadixTree::Peek(std::string_view cache_namespace, TokenSpan key) const {
  Prefix prefix;
  const auto root = roots_.find(cache_namespace);
  if (root == roots_.end()) return prefix;
  const RadixNode* node = root->second.get();
  while ((node = ChildFor(*node, key)) != nullptr) {
    const int common = CommonLength(node->tokens, key);
    prefix.tokens += common;
    if (node->locks == 0) prefix.evictable += common;
    prefix.goes_on = common < node->size() || !node->children.empty();
    if (common < node->size()) break;
    key = key.subspan(common);
  }
  return prefix;
}

std::vector<int32_t> RadixTree::Continuation(std::string_view cache_namespace, TokenSpan key,
                                             int most) const {
  std::vector<int32_t> tokens;
  const auto root = roots_.find(cache_namespace);
  const RadixNode* node = root == roots_.end() ? nullptr : root->second.get();
  while (node != nullptr && std::ssize(tokens) < most) {
    const int common = CommonLength(node->tokens, key);
    key = key.subspan(common);
    if (common < node->size() && !key.empty()) break;
    const auto first = node->tokens.begin() + common;
    tokens.insert(tokens.end(), first,
                  first + std::min<ptrdiff_t>(node->size() - common, most - std::ssize(tokens)));
    node = key.empty() ? RecentChild(*node) : ChildFor(*node, key);
  }
  return tokens;
}

void RadixTree::Insert(Lease& lease, TokenSpan tokens, std::span<int32_t> slots) {
  const int start = lease.size();
  if (RadixNode* last = Descend(lease.node_, tokens); last != lease.node_) {
    const int known = last->end() - start;
    pool_.Free(slots.first(known));
    for (RadixNode* node = last; node != lease.node_; node = node->parent) {
      node->used = true;
      std::ranges::copy(node->slots, slots.begin() + (node->start - start));
    }
    lease = Lease(this, last);
    tokens = tokens.subspan(known);
    slots = slots.subspan(known);
  }
  if (tokens.empty()) return;

  // An edge that ends in this lease alone grows in place.
  RadixNode* node = lease.node_;
  if (node->is_root() || node->locks > 1 || !node->children.empty()) {
    auto leaf = std::make_unique<RadixNode>();
    leaf->parent = node;
    leaf->start = node->end();
    leaf->locks = 1;  // The parent's lock for the lease becomes its lock for this child.
    lease.node_ = leaf.get();
    node->children.emplace(tokens.front(), std::move(leaf));
  }
  lease.node_->used = true;
  Append(lease.node_, tokens, slots);
}

int RadixTree::Evict(int count) {
  int freed = 0;
  while (freed < count && evictable_ > 0) {
    RadixNode* leaf = eviction_order_.First();
    const int32_t first_token = leaf->tokens.front();
    const int taken = std::min(count - freed, leaf->size());
    eviction_order_.Learn(*leaf, taken, /*hit=*/false);
    Trim(leaf, taken);
    freed += taken;
    if (leaf->tokens.empty()) {
      eviction_order_.Remove(*leaf);
      RadixNode* parent = leaf->parent;
      parent->children.erase(first_token);
      OfferForEviction(parent);
    }
  }
  return freed;
}

std::pair<RadixTree::Lease, int> RadixTree::HoldNextVictim() {
  RadixNode* leaf = eviction_order_.First();
  return {Lease(this, leaf), leaf->size()};
}

absl::Duration RadixTree::Idle(const Lease& path) const {
  return path.node_->used ? absl::ZeroDuration() : now_ - path.node_->last_used;
}

absl::Duration RadixTree::NextVictimIdle() const {
  return evictable_ > 0 ? now_ - eviction_order_.First()->last_used : absl::ZeroDuration();
}

RadixNode* RadixTree::Descend(RadixNode* node, TokenSpan key) {
  while (RadixNode* child = ChildFor(*node, key)) {
    const int common = CommonLength(child->tokens, key);
    if (common < child->size()) return Split(child, common);
    node = child;
    key = key.subspan(common);
  }
  return node;
}

RadixNode* RadixTree::Split(RadixNode* node, int length) {
  // `node` stays the lower part, so that the leases that end in it stay right.
  std::unique_ptr<RadixNode>& link = node->parent->children[node->tokens.front()];
  auto upper = std::make_unique<RadixNode>();
  upper->parent = std::exchange(node->parent, upper.get());
  upper->start = node->start;
  upper->hashes = TakeFront(node->hashes, BlocksEndingIn(*node, length));
  upper->tokens = TakeFront(node->tokens, length);
  upper->slots = TakeFront(node->slots, length);
  upper->hits = node->hits;
  node->start += length;
  upper->locks = node->locks > 0 ? 1 : 0;
  upper->used = node->used;
  upper->last_used = node->last_used;
  upper->kind = node->kind;
  upper->stamped_size = node->stamped_size;
  upper->stamp = node->stamp;  // The two are never leaves at once.
  upper->children.emplace(node->tokens.front(), std::move(link));
  link = std::move(upper);
  return link.get();
}

void RadixTree::Append(RadixNode* leaf, TokenSpan tokens, std::span<const int32_t> slots) {
  for (const uint64_t hash : HashesAfter(leaf, tokens)) {
    leaf->hashes.push_back(hash);
    events_.push_back({.hash = hash, .stored = true});
  }
  leaf->tokens.insert(leaf->tokens.end(), tokens.begin(), tokens.end());
  leaf->slots.insert(leaf->slots.end(), slots.begin(), slots.end());
  size_ += static_cast<int>(tokens.size());
}

void RadixTree::Trim(RadixNode* leaf, int count) {
  const int kept = leaf->size() - count;
  const int kept_blocks = BlocksEndingIn(*leaf, kept);
  for (auto block = std::ssize(leaf->hashes) - 1; block >= kept_blocks; --block) {
    events_.push_back({.hash = leaf->hashes[block], .stored = false});
  }
  pool_.Free(std::span(leaf->slots).last(count));
  Truncate(leaf->hashes, kept_blocks);
  Truncate(leaf->tokens, kept);
  Truncate(leaf->slots, kept);
  size_ -= count;
  evictable_ -= count;
}

void RadixTree::Lock(RadixNode* node) {
  for (; node->locks++ == 0 && !node->is_root(); node = node->parent) {
    if (node->children.empty()) eviction_order_.Remove(*node);
    evictable_ -= node->size();
  }
}

void RadixTree::Unlock(RadixNode* node, Recurrence recurrence) {
  const int kind = node->used && node->locks == 1 ? eviction_order_.KindOf(*node, recurrence) : 0;
  for (; --node->locks == 0 && !node->is_root(); node = node->parent) {
    if (std::exchange(node->used, false)) {
      eviction_order_.Stamp(*node, kind);
      node->last_used = now_;
    }
    evictable_ += node->size();
    OfferForEviction(node);
  }
  OfferForEviction(node);
}

void RadixTree::OfferForEviction(RadixNode* node) {
  if (node->locks > 0 || !node->children.empty()) return;
  if (node->is_root()) {
    roots_.erase(roots_.find(node->cache_namespace));
  } else {
    eviction_order_.Add(*node);
  }
}

}  // namespace pando
