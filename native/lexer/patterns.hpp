// The patterns of a lexer, as one NFA that keeps the order in which a backtracking matcher tries things.
//
// Lark hands each terminal to Python's `re`, which takes the first match that backtracking finds. That is the
// longest as a rule, but not for a lazy repeat, nor for a|ab. Terms forget that order, so patterns are read
// from the table again, into the instructions of Thompson ("Regular Expression Search Algorithm", 1968).
//
// The characters are cut into symbols, within which all patterns behave alike. Counts are unrolled, and a
// part that has no order of its own, such as an intersection, is written out as the DFA of its derivatives.
// So the worst case is exponential, and the limit on work cuts it short.
#pragma once

#include <unordered_map>

#include "grammar/pieces.hpp"

namespace mw {

struct Instruction {
  enum class Kind : u8 {
    Match,
    Fail,
    Take,    // a character of the class `other`
    Fork,    // to `next`, and failing that to `other`
    Ahead,   // a lookahead for the pattern at `other`
    Behind,  // the lookbehind with the number `other`
  };

  Kind kind;
  u32 next = 0, other = 0;
  bool negated = false;
};

class Patterns {
 public:
  // Places that every NFA has. A thread is at kMatch only straight after its last character, and then at
  // kMatched.
  static constexpr u32 kMatch = 0, kMatched = 1, kFail = 2;

  Patterns(const Table& table, const std::vector<Piece>& pieces, Work& work, TermStore& terms);

  // Returns the place where the record's pattern begins.
  u32 add(u32 record) { return compile(record, kMatch, 0); }
  // Whether a pattern that has been added holds a lazy repeat.
  bool is_lazy(u32 record) const { return lazy_[record]; }
  // Makes the symbols fine enough to derive `term` by.
  void add_classes_of(const Term* term);
  // To be called once, after all that is added.
  void cut_into_symbols();

  const Instruction& operator[](u32 place) const { return instructions_[place]; }
  u32 size() const { return u32(instructions_.size()); }
  // Where each lookbehind's pattern begins. One that lies in another comes first.
  const std::vector<u32>& lookbehinds() const { return lookbehinds_; }

  const std::vector<Symbol>& symbols() const { return symbols_; }
  // Sorted.
  const std::vector<u32>& symbols_in(u32 char_class) const { return members_[char_class]; }
  // All the characters, in ranges. The `sample` of each is its symbol, or kNever for the surrogates.
  const std::vector<Alphabet::Segment>& segments() const { return segments_; }

 private:
  struct Derivative {
    u32 char_class;
    const Term* term;
  };

  u32 compile(u32 record, u32 next, u32 depth);
  u32 compile_new(const Record& record, const Piece& piece, u32 next, u32 depth);
  u32 compile_repeat(const Record& record, u32 next, u32 depth);
  u32 compile_term(const Term* start, u32 next);
  u32 emit(const Instruction& instruction);
  u32 first_of(const std::vector<u32>& places);
  u32 class_of(std::span<const CharRange> ranges);
  const std::vector<Derivative>& derivatives_of(const Term* term);

  const std::vector<Record>& records_;
  const std::vector<Piece>& pieces_;
  Work& work_;
  TermStore& terms_;
  std::vector<Instruction> instructions_;
  std::vector<u32> lookbehinds_;
  std::vector<bool> lazy_ = std::vector<bool>(records_.size());
  std::unordered_map<u64, u32> compiled_;
  std::unordered_map<const Term*, std::vector<Derivative>> derivatives_;
  std::unordered_map<const Term*, u32> class_numbers_;
  TermList classes_;
  std::vector<std::vector<u32>> members_;
  std::vector<Symbol> symbols_;
  std::vector<Alphabet::Segment> segments_;
};

}  // namespace mw
