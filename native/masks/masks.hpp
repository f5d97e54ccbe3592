// The tokens that a state allows, put together from cached splits and short walks.
//
// The plain way is to walk the vocabulary's trie, stepping the state by each byte and turning back where it
// dies. That is exact, and it is the worst case here too: a step for each node of the trie. But inside a
// string almost nothing dies, and the answer is almost the same in every string of every grammar. So each
// item takes the quickest way that it has:
//
// - A head that has a split (vocabulary/split_cache.hpp) adds all the tokens that end inside it at once. Only
//   the tails of those that leave it are walked, with the state that follows the head.
// - A word list (keys, an enum, a literal) is followed in its sorted words, without making states.
// - A head that meets only a few tokens is stepped on its own, also without making states.
// - Whatever is left is walked the plain way.
//
// A recursive grammar's stacks seldom recur, so its masks are made without states where they can be
// (descent.hpp).
//
// The division into tokens that a part of the grammar decides alone and tokens that need the stack is
// XGrammar's (Dong et al., 2024). Here it is made on demand, and for a head, so that it serves every grammar.
//
// Why doubted tokens keep a mask exact. Two shortcuts are not exact by themselves. A split may be that of a
// plainer head, which also takes a few words that the true one refuses (relaxation.hpp). And a walk does not
// note the text of a key, so it cannot tell whether a later key in the same token repeats it. Each knows
// where it may be wrong, and doubts every token there. A doubted token is stepped from the true state, just
// as accept() would, and is then added or removed. Removals are applied last, so that verdict overrides every
// shortcut. Doubting too much therefore costs only time. Matcher::accept asserts that the mask agrees with
// each token that it is given.
#pragma once

#include "automaton/states.hpp"
#include "masks/descent.hpp"
#include "masks/held_splits.hpp"

namespace mw {

// The union of `bit_sets` and `lists`, without `removed`. It points into splits, which its MaskBuilder keeps
// alive, rather than copying them, so that a state costs far less memory than a row of bits. It is constant
// once it is published.
struct Mask {
  std::span<const u32* const> bit_sets;
  std::span<const std::span<const u32>> lists;
  std::span<const u32> removed;  // the doubted tokens that proved wrong
  u32 farthest = 0;              // at least the cost of the state after any of its tokens

  void write(u32* row, size_t words) const;
  // Searches the lists, so it is for assertions.
  bool has(u32 token) const;
};

// Works on one automaton, under its lock.
class MaskBuilder {
 public:
  MaskBuilder(States& states, const Vocabulary& vocabulary)
      : states_(states), vocabulary_(vocabulary), splits_(vocabulary, states.terms, states.heads) {}

  // Computes the mask if the state has none yet.
  const Mask* mask_of(State* state);
  // See Descent::tokens_within. Empty unless the grammar's masks are made so.
  TokenBits tokens_within(const State& state, u32 room) {
    return descent_ ? descent_->tokens_within(state, room) : TokenBits();
  }
  size_t bytes() const { return splits_.bytes() + (descent_ ? descent_->bytes() : 0); }

 private:
  const Mask* mask_for_any_key(State* state);
  // Null if the state has forgotten a key on which the mask depends.
  const Mask* build(State* state);
  void walk(const Trie& trie, u32 node, State* state);
  void visit(const Trie& trie, u32 node, State* state);
  void step_children(const Trie& trie, u32 node, State* state);
  void add_own(const Trie& trie, u32 node, u32 cost_after);
  bool take_item(const Trie& trie, u32 node, const Item& item, bool& has_any_string);
  void step_item(const Trie& trie, u32 node, const Item& item, const ByteSet& bytes);
  State* take_items(const Trie& trie, u32 node, State* state);
  void add_words(const Trie& trie, u32 node, const Item& item, bool has_any_string);
  bool add_split(const Trie& trie, u32 node, const Item& item, bool& has_any_string);
  void doubt_taken(const Trie& trie, u32 node, Head* relaxed);
  void doubt(const Trie& trie, u32 node);
  const Mask* finish(State* state);

  States& states_;
  const Vocabulary& vocabulary_;
  HeldSplits splits_;
  std::unique_ptr<Descent> descent_;

  // The mask that is being built. build() resets all of this, since a LimitError may have ended the last one.
  std::vector<const u32*> bit_sets_;
  std::vector<std::span<const u32>> lists_;
  std::vector<std::span<const Tail>> reached_;
  std::vector<u32> tokens_, doubted_;
  u32 farthest_ = 0, splits_left_ = 0, follows_left_ = 0;
  u64 visited_ = 0;
};

}  // namespace mw
