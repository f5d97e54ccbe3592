// What each part of a grammar does to the tokens from some position in the trie, remembered for the pair.
//
// A walk of states (masks.hpp) pays for every stack that a token can lead to. In a programming language most
// stacks are new, and each has dozens of heads, though a token such as `());` does the same in any call. So
// here the trie is parsed as if it were the input, by recursive descent with a memo table (Norvig,
// "Techniques for Automatic Memoization with Applications to Context-Free Parsing", 1991). The reading of a
// node from a position is the tokens that end inside the node, and the positions where it can end while some
// token goes on. Neither depends on a stack, so a reading serves every place and every output, and no state
// is made.
//
// Heads that take most words are read through their splits, and twigs with the same texts share one reading
// (positions.hpp). At worst there is a reading for each node of the grammar and each node of the trie.
#pragma once

#include <unordered_set>

#include "automaton/states.hpp"
#include "masks/held_splits.hpp"
#include "masks/positions.hpp"

namespace mw {

// Its tokens are its own, and those of its parts.
struct Reading {
  PositionList exits;
  std::span<const u32> tokens;
  const u32* bits = nullptr;
  std::span<const Reading* const> parts;
  u32 farthest = 0;  // at least the cost of finishing what was read, after any of the tokens
  // That cost after each of `tokens`, and then what comes on top of each part's. Null for a split's tokens.
  const u32* costs = nullptr;
  mutable u64 stamp = 0;

  bool has_tokens() const { return bits || !tokens.empty() || !parts.empty(); }
};

// Works on one automaton, under its lock. A reading is entered only once it is whole.
class Readings {
 public:
  // Readings recurse along the grammar, and give up rather than overflow the thread's stack.
  struct TooDeep {};

  Readings(States& states, const Vocabulary& vocabulary);

  // Of an item's head, from the root of the vocabulary's trie.
  const Reading& of(const Item& item);
  // Of what an edge has yet to do, which may be nothing. `from` holds no position twice.
  const Reading& of(const Edge& edge, PositionList from);

  // A number that no reading has been stamped with.
  u64 new_stamp() { return ++stamp_; }
  void remove_repeats(std::vector<Position*>& positions) { positions_.remove_repeats(positions); }
  size_t bytes() const {
    return readings_.bytes() + twigs_.bytes() + positions_.bytes() + stack_firsts_.bytes() + splits_.bytes() +
           own_bytes_;
  }

 private:
  struct Draft;
  struct TwigReading {
    u64 tokens = 0;  // a bit for each of the twig's
    std::span<const Twig::Place> exits;
    const u32* costs = nullptr;  // one for each bit
  };
  struct Ends {
    ByteSet first, follow;
  };

  void find_ends();
  const ByteSet& first_of(const Stack* stack, u32 depth);
  const Reading& publish(Draft& draft);

  Head* head_at(const GrammarNode* node, const Position& from);
  const Reading& read(const GrammarNode* node, Position* from, u32 depth);
  const TwigReading& read(const GrammarNode* node, Position* from, const Twig& twig, u32 depth);
  void read_children(const GrammarNode* node, Position* from, u32 depth, Draft& draft);
  void read_each(const GrammarNode* node, PositionList from, u32 cost_after, u32 depth, Draft& draft,
                 std::vector<Position*>& exits);
  void read_sequence(const GrammarNode* node, u32 place, PositionList from, u32 depth, Draft& draft);
  void read_repeat(const GrammarNode* node, u32 count, PositionList from, u32 depth, Draft& draft);

  const Reading& read_head(Head* head, const Trie& trie, u32 node, const ByteSet& follow);
  void walk(Head* head, const Trie& trie, u32 node, const ByteSet& follow, Draft& draft);
  bool read_split(Head* head, const Trie& trie, u32 node, const ByteSet& follow, Draft& draft);
  void sort_tails(Head* head, u32 start, const Trie& tails, Draft& draft);
  const Boundary* boundary_after(Head* head, std::string_view text);

  States& states_;
  const Vocabulary& vocabulary_;
  std::vector<Ends> ends_;  // by a node's rank
  HashTable<const Reading> readings_;
  HashTable<const TwigReading> twigs_;
  Positions positions_;
  HashTable<const ByteSet> stack_firsts_;
  HeldSplits splits_;
  std::unordered_set<std::shared_ptr<const Trie>> tries_;
  const Reading nothing_;
  const TwigReading no_twig_;
  size_t own_bytes_ = 0;
  u64 stamp_ = 0;
};

}  // namespace mw
