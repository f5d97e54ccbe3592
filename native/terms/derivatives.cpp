// Derivatives of closed terms. Those of open terms are in lookarounds.cpp.
#include "terms/building.hpp"

namespace mw {
namespace {

using Kind = Term::Kind;

// Each alternative repeats the rest, so a longer list stays in front of it.
constexpr u32 kMaxSpread = 16;

}  // namespace

// `begun`, which is a derivative, and then `rest`. If both count, each alternative gets its own copy of the
// rest, since only then can alt() merge or drop those that differ in nothing but counts.
const Term* TermStore::followed_by(const Term* begun, const Term* rest) {
  if (begun->kind != Kind::Alt || !begun->counts_far || !rest->counts_far || begun->size > kMaxSpread)
    return cat(begun, rest);
  TermList items;
  for (const Term* item : begun->items()) items.push_back(cat(item, rest));
  return alt(items);
}

// The cases here follow one operand, so they are quick and are not remembered. The others go to
// derive_unsearched().
const Term* TermStore::derive(const Term* term, u32 c) {
  MW_ASSERT(term->is_settled() && !term->open);
  if (!term->first.has(lead_byte(c))) return nothing;
  switch (term->kind) {
    case Kind::Chars: {
      auto range = std::ranges::lower_bound(term->ranges(), c, {}, &CharRange::last);
      return range != term->ranges().end() && range->first <= c ? empty : nothing;
    }
    case Kind::Words:
      return word_range(words_going_on(term->words(), term->passed_chars, c), term->hash.with(c),
                        term->passed_chars + 1, term->passed_cost + char_cost(c), term->tagged);
    case Kind::Trie: {
      auto branch = std::ranges::lower_bound(term->branches(), c, {}, &Branch::c);
      return branch != term->branches().end() && branch->c == c ? branch->rest : nothing;
    }
    case Kind::Repeat: {
      const Term* begun = derive(term->left, c);
      if (begun == nothing) return nothing;
      if (term->min_count == 0 && term->max_count == kUnbounded) return cat(begun, term);
      return followed_by(begun, repeat(term->left, less_one(term->min_count), less_one(term->max_count)));
    }
    case Kind::Multiple: {
      auto next = term->multiple->after(c);
      return next ? multiple(*next) : nothing;
    }
    case Kind::Scan:
      return term->scan->scanner->derive(*term->scan, c);
    case Kind::Substrings:
      return derive_substrings(term, c);
    case Kind::Cat:
      if (!term->left->nullable || !term->right->first.has(lead_byte(c)))
        return followed_by(derive(term->left, c), term->right);
      [[fallthrough]];
    default:
      return searched(derive_unsearched(term, c));
  }
}

// A token moves a count or a word list several characters at once, and the terms in between would seldom be
// used again. So counts are subtracted and word lists are narrowed in one go. The result is the same term as
// that of single steps, or one that matches the same texts.
const Term* TermStore::derive(const Term* term, std::string_view ascii) {
  if (term == any_text) return term;
  if (term->is_class_repeat()) {
    u32 count = u32(ascii.size());
    if (count > term->max_count || !ByteSet::of(ascii).within(term->first)) return nothing;
    return repeat(term->left, term->min_count - std::min(term->min_count, count),
                  term->max_count == kUnbounded ? kUnbounded : term->max_count - count);
  }
  if (term->kind == Kind::Meet) {
    TermList all_of, none_of;
    for (const Term* item : term->all_of()) all_of.push_back(derive(item, ascii));
    for (const Term* item : term->none_of())
      if (const Term* rest = derive(item, ascii); rest != nothing) none_of.push_back(rest);
    return all_of.size() == 1 && none_of.empty() ? all_of[0] : meet(all_of, none_of);
  }
  for (; term != nothing && term->kind != Kind::Words && !ascii.empty(); ascii.remove_prefix(1))
    term = derive(term, u8(ascii[0]));
  if (term == nothing || ascii.empty()) return term;
  std::span<const Word> words = term->words();
  Hash hash = term->hash;
  u32 passed = term->passed_chars, spent = term->passed_cost;
  for (char c : ascii) {
    words = words_going_on(words, passed++, u8(c));
    hash = hash.with(u8(c));
    spent += char_cost(u8(c));
  }
  return word_range(words, hash, passed, spent, term->tagged);
}

// The cases that follow several operands. They are remembered, since operands are shared, and deriving one
// again along each path to it would take exponential time. The result may be an intersection or a scope that
// matches nothing: pass it through searched() before handing it out.
const Term* TermStore::derive_unsearched(const Term* term, u32 c) {
  if (term->kind == Kind::Alt) {
    const Term* only = nullptr;
    u32 candidates = 0;
    for (const Term* item : term->items())
      if (item->first.has(lead_byte(c))) only = item, ++candidates;
    work_.spend(term->size / 16);
    if (candidates == 1) return derive(only, c);
  }
  Hash key = term->hash.with(c);
  if (auto* known = derivatives_.find(key)) return known;
  work_.spend();
  auto derive_each = [&](std::span<const Term* const> items) {
    TermList derived;
    derived.reserve(items.size());
    for (const Term* item : items) derived.push_back(derive(item, c));
    return derived;
  };
  const Term* result = nothing;
  if (term->kind == Kind::Cat) {
    result = alt(followed_by(derive(term->left, c), term->right), derive(term->right, c));
  } else if (term->kind == Kind::Alt) {
    result = alt(derive_each(term->items()));
  } else if (term->kind == Kind::Meet) {
    result = unsearched_meet(derive_each(term->all_of()), derive_each(term->none_of()));
  } else if (term->kind == Kind::Scope) {
    TermList path, context(term->items().begin(), term->items().end());
    const Term* body = derive_open(term->left, empty, c, term->items(), path);
    for (size_t i = 1; i < context.size() && body->open; i += 2)
      context[i] = derive_open(context[i], empty, c, term->items(), path);
    result = unsearched_scope(body, context);
  }
  return derivatives_.insert(key, result);
}

}  // namespace mw
