// Lookarounds, matched in one pass from left to right, with no backtracking.
//
// A lookaround depends on text outside itself, so a term that holds one is open: it has a meaning only within
// a Scope, which stands for the whole text.
// - A lookbehind (?<=r) asks whether the text so far is in .*r. The scope advances .*r by every character,
//   beside its body, so the answer is whether that derivative is nullable.
// - A lookahead (?=r) followed by t asks that the rest of the text is in both r.* and t. So it turns into an
//   intersection when a derivative passes it, or into a complement if it is negated.
//
// Worst case: each lookahead that is passed and not yet decided adds an operand, and the derivatives of the
// operands can combine in exponentially many ways.
#include <unordered_set>

#include "terms/building.hpp"

namespace mw {
namespace {

using Kind = Term::Kind;

// The derivative of a lookbehind's body by the text so far.
const Term* text_behind(const Term* look, std::span<const Term* const> context) {
  for (size_t i = 0; i < context.size(); i += 2)
    if (context[i] == look->left) return context[i + 1];
  malformed("a lookbehind is outside its scope");
}

// How many characters each match of the term has, where its form shows that. Otherwise kNever.
u32 fixed_length(const Term* term, Work& work) {
  work.spend();
  if (term->kind == Kind::Chars) return 1;
  if (term->kind == Kind::Look || term->kind == Kind::Empty) return 0;
  if (term->kind == Kind::Cat) return plus(fixed_length(term->left, work), fixed_length(term->right, work));
  if (term->kind != Kind::Alt) return kNever;
  u32 length = fixed_length(term->items()[0], work);
  auto has_that_length = [&](const Term* item) { return fixed_length(item, work) == length; };
  return length != kNever && std::ranges::all_of(term->items().subspan(1), has_that_length) ? length : kNever;
}

}  // namespace

const Term* TermStore::look(const Term* body, bool behind, bool negated) {
  body = behind ? cat(any_text, body) : cat(body, any_text);
  Hash hash = kind_hash(Kind::Look).with(body->hash).with(behind, negated);
  if (auto* known = table_.find(hash)) {
    MW_ASSERT(known->kind == Kind::Look && known->left == body && known->behind == behind &&
              known->negated == negated);
    return known;
  }
  Term* term = make(Kind::Look, hash);
  term->left = body;
  term->behind = behind;
  term->negated = negated;
  term->nullable = term->open = true;
  inherit(term, body);
  return publish(term);
}

// Collects the lookbehinds of `body`. Each starts out as its own derivative, by the empty text.
const Term* TermStore::scope(const Term* body) {
  // In ((?!word).){1,500} the count is a length, which goes outside as in unsearched_scope().
  bool is_counted = body->kind == Kind::Repeat && (body->min_count > 1 || body->max_count != kUnbounded);
  if (body->open && is_counted && fixed_length(body->left, work_) == 1)
    return meet(
        {scope(repeat(body->left, 0, kUnbounded)), repeat(any_char, body->min_count, body->max_count)}, {});
  TermList lookbehinds;
  std::unordered_set<const Term*> seen[2];
  std::vector<std::pair<const Term*, bool>> pending{{body, false}};
  while (!pending.empty()) {
    auto [term, in_lookbehind] = pending.back();
    pending.pop_back();
    if (!term->open || !seen[in_lookbehind].insert(term).second) continue;
    work_.spend();
    if (term->kind == Kind::Look) {
      if (in_lookbehind && !term->behind)
        throw GrammarError("a lookbehind cannot hold a lookahead, `$` or `\\b`; move it outside");
      if (term->behind) lookbehinds.push_back(term->left);
      in_lookbehind |= term->behind;
    }
    if (term->left) pending.emplace_back(term->left, in_lookbehind);
    if (term->kind == Kind::Cat) pending.emplace_back(term->right, in_lookbehind);
    if (term->kind == Kind::Alt)
      for (const Term* item : term->items()) pending.emplace_back(item, in_lookbehind);
  }
  sort_unique(lookbehinds);
  TermList context;
  for (const Term* lookbehind : lookbehinds) context.insert(context.end(), 2, lookbehind);
  return searched(unsearched_scope(with_front_lookarounds_met(body, context), context));
}

// Does at once what the first derivative would, so that the term has the form of all its derivatives.
const Term* TermStore::with_front_lookarounds_met(const Term* body, Context context) {
  if (body->kind != Kind::Cat || body->left->kind != Kind::Look) return body;
  const Term *look = body->left, *rest = with_front_lookarounds_met(body->right, context);
  if (!look->behind) return open_meet(rest, look->left, look->negated);
  return nullable_open(look, context) ? rest : nothing;
}

const Term* TermStore::unsearched_scope(const Term* body, const TermList& context) {
  if (!body->open) return body;
  // A length limit goes outside, where masks look for it, and leaves a scope that is the same at every
  // length.
  if (const Term* length = length_in(body); length && length != any_text)
    return unsearched_meet({length, searched(unsearched_scope(without(body, length), context))}, {});
  Hash hash = hash_of(kind_hash(Kind::Scope).with(body->hash), context);
  if (auto* known = table_.find(hash)) {
    MW_ASSERT(known->kind == Kind::Scope && known->left == body &&
              std::ranges::equal(known->items(), context));
    return known;
  }
  Term* term = make(Kind::Scope, hash);
  term->left = body;
  term->item_data = arena_.copy(context).data();
  term->size = u32(context.size());
  term->first = body->first;
  term->nullable = nullable_open(body, context);
  term->searched = false;
  term->chars = body->chars;  // a lower bound, until it is searched
  term->reach = kNever;
  inherit(term, body);
  for (const Term* item : context) inherit(term, item);
  term->open = false;
  return publish(term);
}

// `term`, on the condition that `ahead` matches too, or does not if `negated`. The condition goes into each
// alternative, where it merges with the intersections that earlier lookaheads made. Otherwise alternatives
// and intersections would nest one level deeper with every character.
const Term* TermStore::open_meet(const Term* term, const Term* ahead, bool negated) {
  if (term->kind == Kind::Alt) {
    TermList items;
    for (const Term* item : term->items()) items.push_back(open_meet(item, ahead, negated));
    return alt(items);
  }
  return negated ? meet({term}, {ahead}) : meet({term, ahead}, {});
}

// The derivative of `term` followed by `tail`, where `tail` is everything up to the end of the scope. The
// tail is passed down, rather than joined on afterwards, because a lookahead in `term` constrains all of it.
//
// `path` holds the loops that have been entered since the last character. Meeting one again means that an
// iteration took no character, which can lead to nothing new.
const Term* TermStore::derive_open(const Term* term, const Term* tail, u32 c, Context context,
                                   TermList& path) {
  Nested nested(*this);
  work_.spend();
  auto derive_tail = [&] { return tail == empty ? nothing : derive_open(tail, empty, c, context, path); };
  auto derive_alone = [&](const Term* other) {
    TermList own_path;
    return derive_open(other, empty, c, context, own_path);
  };
  if (!term->open) return alt(cat(derive(term, c), tail), term->nullable ? derive_tail() : nothing);
  switch (term->kind) {
    case Kind::Cat:
      return derive_open(term->left, cat(term->right, tail), c, context, path);
    case Kind::Alt: {
      TermList items;
      for (const Term* item : term->items()) items.push_back(derive_open(item, tail, c, context, path));
      return alt(items);
    }
    case Kind::Repeat: {
      const Term* whole = cat(term, tail);
      if (std::ranges::find(path, whole) != path.end()) return nothing;
      path.push_back(whole);
      const Term* rest = cat(repeat(term->left, less_one(term->min_count), less_one(term->max_count)), tail);
      const Term* begun = derive_open(term->left, rest, c, context, path);
      path.pop_back();
      return alt(begun, term->min_count == 0 ? derive_tail() : nothing);
    }
    case Kind::Look: {
      if (term->behind) return nullable_open(term, context) ? derive_tail() : nothing;
      const Term* rest = derive_tail();
      return rest == nothing ? nothing : open_meet(rest, derive_alone(term->left), term->negated);
    }
    default: {  // an intersection that a lookahead made, which has no tail
      TermList all_of, none_of;
      for (const Term* item : term->all_of()) all_of.push_back(derive_alone(item));
      for (const Term* item : term->none_of()) none_of.push_back(derive_alone(item));
      // As in open_meet(), an open alternative is moved outside the intersection.
      auto open =
          std::ranges::find_if(all_of, [](auto* item) { return item->open && item->kind == Kind::Alt; });
      if (open == all_of.end()) return meet(all_of, none_of);
      TermList items;
      for (const Term* item : (*open)->items()) {
        *open = item;
        items.push_back(meet(all_of, none_of));
      }
      return alt(items);
    }
  }
}

// Whether `term` matches here, if the scope ends here.
bool TermStore::nullable_open(const Term* term, Context context) {
  if (!term->open || !term->nullable) return term->nullable;
  Nested nested(*this);
  work_.spend();
  auto holds = [&](const Term* item) { return nullable_open(item, context); };
  switch (term->kind) {
    case Kind::Cat:
      return holds(term->left) && holds(term->right);
    case Kind::Alt:
      return std::ranges::any_of(term->items(), holds);
    case Kind::Repeat:
      return term->min_count == 0 || holds(term->left);
    case Kind::Look:
      return holds(term->behind ? text_behind(term, context) : term->left) != term->negated;
    default:
      return std::ranges::all_of(term->all_of(), holds) && std::ranges::none_of(term->none_of(), holds);
  }
}

}  // namespace mw
