// Reads the tokens below a trie node from the split of a relaxed head, in place of a walk of the true head.
//
// Masks (masks.hpp), readings (readings.hpp) and budgets (budget/pricer.hpp) all take the same steps: relax
// the head, fetch the split, take the tokens inside it, correct for the words that the true head excludes,
// and go on from each place where the head can end. They differ only in what they record for a token.
#pragma once

#include "masks/held_splits.hpp"

namespace mw {

struct RelaxedSplit {
  Relaxed relaxed;
  SplitRequest request;
  const Split& split;

  // At least the true head's cost after any token inside the split.
  u32 farthest() const { return plus(times(split.farthest, relaxed.scale), relaxed.slack); }

  // Calls visit(trie, node) for each place where the head can end while some token goes on.
  template <class Visit>
  void each_exit(Visit visit) const {
    if (split.tails) visit(*split.tails, Trie::kRoot);
    for (u32 fork : split.forks) visit(request.trie, fork);
  }
};

// follow_of(relaxed head) gives at least the bytes that may come after the head.
template <class FollowOf>
RelaxedSplit take_split(HeldSplits& splits, const Trie& trie, u32 node, Head* head, FollowOf follow_of) {
  Relaxed relaxed = splits.relax(head, true);
  SplitRequest request{trie, node, relaxed.head, follow_of(relaxed.head)};
  const Split* split = &splits.of(request);
  // Some token comes too near the length limit that was dropped, so the limit has to stay.
  if (split->farthest > relaxed.room) {
    relaxed = splits.relax(head, false);
    request.head = relaxed.head;
    split = &splits.of(request);
  }
  return {relaxed, request, *split};
}

// `exact` is `relaxed` without a few words, so the two differ only along those words, however they are
// escaped. This steps both down the trie along just those paths.
//
// - refused(node, relaxed head there) is called where `exact` dies and `relaxed` does not.
// - taken(node, exact head there) is called where both go on. It returns whether to look below the node.
//
// If `only_at_quote`, the caller knows that `exact` can die only at a closing quote, and needs no call for
// the subtrees without one.
template <class Refused, class Taken>
void walk_exclusions(const Trie& trie, u32 index, Head* exact, Head* relaxed, Heads& heads,
                     bool only_at_quote, const Refused& refused, const Taken& taken) {
  const TrieNode& node = trie[index];
  if (only_at_quote && !node.quote_below()) return;
  ByteSet wanted = relaxed->first;
  if (exact->phase == HeadKey::Phase::Whole) {
    Exclusions exclusions = exclusions_of(exact->term);
    ByteSet along_words = exclusions.first - kEscapedInJson;
    if (exclusions.here) along_words.add('"');
    // A word's next character may also be written as an escape.
    if (u32 escape = trie.child(node, '\\'); escape && exclusions.first.any()) {
      u32 unicode = trie.child(trie[escape], 'u');
      bool has_short_escape = exclusions.first.meets(kEscapedInJson | ByteSet::of("/"));
      if (!only_at_quote || has_short_escape || (unicode && trie[unicode].quote_below()))
        along_words.add('\\');
    }
    wanted = wanted & along_words;
  }
  trie.each_child(node, wanted, [&](u32 child, u8 byte) {
    if (only_at_quote && byte != '"' && !trie[child].quote_below()) return;
    Head* relaxed_next = heads.step(relaxed, byte);
    if (relaxed_next == heads.dead) return;
    Head* next = heads.step(exact, byte);
    if (next == heads.dead) return refused(child, relaxed_next);
    if (!taken(child, next)) return;
    if (Exclusions ahead = exclusions_of(next->term); ahead.here || ahead.first.any())
      walk_exclusions(trie, child, next, relaxed_next, heads, only_at_quote, refused, taken);
  });
}

}  // namespace mw
