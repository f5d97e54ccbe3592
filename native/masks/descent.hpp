// The mask of a state in a recursive grammar, put together from readings (readings.hpp).
//
// Each head is read from the root of the trie. The positions where it ends are handed to the edges on top of
// its stack, whose readings hand theirs to the stacks below, until no token goes on. So a mask looks only as
// deep as one token can reach, and costs a look-up for each edge there, however new the stack is. States with
// the same readings share their tokens.
//
// Frames and token caps make a head depend on its stack, so grammars that have them are walked instead.
#pragma once

#include "masks/readings.hpp"

namespace mw {

struct Mask;

// Works on one automaton, under its lock.
class Descent {
 public:
  Descent(States& states, const Vocabulary& vocabulary)
      : states_(states), vocabulary_(vocabulary), readings_(states, vocabulary) {}

  // Null if the grammar nests too deeply to be read.
  const Mask* build(const State& state);
  // Tokens of the state's mask after which it surely costs no more than `room`. The mask's `farthest` is that
  // of the dearest parse of any token, and most have a far cheaper one.
  TokenBits tokens_within(const State& state, u32 room);
  size_t bytes() const { return readings_.bytes() + masks_.bytes() + rows_.bytes(); }

 private:
  struct Arrival {
    const Stack* stack;
    PositionList positions;

    // The deepest stack comes first, so that each is read once, after all that lie on it.
    bool operator<(const Arrival& other) const {
      return std::pair(stack->depth, stack->number) < std::pair(other.stack->depth, other.stack->number);
    }
  };

  template <class Visit>
  bool each_reading(const State& state, Visit visit);
  const Mask* gather(const State& state);
  const u32* union_of(std::vector<const u32*>& bit_sets);
  const u32* row_of(const Mask& parts);

  States& states_;
  const Vocabulary& vocabulary_;
  Readings readings_;
  HashTable<const Mask> masks_;
  HashTable<const u32> rows_;
  bool is_too_deep_ = false;

  // The mask that is being built. build() resets all of this, since a LimitError may have ended the last one.
  std::vector<Arrival> arrivals_;
  std::vector<Position*> positions_;
  std::vector<const Reading*> found_;
  std::vector<u32> tokens_;
  TokenBits row_;
  u32 farthest_ = 0;
};

}  // namespace mw
