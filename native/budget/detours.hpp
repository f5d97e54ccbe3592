// Shows that a grammar with a lexer never needs the bytes that bans have taken away.
//
// A cost is a number of tokens only if each byte is a token. Without that, every mask under a budget is
// priced by a walk of states, however ample the budget. But a banned character is mostly one that a program
// may hold, and never must: it stands in comments, or begins one of several operators. If every place that a
// token can lead to has a cheapest ending without it, then a mask's `farthest` still bounds the tokens to the
// end.
//
// The test is cautious, since it asks that of each parse, where one would do. It takes a few passes over the
// lexer's scans and the grammar's nodes.
#pragma once

#include "automaton/states.hpp"
#include "vocabulary/vocabulary.hpp"

namespace mw {

struct Detours {
  ByteSet missing;  // the bytes that are no permitted token
  ByteSet absent;   // those of them that no permitted token holds, and which an output so never has
};

Detours detours_for(const Vocabulary& vocabulary, const u32* permitted);
bool are_free(const Detours& detours, States& states);

}  // namespace mw
