#include "relaxation.hpp"

namespace mw {
namespace {

using Kind = Term::Kind;

// One token cannot tell a count that is above its length from any other such count.
const Term* clamp_counts(const Term* term, u32 longest, Terms& terms, u32 depth = 0) {
  if (term->kind == Kind::Cat && depth < 8) {
    const Term* left = clamp_counts(term->left, longest, terms, depth + 1);
    const Term* right = clamp_counts(term->right, longest, terms, depth + 1);
    return left == term->left && right == term->right ? term : terms.cat(left, right);
  }
  if (term->kind != Kind::Repeat || term->high <= longest) return term;
  if (term->high == kUnbounded && term->low <= longest) return term;
  return terms.repeat(term->left, std::min(term->low, longest + 1), kUnbounded);
}

// A pattern whose length limit no single token can bring near.
const Term* without_far_length(const Term* term, u32 longest, Terms& terms) {
  if (term->kind != Kind::Meet || term->size != 2 || term->low != 2) return term;
  const Term *length = term->items()[0], *pattern = term->items()[1];
  if (!terms.is_length(length)) std::swap(length, pattern);
  bool far = terms.is_length(length) && length->low <= pattern->chars &&
             (length->high == kUnbounded || length->high >= plus(pattern->reach, longest));
  return far ? pattern : term;
}

}  // namespace

Exclusions exclusions_of(const Term* term) {
  Exclusions exclusions;
  if (term->kind != Kind::Meet) return exclusions;
  for (const Term* item : term->none_of()) {
    if (!item->is_word_list()) continue;
    exclusions.first |= item->first;
    exclusions.here |= item->nullable;
  }
  return exclusions;
}

Relaxed relax(Head* head, u32 longest_token, Terms& terms, Heads& heads) {
  Relaxed relaxed{head};
  HeadKey key = *head;
  if (key.capture) key.capture = heads.unknown_text;
  u32 longest_word = 0;
  bool excludes_empty = false;
  if (key.term->kind == Kind::Meet && key.spelling != Spelling::Utf8) {
    TermList kept;
    for (const Term* item : key.term->none_of()) {
      if (!item->is_word_list()) {
        kept.push_back(item);
        continue;
      }
      relaxed.excludes_words = true;
      excludes_empty |= item->nullable;
      longest_word = std::max(longest_word, item->reach);
    }
    if (relaxed.excludes_words) {
      auto all_of = key.term->all_of();
      key.term =
          all_of.size() == 1 && kept.empty() ? all_of[0] : terms.meet({all_of.begin(), all_of.end()}, kept);
      relaxed.scale = kWidestChar;
      relaxed.endless = key.term->endless && key.term->reach != kNever;
      u32 detour = key.term == terms.any_text ? 1 : plus(plus(longest_word, key.term->reach), 2);
      if (relaxed.endless) relaxed.slack = times(detour, kWidestChar);
    }
  }
  if (const Term* pattern = without_far_length(key.term, longest_token, terms); pattern != key.term) {
    key.term = pattern;
    relaxed.scale = kWidestChar;
  }
  const Term* clamped = clamp_counts(key.term, longest_token, terms);
  relaxed.slack =
      plus(relaxed.slack, times(key.term->cost - std::min(key.term->cost, clamped->cost), relaxed.scale));
  key.term = clamped;
  // Closing at once would put every token that starts with a quote in doubt, so that word stays left out.
  if (excludes_empty && key.term->nullable)
    key.term = key.term->is_class_run() ? terms.repeat(key.term->left, 1, key.term->high)
                                        : terms.meet({key.term}, {terms.empty});
  if (key.term != head->term || key.capture != head->capture) relaxed.head = heads.intern(key);
  return relaxed;
}

}  // namespace mw
