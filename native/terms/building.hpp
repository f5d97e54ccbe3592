// What the files that build terms share. Nothing outside terms/ includes it.
#pragma once

#include "terms/terms.hpp"

namespace mw {

// Where the hash of a term starts, so that kinds with the same operands differ.
inline Hash kind_hash(Term::Kind kind) { return Hash{}.with(u64(kind)); }

inline Hash hash_of(Hash hash, std::span<const Term* const> items) {
  for (const Term* item : items) hash = hash.with(item->hash);
  return hash;
}

inline void sort_unique(TermList& items) {
  std::sort(items.begin(), items.end(), [](auto* a, auto* b) { return comes_before(a, b); });
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

// Takes a match as the term's shortest if it is shorter than the best so far, or as short and cheaper.
inline void offer_match(Term* term, u32 chars, u32 cost) {
  if (std::pair(chars, cost) >= std::pair(term->chars, term->cost)) return;
  term->chars = chars;
  term->cost = cost;
}

// Called for each operand of a new term.
inline void inherit(Term* term, const Term* child) {
  MW_ASSERT(child->is_settled());
  MW_ASSERT(!child->tagged);
  term->open |= child->open;
  term->counts_far |= child->counts_far;
  // A search of an intersection or a scope is exact, whatever its operands.
  term->inexact |= child->inexact && term->searched;
  term->depth = std::max<u16>(term->depth, child->depth + 1);
}

// A bound of a repeat, after one iteration.
inline u32 less_one(u32 count) { return count == 0 || count == kUnbounded ? count : count - 1; }

}  // namespace mw
