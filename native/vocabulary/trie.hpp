// A trie (Fredkin, "Trie Memory", 1960) over tokens, or over what is left of some tokens after a head has
// ended.
//
// Walking it beside an automaton steps once for a prefix that many tokens share, and drops a whole subtree at
// the first byte that is refused. At worst a walk visits every node, of which there is at most one for each
// byte of the tokens.
//
// It is flat arrays, with the tokens in sorted order, so the tokens of a subtree are one range and are taken
// without visiting it. Each node also sums up the bytes under it, so that a walk can tell that nothing there
// needs a closer look. Immutable once built.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/byte_set.hpp"
#include "base/hash.hpp"

namespace mw {

// A token, from `offset` on.
struct Tail {
  u32 token;
  u32 offset;
};

// The bytes of every token. Each accepted token is looked up here, in memory that is seldom in the
// processor's cache, so a short one stands in its own slot and takes one read.
class TokenTexts {
 public:
  void add(std::string_view text) {
    Slot& slot = slots_.emplace_back(Slot{u32(text.size()), {}});
    if (text.size() <= sizeof slot.bytes) return void(text.copy(slot.bytes, text.size()));
    slot.start = u32(long_texts_.size());
    long_texts_ += text;
  }
  std::string_view operator[](u32 token) const {
    const Slot& slot = slots_[token];
    return {slot.size <= sizeof slot.bytes ? slot.bytes : long_texts_.data() + slot.start, slot.size};
  }
  std::string_view operator[](Tail tail) const { return (*this)[tail.token].substr(tail.offset); }
  u32 size() const { return u32(slots_.size()); }
  size_t bytes() const { return long_texts_.capacity() + slots_.capacity() * sizeof(Slot); }

 private:
  struct Slot {
    u32 size;
    union {
      char bytes[12];
      u32 start;  // in `long_texts_`
    };
  };

  BlockVector<Slot> slots_;
  std::string long_texts_;
};

// A set of bytes squeezed into one word. Each mark of punctuation has its own bit, since marks are what end a
// head; letters, digits and the like share bits. If two summaries have no bit in common, the sets have no
// byte in common. The converse does not hold.
u64 summary_of(const ByteSet& bytes);
constexpr u64 kQuoteSummary = 1;

// A node's children are neighbours, and its subtree's tokens are one range, its own first.
struct TrieNode {
  u32 first_child = 0, first_tail = 0;
  u32 weight = 0;  // tokens in the subtree
  u32 own = 0;     // tokens that end here
  u16 child_count = 0;
  u16 depth = 0, height = 0;  // bytes from the root, and to the deepest node under it
  u64 below = 0;              // a summary of the bytes under it

  bool quote_below() const { return below & kQuoteSummary; }
};

class Trie {
 public:
  static constexpr u32 kRoot = 0;

  // No tail is empty. Equal `identity` means equal content.
  Trie(const TokenTexts& texts, const std::vector<Tail>& tails, Hash identity);

  Hash identity() const { return identity_; }
  u32 size() const { return u32(nodes_.size()); }
  const TrieNode& operator[](u32 node) const { return nodes_[node]; }
  u8 label(u32 node) const { return labels_[node]; }
  std::span<const Tail> own(const TrieNode& node) const {
    return {tails_.data() + node.first_tail, node.own};
  }
  std::span<const Tail> subtree(const TrieNode& node) const {
    return {tails_.data() + node.first_tail, node.weight};
  }

  // The child with that label. If there is none, the root, which is no node's child.
  u32 child(const TrieNode& node, u8 byte) const {
    if (node.child_count >= kIndexedChildren) {
      const ByteSet& present = child_sets_[first_child_set(node)];
      return present.has(byte) ? node.first_child + present.rank(byte) : kRoot;
    }
    // Neither the labels nor the nodes are likely to be in the processor's cache, so both are fetched at
    // once.
    __builtin_prefetch(nodes_.data() + node.first_child);
    for (u32 child = node.first_child; child < node.first_child + node.child_count; ++child)
      if (labels_[child] == byte) return child;
    return kRoot;
  }

  ByteSet labels(const TrieNode& node) const {
    if (node.child_count >= kIndexedChildren) return child_sets_[first_child_set(node)];
    ByteSet present;
    for (u32 i = 0; i < node.child_count; ++i) present.add(labels_[node.first_child + i]);
    return present;
  }

  // Calls visit(child, label) for the children whose labels are in `wanted`.
  template <class Visit>
  void each_child(const TrieNode& node, const ByteSet& wanted, Visit visit) const {
    u32 end = node.first_child + node.child_count;
    if (node.child_count >= kIndexedChildren) {
      const ByteSet& present = child_sets_[first_child_set(node)];
      (present & wanted).each([&](u8 byte) { visit(node.first_child + present.rank(byte), byte); });
      return;
    }
    for (u32 child = node.first_child; child < end; ++child)
      if (wanted.has(labels_[child])) visit(child, labels_[child]);
  }

  // How many tokens lie below a node that go on with one of `bytes`.
  u32 weight_by(const TrieNode& node, const ByteSet& bytes) const {
    u32 weight = 0;
    each_child(node, bytes, [&](u32 child, u8) { weight += nodes_[child].weight; });
    return weight;
  }

  // The same, but it may stop counting at `enough`. Each child that it reads is likely to be a cache miss.
  u32 weight_by(const TrieNode& node, const ByteSet& bytes, u32 enough) const {
    ByteSet wanted = labels(node) & bytes;
    return wanted.count() >= enough ? enough : weight_by(node, wanted);
  }

  size_t bytes() const {
    return nodes_.capacity() * sizeof(TrieNode) + labels_.capacity() + tails_.capacity() * sizeof(Tail) +
           child_sets_.capacity() * sizeof(ByteSet);
  }

 private:
  // A node with at least this many children keeps the set of their labels, so that a head that wants few
  // bytes need not test each child. A set is 32 bytes, so this costs about a byte for each node. The first
  // children of two such nodes are at least this far apart, so dividing gives each its own place among the
  // sets.
  static constexpr u32 kIndexedChildren = 32;
  static u32 first_child_set(const TrieNode& node) { return node.first_child / kIndexedChildren; }

  void build(u32 index, const std::vector<std::string_view>& texts);

  BlockVector<TrieNode> nodes_;
  BlockVector<u8> labels_;
  BlockVector<Tail> tails_;
  BlockVector<ByteSet> child_sets_;
  Hash identity_;
};

}  // namespace mw
