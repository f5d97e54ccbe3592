// Finds the tokens inside a head that counts, but tells few kinds of character apart.
//
// Such a head, as (.{1,80}\n?){1,50} or (\w+\W+){10,50}, is new after every token, so its split is never
// found in the cache, and it has no long stretch. But all tokens with the same kinds of character in the same
// order, the same shape, fare alike in it. A vocabulary has only a few thousand shapes, so the head walks a
// trie of those. That trie depends only on the kinds, and is cached for all grammars.
//
// Making it takes as long as several sweeps of the vocabulary (sweep.hpp).
#pragma once

#include "masks/kinds.hpp"

namespace mw {

// `tests` are the head's. Nothing if they make too many shapes.
std::optional<PlainInside> inside_by_shapes(Head* head, const CharTests& tests, const Vocabulary& vocabulary,
                                            Heads& heads);

}  // namespace mw
