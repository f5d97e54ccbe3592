// The way to a state's nearest end, one step at a time.
#pragma once

#include "automaton/states.hpp"

namespace mw {

// The first step of a shortest completion: a byte, or else a head that wants a token.
struct Move {
  int byte = -1;
  const Head* token_head = nullptr;
};
Move cheapest_move(States& states, State* state);
// The first byte of a shortest completion among those that begin with none of `missing`, or -1.
int cheapest_byte_without(const ByteSet& missing, States& states, State* state);

}  // namespace mw
