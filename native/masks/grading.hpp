// Sorts the tokens that end inside a wide head by the head that they lead to.
//
// Inside a JSON string nearly all tokens lead back to the same head, and the others to a dozen places within
// an escape or a character. Tokens of one grade have the same ending, so a budget or a length limit need look
// at only one of them. Grading takes a walk of the vocabulary, but depends on no grammar: it is kept with the
// splits, and done once for each kind of head.
#pragma once

#include "masks/splitter.hpp"

namespace mw {

// By length too, the grades of a pattern serve it under any limits on the length.
enum class Grading : u32 { ByHead, ByHeadAndLength };

inline Hash grades_key(const SplitRequest& request, Grading grading) {
  return request.key().with(kUnbounded, u32(grading));
}

// A split that has only `grades`. It is `tangled` if the head can also end inside one of those tokens, before
// a byte that may follow it: a grade then does not tell all the ways to go on.
SharedSplit grade_tokens(const SplitRequest& request, Grading grading, const Vocabulary& vocabulary,
                         Heads& heads);

}  // namespace mw
