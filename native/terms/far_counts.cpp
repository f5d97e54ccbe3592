// Takes the upper limit off each count that is far away, wherever in a term it stands.
//
// The result matches all that the term does, since counts under a complement or a lookaround are left alone.
// And the two agree on every text that is no longer than the least of the dropped counts, since such a text
// cannot go round more often. The terms of [a-z]{1,256} at each of its counts so become one.
#include "terms/building.hpp"

namespace mw {

using Kind = Term::Kind;

TermStore::Loosened TermStore::without_far_counts(const Term* term, u32 near) {
  if (!term->counts_far || term->kind == Kind::Look) return {term, kUnbounded};
  Hash key = term->hash.with(near);
  if (const Loosened* known = loosened_.entry(key)) return *known;
  Nested nested(*this);
  work_.spend();
  Loosened result{term, kUnbounded};
  auto loosen = [&](const Term* operand) {
    Loosened loose = without_far_counts(operand, near);
    result.agreed_length = std::min(result.agreed_length, loose.agreed_length);
    return loose.term;
  };
  const Term* left = term->left ? loosen(term->left) : nullptr;
  const Term* right = term->kind == Kind::Cat ? loosen(term->right) : nullptr;
  TermList items;
  if (term->kind == Kind::Alt || term->kind == Kind::Meet)
    for (const Term* item : term->kind == Kind::Alt ? term->items() : term->all_of())
      items.push_back(loosen(item));
  bool is_far = term->kind == Kind::Repeat && term->max_count > near;
  if (is_far) result.agreed_length = std::min(result.agreed_length, term->max_count);

  if (result.agreed_length == kUnbounded) return loosened_.insert(key, result);
  if (term->kind == Kind::Cat) result.term = cat(left, right);
  if (term->kind == Kind::Alt) result.term = alt(items);
  if (term->kind == Kind::Repeat)
    result.term = repeat(left, term->min_count, is_far ? kUnbounded : term->max_count);
  if (term->kind == Kind::Meet) result.term = meet(items, {term->none_of().begin(), term->none_of().end()});
  if (term->kind == Kind::Scope)
    result.term = searched(unsearched_scope(left, {term->items().begin(), term->items().end()}));
  return loosened_.insert(key, result);
}

}  // namespace mw
