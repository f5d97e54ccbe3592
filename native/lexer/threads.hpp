// Runs the patterns of a lexer without backtracking, and without seeing the text ahead.
//
// All the ways in which a pattern can be under way are kept as a list of threads, best first, as in Pike's
// matcher (Cox, "Regular Expression Matching: the Virtual Machine Approach", 2009). Whether a thread's match
// is the one that backtracking would return depends on text that has not been written yet: no better thread
// may match later, and its lookaheads must come true. Both are kept as a guard, a set of conditions on the
// rest of the output, which is advanced with each character until it is decided. After `ab` under [a-z]+, the
// guard is "no letter comes next".
//
// A context is the text so far, as the lookbehinds see it. Lists, guards and contexts are interned and known
// by number. A step is linear in the threads, but there can be exponentially many lists.
#pragma once

#include "lexer/patterns.hpp"

namespace mw {

class Threads {
 public:
  // The empty list of threads, and the guard that asks for nothing. A guard that cannot hold is kNever.
  static constexpr u32 kNone = 0;

  Threads(const Patterns& patterns, Work& work);

  u32 first_context() { return advance_context(kNone, kNever); }
  u32 step_context(u32 context, u32 symbol);

  // In these, `context` includes the symbol. Unless `ordered`, any match counts, and not only the best.
  u32 start(u32 place, u32 context, bool ordered);
  u32 step(u32 list, u32 symbol, u32 context, bool ordered);
  u32 step_guard(u32 guard, u32 symbol, u32 context);

  // The symbols that some thread can take, sorted.
  std::vector<u32> symbols_of(u32 list) const;
  // The guard under which the pattern ends here, or kNever.
  u32 ending(u32 list, bool ordered);
  u32 both(u32 guard, u32 other);
  bool holds_at_end(u32 guard);

  u32 intern(const std::vector<u32>& words);

 private:
  // A list is pairs of a place and a guard. A guard is sorted conditions. A condition is twice the number of
  // a list, in which some thread must match in time; one more means that none may.
  using List = std::vector<u32>;

  void follow(u32 place, u32 guard, u32 context, List& list, u32 depth);
  u32 finish(List& list, bool ordered);
  u32 with_condition(u32 guard, const List& list, bool negated);
  List advance(u32 list, u32 symbol, u32 context);
  u32 advance_context(u32 context, u32 symbol);
  bool takes(u32 place, u32 symbol) const;

  const Patterns& patterns_;
  Work& work_;
  std::deque<std::vector<u32>> lists_;
  HashMap<u32> numbers_, list_steps_, guard_steps_, context_steps_;
  std::unordered_map<u32, bool> at_end_;
  // For each place, the round of follow() that last came by with no guard.
  std::vector<u32> visits_;
  u32 round_ = 0;
};

}  // namespace mw
