#include "masks/relaxation.hpp"

namespace mw {
namespace {

using Kind = Term::Kind;

// A count that lies deeper than this in a sequence is seldom within one token's reach. Missing one only loses
// some sharing, and the bound keeps this cheap enough to do for each mask.
constexpr u32 kMaxClampDepth = 8;

// One token cannot tell a count that is above its length from any other such count.
const Term* clamp_counts(const Term* term, u32 longest, TermStore& terms, u32 depth = 0) {
  if (term->kind == Kind::Cat && depth < kMaxClampDepth) {
    const Term* left = clamp_counts(term->left, longest, terms, depth + 1);
    const Term* right = clamp_counts(term->right, longest, terms, depth + 1);
    return left == term->left && right == term->right ? term : terms.cat(left, right);
  }
  if (term->kind != Kind::Repeat || term->max_count <= longest) return term;
  if (term->max_count == kUnbounded && term->min_count <= longest) return term;
  return terms.repeat(term->left, std::min(term->min_count, longest + 1), kUnbounded);
}

// A pattern without a length limit that no token reaches, and the characters that are left after any token.
std::pair<const Term*, u32> without_far_length(const Term* term, u32 longest, TermStore& terms) {
  const Term* length = terms.length_in(term);
  if (!length || length->max_count <= longest) return {term, kUnbounded};
  const Term* pattern = terms.without(term, length);
  if (pattern->chars < length->min_count) return {term, kUnbounded};
  return {pattern, length->max_count - longest};
}

const Term* without_word_lists(const Term* term, TermStore& terms) {
  if (term->kind != Kind::Meet || std::ranges::none_of(term->none_of(), &Term::is_word_list)) return term;
  TermList kept;
  for (const Term* item : term->none_of())
    if (!item->is_word_list()) kept.push_back(item);
  auto all_of = term->all_of();
  return all_of.size() == 1 && kept.empty() ? all_of[0] : terms.meet({all_of.begin(), all_of.end()}, kept);
}

}  // namespace

ByteSet shared_follow(const ByteSet& follow, const Head* head) {
  if (head->encoding == Encoding::Utf8 && (head->term->is_class_repeat() || head->first.has('e')))
    return follow;
  if (!follow.any() || !follow.within(kJsonMarks | kJsonSpaces)) return follow;
  return follow.meets(kJsonSpaces) ? kJsonMarks | kJsonSpaces : kJsonMarks;
}

Head* without_exclusions(Head* head, TermStore& terms, Heads& heads) {
  HeadKey key = *head;
  if (key.encoding != Encoding::Utf8) key.term = without_word_lists(key.term, terms);
  return key.term == head->term ? head : heads.intern(key);
}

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

Relaxed relax(Head* head, u32 longest_token, bool may_drop_length, TermStore& terms, Heads& heads) {
  Relaxed relaxed{head};
  HeadKey key = *head;
  if (const Scan* scan = head->scan()) {
    auto [model, slack] = scan->scanner->model(*scan, longest_token);
    relaxed.slack = slack;
    if (std::exchange(key.term, model) != model) relaxed.head = heads.intern(key);
    return relaxed;
  }
  if (key.capture) key.capture = heads.unknown_text;
  u32 longest_word = 0;
  bool excludes_empty = false;
  if (key.term->kind == Kind::Meet && key.encoding != Encoding::Utf8) {
    for (const Term* item : key.term->none_of()) {
      if (!item->is_word_list()) continue;
      relaxed.excludes_words = true;
      excludes_empty |= item->nullable;
      longest_word = std::max(longest_word, item->reach);
    }
    if (relaxed.excludes_words) {
      key.term = without_word_lists(key.term, terms);
      relaxed.scale = kWidestChar;
      relaxed.endless = key.term->endless && key.term->reach != kNever;
      // The plain head's shortest completion may be a word that is left out. One that is longer than all of
      // those words is not, and `detour` bounds how many more characters that takes.
      u32 detour = key.term == terms.any_text ? 1 : plus(plus(longest_word, key.term->reach), 2);
      if (relaxed.endless) relaxed.slack = times(detour, kWidestChar);
    }
  }
  if (auto [pattern, room] = without_far_length(key.term, longest_token, terms);
      may_drop_length && pattern != key.term) {
    key.term = pattern;
    relaxed.room = room;
    relaxed.scale = kWidestChar;
  }
  const Term* clamped = clamp_counts(key.term, longest_token, terms);
  relaxed.slack =
      plus(relaxed.slack, times(key.term->cost - std::min(key.term->cost, clamped->cost), relaxed.scale));
  key.term = clamped;
  if (relaxed.room != kUnbounded) relaxed.room -= std::min(relaxed.room, relaxed.slack);
  // In an intersection, even a far count can decide whether there is any way to finish.
  if (may_drop_length && key.term->reach == kNever && !key.term->inexact) {
    auto [loose, agreed_length] = terms.without_far_counts(key.term, longest_token);
    if (std::exchange(key.term, loose) != loose) {
      relaxed.room = std::min(relaxed.room, agreed_length - longest_token);
      relaxed.scale = kWidestChar;
    }
  }
  // If the empty word is left out, it stays so. Otherwise the plain head could close at once, and every token
  // that starts with a quote would have to be doubted.
  if (excludes_empty && key.term->nullable)
    key.term = key.term->is_class_repeat() ? terms.repeat(key.term->left, 1, key.term->max_count)
                                           : terms.meet({key.term}, {terms.empty});
  if (key.term != head->term || key.capture != head->capture) relaxed.head = heads.intern(key);
  return relaxed;
}

}  // namespace mw
