// Finds a term's stretch: a class of characters that it takes freely, up to some length.
//
// Most tokens are plain words. If a term takes every text of, say, up to 20 letters, then all the tokens of
// that shape are allowed, and the token index finds them by bit operations, with no walk. The idea is that of
// llguidance's slicer, which prepares the masks of a few fixed patterns; here the class and the length are
// worked out from each term.
//
// Any class and length that the term really takes will do, since the walk decides all other tokens. So the
// search may guess, and gives up early: at worst it takes the derivatives of about a hundred terms, three
// times.
#pragma once

#include "terms/terms.hpp"

namespace mw {

struct Stretch {
  ByteSet leads;     // every text of at most `length` characters that begin with these bytes is a live prefix
  ByteSet beyond;    // at least the bytes that may come after such a text
  u32 length = 0;    // or kUnbounded
  u32 farthest = 0;  // at least the term's cost after such a text
  bool exact = false;  // no longer text of the class is a live prefix
  ByteSet follow;  // empty if the term cannot end after such a text; for a scan, what its guards let follow
};

// `candidates` are the bytes that stand for themselves in the head's encoding. The length is 0 if none is
// found.
Stretch find_stretch(TermStore& terms, const Term* term, const ByteSet& candidates, u32 longest_token);

}  // namespace mw
