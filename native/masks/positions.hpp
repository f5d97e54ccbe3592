// The places in a trie where a head has ended while some token goes on, and the twigs that grow from them.
//
// There are thousands of positions, but most lead to just a few tokens, and to the same few texts: after
// `):` as after `"]:` comes a line feed or two. Such a small part of the trie is a twig. Any grammar treats
// twigs with the same texts alike. So they share one result, which names tokens by their order in the twig.
// That is the sharing of suffixes in a minimal acyclic automaton (Revuz, "Minimisation of acyclic
// deterministic automata in linear time", 1992), found here on demand.
//
// A position takes time and memory in proportion to its node's children, and a twig to its bytes.
#pragma once

#include <optional>

#include "base/arena.hpp"
#include "terms/scan.hpp"
#include "vocabulary/trie.hpp"

namespace mw {

struct Position {
  struct Child {
    u32 node, first_tail, weight;
    Hash texts_hash;  // of all the texts under it; zero until it is asked for
  };

  Hash hash;
  const Trie* trie;
  u32 node;
  const Boundary* boundary;  // null unless the head was a lexer's
  ByteSet next;              // the bytes that tokens go on with, less those that the boundary forbids
  Child* children;           // one for each byte of `next`
  u64 stamp = 0;
};

using PositionList = std::span<Position* const>;

// The tokens that go on from a position with certain bytes, if they are few.
struct Twig {
  // A set of its tokens fits in a word.
  static constexpr u32 kMaxTokens = 63;

  // A position in a twig: after `length` more bytes of its token number `token`.
  struct Place {
    u32 token, length;
    const Boundary* boundary;
  };

  const Position* from;
  const Tail* tokens;  // neighbours in the trie's order; those that go on with other bytes may lie between
  Hash texts_hash;     // of their texts and their numbers

  Place place_of(const Position& position) const;
};

// Works on one automaton, under its lock.
class Positions {
 public:
  Positions(Arena& arena, const TokenTexts& texts) : arena_(arena), texts_(texts) {}

  Position* at(const Trie& trie, u32 node, const Boundary* boundary);
  Position* at(const Twig& twig, const Twig::Place& place);
  // Some byte of `bytes` is in `from.next`.
  static std::optional<Twig> twig(const Position& from, const ByteSet& bytes);

  void remove_repeats(std::vector<Position*>& positions);
  size_t bytes() const { return table_.bytes(); }

 private:
  Arena& arena_;
  const TokenTexts& texts_;
  HashTable<Position> table_;
  u64 stamp_ = 0;
};

}  // namespace mw
