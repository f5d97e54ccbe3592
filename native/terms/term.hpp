// A term: a regular expression over code points, with counts, intersection, complement and lookarounds.
//
// Terms are over code points, not bytes, so that lengths, patterns and keys are about a string's value
// whatever its escapes, and no complement can match invalid UTF-8. heads/ encodes them as bytes.
//
// Each term carries the facts that its users would otherwise search for, such as the bytes that it can begin
// with and the length of its shortest match. They are worked out from its operands when it is made, in time
// linear in their number. terms.hpp says how terms are made and advanced.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/byte_set.hpp"
#include "base/hash.hpp"
#include "terms/multiple.hpp"

namespace mw {

struct Scan;
struct Term;
using TermList = std::vector<const Term*>;

// JSON's short escapes and the characters that they stand for. The slash is last, as PlainJson lacks it.
constexpr std::string_view kEscapeLetters = "\"\\bfnrt/", kEscapedChars = "\"\\\b\f\n\r\t/";
// The most that one character costs, which is as the JSON escape \u001F.
constexpr u32 kWidestChar = 6;
// The bytes of a character in the longer of UTF-8 and its shortest form in a JSON string.
u32 char_cost(u32 c);
u32 text_cost(Text text);

// Derivatives recurse once for each level of a term, on the caller's stack. This keeps them within the
// smallest thread stacks in use.
constexpr u32 kMaxTermDepth = 1000;
[[noreturn]] void too_deep();

struct CharRange {
  u32 first, last;

  bool operator==(const CharRange&) const = default;
};

struct Word {
  const u32* chars;
  u32 size;
  u32 cost;
  u32 tag = 0;  // in a tagged list, the index of the object's member that has this name

  Text text() const { return {chars, size}; }
};

// Of sorted words that agree on their first `passed` characters, those whose next character is `c`.
std::span<const Word> words_going_on(std::span<const Word> words, u32 passed, u32 c);

struct Branch {
  u32 c;
  const Term* rest;

  bool operator==(const Branch&) const = default;
};

// Characters that are treated alike.
struct Symbol {
  u32 sample;  // its first character, which is also its shortest
  ByteSet leads;
};

// All the characters, cut into segments within which a term has one derivative. Segments that are known to
// have the same derivative share a sample, the character that stands for them. For [a-cx-z] there are five
// segments and two samples.
struct Alphabet {
  struct Segment {
    u32 last, sample;
  };
  std::span<const Segment> segments;
  std::span<const u32> samples;
  mutable std::span<const Symbol> symbols = {};  // see TermStore::symbols

  const Segment* segment_of(u32 c) const {
    return &*std::ranges::lower_bound(segments, c, {}, &Segment::last);
  }
};

struct Term {
  enum class Kind : u8 {
    Nothing,     // matches no text
    Empty,       // matches the empty text
    Chars,       // one character out of ranges(): a class
    Words,       // the rest of one of words(), after the `passed_chars` that they share
    Trie,        // one of branches(): a word list that can grow
    Cat,         // `left`, then `right`
    Alt,         // one of items()
    Repeat,      // `left`, from `min_count` to `max_count` times
    Meet,        // a text that is in all_of() and in none_of()
    Look,        // a lookaround for `left`
    Scope,       // `left`, as the whole text that its lookarounds can see
    Multiple,    // the rest of a decimal number
    Substrings,  // the rest of the chunk of one of edges(), and any of the chunks after it in `source`
    Scan,        // the rest of a lexer's terminal (scan.hpp)
  };

  Hash hash;      // of the structure, so it means the same in every grammar, unless the term is tagged
  ByteSet first;  // holds every byte that a match can begin with in UTF-8, and perhaps more
  Kind kind = Kind::Nothing;
  bool nullable : 1 = false;   // matches the empty text; for an open term, may match it
  bool open : 1 = false;       // holds a lookaround that its scope has yet to decide
  bool endless : 1 = false;    // known to have infinitely many completions after every live prefix
  bool universal : 1 = false;  // known to have a completion after any text at all
  // Words: the names that may come next in an object. The head reports which was matched, and each word's
  // cost includes the rest of the object.
  bool tagged : 1 = false;
  bool behind : 1 = false, negated : 1 = false;  // Look
  bool counts_far : 1 = false;                   // holds a count of more than a few
  // False for a Meet or a Scope until its shortest match is found. Until then `chars` is a lower bound.
  mutable bool searched = true;
  mutable bool inexact = false;  // `chars` stays a lower bound (conjunctions.cpp)
  u16 depth = 0;                 // levels of operands
  u32 order = 0;          // a digest of the structure that, unlike `hash`, is the same in every process
  mutable u32 chars = 0;  // the length of the shortest match
  mutable u32 cost = 0;   // an upper bound on the bytes of that match, in UTF-8 or in JSON
  u32 reach = 0;          // an upper bound on `chars` of every live derivative, or kNever if none is known
  union {
    u32 min_count = 0;  // Repeat
    u32 passed_chars;   // Words, Substrings: how many characters of each word or chunk have been taken
    u32 positives;      // Meet: how many of the items must match; the others must not
  };
  union {
    u32 max_count = 0;  // Repeat; may be kUnbounded
    u32 passed_cost;    // Words: the cost of the characters that have been taken
    u32 first_edge;     // Substrings
  };
  u32 size = 0;             // of the items, ranges, words, branches or edges
  mutable u32 visited = 0;  // the last round of front_atoms() that came by
  mutable const Alphabet* alphabet = nullptr;
  const Term* left = nullptr;
  union {
    const Term* right = nullptr;
    const Term* const* item_data;  // Scope: each lookbehind, followed by its derivative by the text so far
    const CharRange* range_data;
    const Word* word_data;
    const Branch* branch_data;
    const mw::Multiple* multiple;
    const SuffixAutomaton* source;
    const mw::Scan* scan;
  };

  std::span<const Term* const> items() const { return {item_data, size}; }
  std::span<const Term* const> all_of() const { return items().first(positives); }
  std::span<const Term* const> none_of() const { return items().subspan(positives); }
  std::span<const CharRange> ranges() const { return {range_data, size}; }
  std::span<const Word> words() const { return {word_data, size}; }
  std::span<const Branch> branches() const { return {branch_data, size}; }
  std::span<const SuffixAutomaton::Edge> edges() const { return source->edges(first_edge, size); }
  u32 next_char(const SuffixAutomaton::Edge& edge) const { return source->text_of(edge)[passed_chars]; }
  // The words that have a character left, which are sorted by that character.
  std::span<const Word> unfinished_words() const { return words().subspan(nullable); }
  // Whether a caller may hold the term: it is known to match something, or is `nothing` itself. An open term
  // is judged later, with its scope.
  bool is_settled() const { return open || (searched && (chars != kNever || kind == Kind::Nothing)); }
  // Atoms test a character themselves; all other terms leave that to their operands.
  bool is_atom() const { return (kind >= Kind::Chars && kind <= Kind::Trie) || kind >= Kind::Multiple; }
  bool is_word_list() const { return kind == Kind::Empty || kind == Kind::Words || kind == Kind::Trie; }
  // Such as [a-z]{2,9}.
  bool is_class_repeat() const { return kind == Kind::Repeat && left->kind == Kind::Chars; }
};

// The order of operands decides how much work a search takes, so it must depend neither on addresses nor on
// the key of the hashes. It is also the same in every grammar.
inline bool comes_before(const Term* a, const Term* b) {
  return a->order != b->order ? a->order < b->order : a->hash < b->hash;
}

static_assert(sizeof(Term) <= 112, "terms are much of an automaton's memory");

}  // namespace mw
