// Makes terms and advances them by derivatives.
//
// The derivative of a term by a character is the term for what may follow that character: that of ab|ac by a
// is b|c. So a term serves as a state of an automaton, and only the states that an output reaches are ever
// made. Counts are never unrolled, and intersection and complement need no product automaton. The idea is
// Brzozowski's ("Derivatives of Regular Expressions", 1964). As in Owens, Reppy and Turon
// ("Regular-expression derivatives re-examined", 2009), the constructors put terms in a normal form, so that
// a loop comes back to a term already made, and one derivative serves a whole class of characters.
//
// Worst case: a term can have exponentially many derivatives, and deciding whether an intersection is empty
// may visit them all. Work is counted, so that ends in a LimitError.
//
// Invariants, which the sanitizer build asserts:
// - A hash is an identity. Terms are interned by hash, with no comparison of structure, so within a store
//   equal structure, equal hash and equal address are the same thing. Asserted at each hit in the table.
// - A term that a caller gets is settled: it matches something, or is `nothing` itself. That is what keeps
//   states from being dead ends. Asserted of each operand, and of each term that is derived or made a head.
// - A tagged word list is hashed by the address of its object's frame, which means nothing in another
//   grammar, so it must never reach the vocabulary's shared cache. It is never an operand, so no other term's
//   hash depends on an address, and its head is never shareable.
// - The tables stay valid after a LimitError. A term, a derivative or an alphabet is entered only once it is
//   whole. A search that is cut short leaves its terms marked as unsearched, to be searched when next asked
//   for. The assertions that terms are settled would catch one that got out.
//
// A store has no lock of its own: every method needs that of its automaton. It lives as long as the arena.
//
// terms.cpp has the plain constructors; words.cpp, json_values.cpp, substrings.cpp, meets.cpp and
// lookarounds.cpp have the others.
// derivatives.cpp advances terms, alphabet.cpp finds the characters worth trying, and emptiness.cpp searches
// the terms whose shape does not show whether they match anything.
#pragma once

#include <deque>
#include <optional>
#include <unordered_map>

#include "base/arena.hpp"
#include "terms/scan.hpp"
#include "terms/term.hpp"

namespace mw {

class TermStore {
 public:
  TermStore(Arena& arena, Work& work, u32 max_states);

  const Term *nothing, *empty, *any_char, *any_text;
  size_t largest_search = 0;  // in states, since it was last reset

  // `ranges` are sorted and disjoint. Surrogates are left out, as no text holds them.
  const Term* chars(std::span<const CharRange> ranges);
  // `sorted` holds distinct words and outlives the term. Equal `identity` means equal words and costs.
  const Term* words(std::span<const Word> sorted, Hash identity, bool tagged = false);
  const Term* words(std::vector<Word> unsorted);
  // `list` with one more word. `list` is `nothing` or an earlier result of this function.
  const Term* with_word(const Term* list, const std::vector<u32>& word);
  // The same for a JSON text. The list then holds every text that has the same value.
  const Term* with_json_value(const Term* list, const std::vector<u32>& json);
  const Term* cat(const Term* left, const Term* right);
  const Term* cat(std::span<const Term* const> items);
  const Term* alt(const Term* left, const Term* right);
  const Term* alt(const TermList& items);
  const Term* repeat(const Term* body, u32 low, u32 high);
  const Term* meet(const TermList& all_of, const TermList& none_of);
  const Term* look(const Term* body, bool behind, bool negated);
  const Term* scope(const Term* body);
  const Term* multiple(const Multiple& number);
  // The runs of chunks that can follow at a state of `source`, which outlives the term.
  const Term* substrings(const SuffixAutomaton& source, u32 state = SuffixAutomaton::kStart);

  // What may follow `c` in `term`, which is not open.
  const Term* derive(const Term* term, u32 c);
  // The same for a whole ASCII text, without making the terms in between where that is easy.
  const Term* derive(const Term* term, std::string_view ascii);
  // The operand of an intersection that limits its length, or null if there is none.
  const Term* length_in(const Term* term) const;
  // The intersection without one of the operands that must match.
  const Term* without(const Term* meet, const Term* operand);
  struct Loosened {
    const Term* term;
    u32 agreed_length;  // it matches the same texts of up to this length; kUnbounded if nothing has changed
  };
  // The term with no upper limit on the counts that may go above `near`.
  Loosened without_far_counts(const Term* term, u32 near);
  // The length of the shortest match, even of an inexact term.
  u32 shortest(const Term* term);
  // For a pattern that may match anywhere in the text, or an intersection of such, a cost that is enough
  // after any text. Otherwise kNever.
  u32 cost_from_anywhere(const Term* term) const;
  // The same term as one of another store of this grammar. Null if it cannot be copied.
  const Term* adopt(const Term* term, u32 depth = 0);
  const Alphabet& alphabet(const Term* term);
  // The same by sample, since a class such as \w has hundreds of segments, but makes only two symbols.
  std::span<const Symbol> symbols(const Term* term);
  // Counts matches, shortest first, until there are `wanted` or no more. Returns the length of the last one
  // counted, and the count.
  std::pair<u32, u32> count_matches(const Term* term, u32 wanted);

  // Calls visit(first, last, derivative) for segments of characters that cover the range.
  template <class Visit>
  void each_derivative(const Term* term, u32 first, u32 last, Visit visit) {
    if (first > last) return;
    for (auto* segment = alphabet(term).segment_of(first); first <= last; first = segment++->last + 1)
      visit(first, std::min(segment->last, last), derive(term, segment->sample));
  }

  // Whether the term only limits the length, as .{2,9} does.
  bool is_length(const Term* term) const {
    return term->kind == Term::Kind::Repeat && term->left == any_char;
  }
  // A copy of some fact about a term, which lives as long as the terms do.
  template <class Fact>
  const Fact* keep(const Fact& fact) {
    return &(*arena_.make<Fact>() = fact);
  }
  size_t bytes() const {
    return table_.bytes() + derivatives_.bytes() + alphabets_.bytes() + loosened_.bytes() +
           distances_.size() * 48;
  }

 private:
  // For each lookbehind of a scope, its body and then that body's derivative by the text so far.
  using Context = std::span<const Term* const>;

  // A constructor looks up the hash and, if it is new, makes a term, fills it in and publishes it.
  Term* make(Term::Kind kind, Hash hash);
  const Term* publish(Term* term);
  const Term* word_range(std::span<const Word> sorted, Hash hash, u32 passed, u32 spent, bool tagged);
  const Term* trie(const std::vector<Branch>& branches, bool nullable);
  const Term* with_texts(const Term* list, const Term* texts, u32 levels);
  const Term* edge_range(const SuffixAutomaton& source, std::span<const SuffixAutomaton::Edge> edges,
                         u32 passed);
  void merge_counts(TermList& items);
  void merge_fronts(TermList& items);
  void drop_covered(TermList& items);
  const Term* with_front(const Term* term, const Term* front);
  void merge_lengths(TermList& all_of, const TermList& none_of);
  void settle_conjunction(Term* meet) const;
  bool settle_with_room(const Term* term);
  const Term* with_front_lookarounds_met(const Term* body, Context context);
  const Term* unsearched_meet(const TermList& all_of, const TermList& none_of);
  const Term* unsearched_scope(const Term* body, const TermList& lookbehinds);

  const Term* followed_by(const Term* begun, const Term* rest);
  const Term* derive_substrings(const Term* term, u32 c);
  const Term* derive_unsearched(const Term* term, u32 c);
  const Term* derive_open(const Term* term, const Term* tail, u32 c, Context context, TermList& path);
  const Term* open_meet(const Term* term, const Term* ahead, bool negated);
  bool nullable_open(const Term* term, Context context);

  TermList front_atoms(const Term* start);
  static std::pair<bool, u32> locate(const Term* atom, u32 c);

  const Term* searched(const Term* term);
  bool settle_if_evident(const Term* term);
  u32 evident_chars(const Term* term);
  std::optional<u32> known_distance(const Term* term) const;
  void search(const Term* start);

  Arena& arena_;
  Work& work_;
  u32 max_states_;
  u32 nesting_ = 0, round_ = 0;
  HashTable<const Alphabet> alphabets_;
  HashTable<const Term> table_, derivatives_;
  HashMap<Loosened> loosened_;
  std::deque<Multiple> multiples_;
  std::unordered_map<const Term*, u32> distances_;  // the shortest matches of inexact terms, where known

  // Counts a level of recursion that the depth of terms does not bound, such as a search within a search.
  class Nested {
   public:
    explicit Nested(TermStore& terms);
    ~Nested() { --terms_.nesting_; }

   private:
    TermStore& terms_;
  };
};

}  // namespace mw
