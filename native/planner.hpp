// Finds short ways to finish in tokens, which is what keeps a matcher within its budget.
#pragma once

#include <optional>
#include <unordered_map>

#include "states.hpp"
#include "vocabulary.hpp"

namespace mw {

using Plan = std::vector<u32>;

// Works on one automaton, under its lock, with one set of permitted tokens.
class Planner {
 public:
  // `permitted` outlives the planner; null permits every token.
  Planner(States& states, const Vocabulary& vocabulary, const u32* permitted);

  struct Outcome {
    std::optional<Plan> plan;  // without the end token
    bool impossible = false;   // there is surely none, rather than none was found
  };
  // Spells a shortest completion, and looks further if that cannot be done in `tokens`.
  Outcome plan(State* state, u32 tokens = kUnbounded);

  // Whether a plan of at most `tokens` is known. It is the one test that masks and accept() both use.
  bool fits(State* state, u32 tokens);
  // Whether that is plain from a cost alone.
  bool surely_fits(u32 cost, u32 tokens) const { return spells_every_byte_ && cost <= tokens; }
  // The tokens after which `tokens` more would not do.
  std::vector<u32> overruns(State* state, u32 tokens);

  size_t bytes() const { return (needs_.size() + leaving_.size() + roomy_.size()) * 48; }

 private:
  std::optional<Plan> spell_shortest(State* state);
  Outcome search(State* start, u32 tokens, std::optional<Plan> best);
  State* without_captures(State* state);
  template <class Visit>
  void each_successor(State* state, Visit visit);
  template <class Visit>
  void walk(u32 node, State* state, u64 leaving, Visit& visit);
  u64 leaving_bytes(State* state);

  States& states_;
  const Vocabulary& vocabulary_;
  const u32* permitted_;
  bool spells_every_byte_;
  std::unordered_map<const State*, u32> needs_;
  std::unordered_map<const State*, u64> leaving_;
  std::unordered_map<const State*, u32> roomy_;  // a number of tokens with which no successor overruns
};

// The first step of a shortest completion: a byte, or else a head that wants a token.
struct Move {
  int byte = -1;
  const Head* token_head = nullptr;
};
Move cheapest_move(States& states, State* state);

}  // namespace mw
