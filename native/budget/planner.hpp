// Keeps a matcher within its budget: says which tokens leave a way to finish, and finds that way.
//
// A state's cost bounds the bytes to its nearest end. While that many tokens are left, nothing is planned.
// Nearer the end bytes are too cautious a measure, since one token holds several. A token is then allowed if
// an ending of the state after it (endings.hpp) can be written in the tokens that are left.
//
// Three rules make sure that every output ends in time:
//
// - A token is kept only for an ending that exists, and plan() looks for one in every place that affordable()
//   does. So after any token that was allowed there is a plan that fits.
// - If no token is kept, the matcher allows the first token of that plan, and carries the rest along.
// - accept() asks affordable() just as a fill does, and the answer depends on no cache.
//
// Endings are short, but not always the shortest, so a token can be refused that would just have fitted.
#pragma once

#include <deque>

#include "budget/search.hpp"

namespace mw {

// Works on one automaton, under its lock, with one set of permitted tokens.
class Planner {
 public:
  // `permitted` outlives the planner; null permits every token, and the planner then serves every such
  // matcher. Endings can do without the bytes that are `avoided` at no cost (detours.hpp).
  Planner(States& states, MaskBuilder& masks, const Vocabulary& vocabulary, const u32* permitted,
          bool costs_hold, const ByteSet& avoided = {});
  Planner(const Planner&) = delete;

  // The permitted tokens of the state's mask after which `room` more are enough, or null if that is all of
  // them. It is valid until the next call.
  const Pricing* affordable(State* state, const Mask& mask, u32 room);

  // How an output came to its state.
  struct Arrival {
    State* before;
    u32 token;
  };
  // A plan of at most `tokens`, or else the best that was found.
  Outcome plan(State* state, u32 tokens, std::optional<Arrival> arrival = {});

  size_t bytes() const;

 private:
  struct Narrowed {
    const State* state;
    u32 room;
    Pricing pricing;
  };

  void note_enough(State* state, u32 tokens);
  std::vector<Item> items_after(Arrival arrival);

  States& states_;
  MaskBuilder& masks_;
  bool costs_hold_;
  TokenCounter counter_;
  Endings endings_;
  Pricer pricer_;
  Search search_;
  std::unordered_map<const State*, u32> enough_;  // State::enough, for a planner with bans
  std::deque<Narrowed> narrowed_;  // the latest results, since accept() repeats a fill's question
};

}  // namespace mw
