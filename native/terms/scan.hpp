// What a term of the kind Scan holds: a place in a lexer's DFA, which lexer/ builds.
//
// Such a term is a whole head, and never an operand of another term. So the store only has to ask its scanner
// for derivatives.
#pragma once

#include <functional>
#include <optional>

#include "terms/term.hpp"

namespace mw {

class Scanner;
struct Stretch;

// The place between two terminals. It decides which terminals may begin, and how they may go on.
struct Boundary {
  Scanner* scanner;
  u32 number;
  bool may_end;  // the lexer's text may end here
  ByteSet next;  // at least the bytes that may come next
};

struct Scan {
  // A scan that no token can tell from this one, and the most by which this one's costs are higher.
  struct Model {
    const Term* term = nullptr;
    u32 slack = 0;
  };

  Scanner* scanner;
  u32 number;  // of the scan; for a stand-in, of its lexeme
  u32 goal;    // the scanner's number for what the terminal must lead to
  // A grammar's node cannot know the boundary before it, so it holds a stand-in, which Scanner::begin
  // replaces. A stand-in is never advanced.
  bool is_stand_in = false;
  bool has_one_boundary = false;       // it leaves the same boundary wherever it ends
  const Boundary* boundary = nullptr;  // the one that it leaves here, or else its only one, or else null
  u32 onward_cost = kNever;            // its cost if it does not end here
  ByteSet follow;                      // at least the bytes that may come after it, wherever it ends
  mutable const Stretch* stretch = nullptr;  // once it is known (masks/stretches.hpp)
  mutable Model model = {};                  // once it is known
};

class Scanner {
 public:
  using KeepsCost = std::function<bool(const Scan&)>;

  virtual ~Scanner() = default;

  virtual const Term* derive(const Scan& scan, u32 c) = 0;
  // The characters that all the terminals treat alike, and their ranges, each with its symbol as `sample`.
  virtual std::span<const Symbol> symbols() const = 0;
  virtual std::span<const Alphabet::Segment> segments() const = 0;
  virtual const Alphabet* alphabet(const Scan& scan) = 0;
  virtual const Term* begin(const Scan& stand_in, const Boundary& boundary) = 0;
  // `length` is that of the longest token, and the same in each call.
  virtual Scan::Model model(const Scan& scan, u32 length) = 0;
  // Whether a node's scan has a cheapest text without the bytes that are `missing`. Nothing if a terminal
  // that has begun, with bytes that are not `absent`, may lack one.
  virtual std::optional<KeepsCost> without(const ByteSet& missing, const ByteSet& absent) = 0;
  // The same term as one of another automaton of this grammar. Null if it is none of this lexer's.
  virtual const Term* adopt(const Term& term) = 0;
  virtual size_t bytes() const = 0;
};

}  // namespace mw
