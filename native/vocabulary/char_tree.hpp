// The tokens that begin valid UTF-8, as a tree of characters that is laid out to be swept (masks/sweep.hpp).
//
// The trie (trie.hpp) is for walks that turn back early. A walk that has to visit nearly all of it spends its
// time on mispredicted branches and scattered reads. Here the nodes come a level at a time, and each names
// only its parent and its character. So one loop without a branch passes them all, ten times as fast.
//
// Most patterns treat all small letters alike, and so the letters of other scripts. For those there is a
// folded tree, in which the words of one script and length are one node. It is a sixth as large.
//
// A tree takes eight bytes for each node, and four for each token. Immutable.
#pragma once

#include <string>

#include "vocabulary/trie.hpp"

namespace mw {

class CharTree {
 public:
  // A character, or the start of one at the end of a token.
  struct Label {
    std::string bytes;
    u32 first, last;  // the characters that it can become
    u32 missing;      // the bytes that it lacks
  };
  struct Node {
    u32 parent, label;
  };
  // The first node stands for the tokens that are not in the tree.
  static constexpr u32 kNowhere = 0, kRoot = 1;

  // The letters that a folded tree does not tell apart. The choice affects only speed.
  static constexpr std::pair<u32, u32> kScripts[] = {
      {'A', 'Z'},     {'a', 'z'},     {0x3B1, 0x3C9},   {0x410, 0x42F},   {0x430, 0x44F},   {0x621, 0x63A},
      {0x641, 0x64A}, {0xE01, 0xE30}, {0x3041, 0x3096}, {0x30A1, 0x30FA}, {0x4E00, 0x9FA5}, {0xAC00, 0xD7A3}};

  CharTree(const Trie& trie, u32 token_words);
  CharTree folded() const;

  std::span<const Node> nodes() const { return nodes_; }
  std::span<const Label> labels() const { return labels_; }
  // Each token's node, for all the bits of a mask.
  std::span<const u32> ends() const { return ends_; }
  size_t bytes() const {
    return nodes_.capacity() * sizeof(Node) + ends_.size() * sizeof(u32) + labels_.size() * sizeof(Label);
  }

 private:
  struct Builder;
  CharTree() = default;

  BlockVector<Node> nodes_;
  BlockVector<u32> ends_;
  std::vector<Label> labels_;
};

}  // namespace mw
