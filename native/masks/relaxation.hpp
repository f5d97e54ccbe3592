// Maps a head to a plainer one that treats single tokens alike, so that more heads share a cached split.
//
// A head that changes with every character or every key would never find its split in the cache. But a mask
// looks only one token ahead, and most of those differences lie further off. So relaxing drops:
//
// - the text of the key that is being read;
// - a count, or a length limit, that is beyond the longest token. A lexer's counts are unrolled, so its scan
//   gives way to an earlier one that no token can tell from it;
// - the words that a string must not be, such as an object's other keys.
//
// The last lets in a few wrong tokens, which the mask doubts and checks (masks.hpp). The others change only
// costs, for which Relaxed has the correction. Relaxing rebuilds the top of one term; if that is an
// intersection, it may have to be searched for emptiness again, which is the worst case.
#pragma once

#include "heads/heads.hpp"

namespace mw {

struct Relaxed {
  Head* head;
  // The true head is the plain one without a few words, so it differs for tokens that hold part of one.
  bool excludes_words = false;
  // Every prefix has endlessly many completions, so it differs only for tokens that close the string on one.
  bool endless = false;
  // The true head's cost is at most the plain head's, times `scale`, plus `slack`.
  u32 scale = 1, slack = 0;
  // If a length limit, or a count in an intersection, was dropped: the characters that it leaves after any
  // token. Dropping it is right only if the plain head can always finish within them, which the caller checks
  // against the split's `farthest`.
  u32 room = kUnbounded;
};

Relaxed relax(Head* head, u32 longest_token, bool may_drop_length, TermStore& terms, Heads& heads);

// The bytes that can follow a head are part of its split's key. After a JSON value they are some of a few
// marks, so taking all of those lets one split serve every place. A larger set is safe: it only adds tails,
// which the walk with the true state then refuses. Bare text keeps its own set, since it may itself hold
// those marks, and the quick ways to its split need the two to be apart.
ByteSet shared_follow(const ByteSet& follow, const Head* head);

// A head in a JSON string without the words that it must not be. Any other head is returned as it is.
Head* without_exclusions(Head* head, TermStore& terms, Heads& heads);

// The bytes that the words left out of `term` go on with, and whether one of them ends here.
struct Exclusions {
  ByteSet first;
  bool here = false;
};
Exclusions exclusions_of(const Term* term);

}  // namespace mw
