// The terminals of one grammar, and the promises that keep their guards from leading into a dead end.
//
// A guard can forbid all that the rules allow next: in NAME NAME with nothing to ignore, the first name takes
// every letter. So each use of a terminal makes a promise about the boundary that it can reach, with the help
// of the ignored text after it (its gap), and the rules are rewritten so that what follows fits that promise
// (lexed.hpp). A terminal's head lives only while it can still keep its promise.
//
// To keep that rewriting small, most boundaries share one promise. A boundary is free if every terminal can
// do as much after it as after any boundary from which a gap leads to a free one. In a usual language a space
// leads from anywhere to a free boundary, so "free" is the only promise, and the rules stay as they are. Any
// other boundary, such as the end of a comment where line feeds are not ignored, is a promise by itself.
//
// A lexeme is awkward if it cannot follow that space, as a line feed cannot where all whitespace is ignored.
// It is left out of that test, and the few units that it can follow promise their exact boundary.
//
// If even the separator is then not free, and the lexer is large, the rules would be multiplied beyond use.
// The lexer is then narrowed: after a soft boundary, a terminal may do only what it can do after the
// separator.
//
// A promise need not be kept, since the true guard is applied to the next terminals, whose heads are judged
// anew. It only shows that there is a way on. Costs follow that way, and so stay upper bounds.
//
// Building takes a search of the scans for each boundary and gap. Every method needs the automaton's lock.
#pragma once

#include "lexer/scans.hpp"
#include "terms/scan.hpp"

namespace mw {

// A terminal as a rule uses it. Without a lexeme (kNever), it is a gap by itself, of at least one lexeme.
struct Unit {
  u32 lexeme, gap;
  bool is_exact = false;  // an awkward lexeme may follow it, so it promises a boundary, and never kFree
};

class Lexicon : public Scanner {
 public:
  // kFresh is the start of a text, before which nothing can be promised. Boundary b is the promise kFree+1+b.
  static constexpr u32 kFresh = 0, kFree = 1;

  // Each gap lists the lexemes that it may hold. If `is_whole`, the output holds no text but this lexer's.
  // `ordinal` keeps the heads of equal lexers in one grammar apart.
  Lexicon(const Patterns& patterns, ScanGraph graph, std::vector<std::vector<u32>> gaps, bool is_whole,
          u32 ordinal, Arena& arena, Work& work, TermStore& terms);

  bool is_awkward(u32 lexeme) const;
  // To be called once, before any promise is asked for.
  void find_free(const std::vector<Unit>& units);

  bool may_end(u32 promise) const { return promise <= kFree || boundaries_[promise - kFree - 1].may_end; }
  // The promises that a unit can make after the promise `before`.
  std::vector<u32> promises(Unit unit, u32 before) const;
  // What a node holds for the unit: a stand-in, or after kFresh the true term. Its cost holds for any
  // boundary that keeps `before`. A lexeme in a gap is never needed, so it comes after no promise (kNever).
  const Term* term(Unit unit, u32 before, u32 promise);

  const Term* derive(const Scan& scan, u32 c) override;
  std::span<const Symbol> symbols() const override { return symbols_; }
  std::span<const Alphabet::Segment> segments() const override { return segments_; }
  const Alphabet* alphabet(const Scan& scan) override;
  const Term* begin(const Scan& stand_in, const Boundary& boundary) override;
  const Term* adopt(const Term& term) override;
  // comparisons.cpp
  Scan::Model model(const Scan& scan, u32 length) override;
  std::optional<KeepsCost> without(const ByteSet& missing, const ByteSet& absent) override;
  size_t bytes() const override { return bytes_; }

 private:
  using Bits = std::vector<u64>;  // a set of boundaries

  // A promise together with the gap that may help to keep it.
  struct Goal {
    Hash hash;
    std::vector<u32> costs;  // for each vertex, the fewest bytes that keep the promise
    TermList terms;          // for each scan, once it is asked for
    u32 gap;
    TermList models = {};  // the latest scans that had no model
  };
  struct Arc {
    u32 from, bytes;
  };

  // The scans and then the boundaries are the vertices of one graph.
  u32 vertex_of(u32 boundary) const { return u32(graph_.scans.size()) + boundary; }
  std::vector<std::vector<Arc>> arcs_into(const std::vector<u32>& lexemes);
  std::vector<Bits> reachable(const std::vector<std::vector<Arc>>& arcs);
  void shrink_free(const std::vector<Unit>& units, const std::vector<Bits>& met, bool narrow);
  u32 most_reachable() const;
  bool can_follow(u32 boundary, u32 lexeme) const;
  void add_promises(Unit unit, u32 boundary, Bits& promises) const;
  u32 goal_for(u32 gap, u32 promise);
  const Term* term_of(u32 scan, u32 goal);
  Term* make_term(const Scan& scan, Hash hash);
  std::optional<u32> difference(u32 scan, u32 model, const Goal& goal, u32 length);
  std::vector<bool> keep_costs(const Goal& goal, const std::vector<bool>& writable);

  Arena& arena_;
  Work& work_;
  TermStore& terms_;
  ScanGraph graph_;
  std::vector<Symbol> symbols_;
  std::vector<Alphabet::Segment> segments_;
  std::vector<std::vector<u32>> gaps_;
  std::vector<Boundary> boundaries_;
  std::vector<Bits> endings_;                        // for each scan, where its terminal can end
  std::vector<std::vector<std::vector<Arc>>> arcs_;  // for each gap and vertex
  std::vector<std::vector<Bits>> reach_;             // the same: the boundaries that it can lead to
  u32 separator_;                                    // the boundary that gaps lead to best
  u32 model_ = 0;                                    // a free boundary, which stands for them all
  // Those from which the text can be ended at all; the free ones; for each gap, those that it cannot make
  // free.
  Bits live_, free_;
  std::vector<Bits> hard_;
  std::unordered_map<u64, u32> goal_numbers_;
  std::deque<Goal> goals_;
  HashTable<const Term> stand_ins_;
  Hash hash_;
  size_t bytes_ = 0;
};

}  // namespace mw
