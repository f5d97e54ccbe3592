// Finds the tokens after which an ending fits in the tokens that are left, without a walk of the vocabulary.
//
// It follows each item on its own, as a mask is built (masks/masks.hpp): a wide head by its split, a word
// list in its sorted words, and the rest byte by byte. It first asks of each group of tokens whether its
// head's bytes and its stack's ending fit together, which they usually do. Only then does it look closer, at
// a word's own tokens or at a wide head's grades.
//
// It gives up on a head that can end almost anywhere, on a very ambiguous grammar, and on an ending that bans
// make impossible to write. Those are left to the walk of states (search.hpp).
#pragma once

#include "budget/endings.hpp"
#include "masks/masks.hpp"

namespace mw {

// Which of a state's tokens fit.
struct Pricing {
  TokenBits kept;  // may also hold tokens that the mask lacks
  u32 most = 0;    // enough tokens to finish after any that is kept
  // The tokens after which the permitted tokens were found to write no ending of any length. Empty if there
  // are none.
  TokenBits dead_ends = {};
};

class Pricer {
 public:
  Pricer(States& states, const TokenCounter& counter, Endings& endings, bool costs_hold)
      : states_(states),
        vocabulary_(counter.vocabulary),
        endings_(endings),
        costs_hold_(costs_hold),
        splits_(vocabulary_, states.terms, states.heads) {}

  // A number of tokens, at most `room`, that finishes the output after any token. It is quick, and may find
  // none where there is one.
  std::optional<u32> enough_for_all(State* state, u32 room);
  // Nothing if it gives up.
  std::optional<Pricing> price(State* state, const Mask& mask, u32 room);

  size_t bytes() const { return splits_.bytes() + arena_.bytes() + tails_.bytes(); }

 private:
  void run(State* state, u32 room, bool collecting);
  void enter(const Trie& trie, u32 node, const State* state);
  void enter_tails(const Trie& tails, const State* state);
  void take(const Trie& trie, u32 node, Item item);
  void step_item(const Trie& trie, u32 node, const Item& item, const ByteSet& bytes);
  void visit(const Trie& trie, u32 node, const Item& item);
  void price_words(const Trie& trie, u32 node, const Item& item);
  void offer_words(std::span<const Tail> tokens, const Item& item, std::span<const Word> words, u32 length);
  bool price_split(const Trie& trie, u32 node, const Item& item);
  void keep_inside(const SplitRequest& request, const Split& split, const Item& loose, bool all_fit);
  void price_exclusions(const Trie& trie, u32 node, const Item& exact, Head* loose);

  u32 need(const Item& item);
  u32 tokens_of(const Ending* ending);
  bool offer(u32 need);
  void offer(std::span<const Tail> tokens, u32 need);
  void doubt(std::span<const Tail> tokens);
  std::optional<u32> true_need(State* state, u32 token);

  States& states_;
  const Vocabulary& vocabulary_;
  Endings& endings_;
  bool costs_hold_;
  Arena arena_;
  HeldSplits splits_;
  HashTable<u32> tails_;  // by a trie of tails and a state: the most tokens needed after any tail

  // The state that is being priced. run() resets all of this, since a LimitError may have ended the last.
  u32 room_ = 0, most_ = 0, items_left_ = 0;
  bool collecting_ = false;  // true to collect the tokens that fit, false to check that all do
  bool stopped_ = false;
  TokenBits kept_, inside_;
  std::vector<u32> doubted_;
};

// An ending from a state that has forgotten a key's text may not be known.
inline bool is_unsure(const Ending* ending) { return ending->tokens == kNever && ending->is_bound; }

}  // namespace mw
