// Computes a Split: what one head does to the tokens under a trie node, whatever comes after the head.
//
// One walk of the head over the trie sorts the tokens into three kinds. Those that the head takes to their
// last byte are inside. Those in which it can end, before a byte that may follow it, leave a tail: the rest
// of the token, for the stack to judge. All others are refused. The tails go in a small trie of their own,
// which is walked, and split, just as the vocabulary's is. DOMINO prepares a similar tree for each state of
// its scanner (Beurer-Kellner, Fischer and Vechev, "Guiding LLMs The Right Way", 2024).
//
// Three shortcuts usually spare most of the walk: stretches.hpp, counted.hpp and shapes.hpp. A walk that
// proves long even so gives way to a sweep (sweep.hpp). The worst case is a head that can end anywhere,
// before a letter: one step of the head for each node of the trie.
#pragma once

#include "heads/heads.hpp"
#include "vocabulary/vocabulary.hpp"

namespace mw {

struct SplitRequest {
  const Trie& trie;
  u32 node;
  Head* head;
  ByteSet follow;  // at least the bytes that may come after the head

  // Names the split in the cache that all grammars share, so it must depend on content alone. The two kinds
  // of head that are hashed by address, a token reference and the tagged names of an object's members, must
  // never come here: once their grammar was freed, another could get the same address, and a wrong mask.
  Hash key() const {
    MW_ASSERT(!head->tokens && !head->term->tagged);
    Hash hash = trie.identity().with(node).with(head->hash);
    for (u64 word : follow.words) hash = hash.with(word);
    return hash;
  }
};

// A split from the vocabulary's cache, or else from make(). One that another automaton has made is priced,
// once, at what it cost there.
template <class Make>
SharedSplit shared_split(Hash key, const Vocabulary& vocabulary, Heads& heads, Make make) {
  constexpr u64 kLeastPriced = 64;
  Work& work = heads.work();
  SplitCache::Priced found = vocabulary.cache().find(key);
  bool is_new = !found.split;
  if (u64 before = work.price(); is_new) {
    found.split = make();
    found.price = work.price() - before;
    vocabulary.cache().insert(key, found);
  }
  if (found.price >= kLeastPriced && !heads.priced_splits.entry(key)) {
    heads.priced_splits.insert(key, true);
    work.recall(is_new ? 0 : found.price);
  }
  return std::move(found.split);
}

// The tokens that begin valid UTF-8 and, for a JSON string, hold no character that it would escape.
TokenBits plain_tokens(const Vocabulary& vocabulary, bool json);

// Those of them that end inside a head, where that has been found without a walk of the vocabulary.
struct PlainInside {
  TokenBits bits;
  u32 farthest = 0;
};

SharedSplit compute_split(const SplitRequest& request, const Vocabulary& vocabulary, TermStore& terms,
                          Heads& heads);

}  // namespace mw
