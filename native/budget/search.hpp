// Plans by stepping whole states, which is right for any grammar and any set of tokens, but slow.
//
// It serves where the pricer gives up, and where bans make the shortest ending impossible to write: it then
// searches best first over whole tokens. One mask walks the trie, less the subtrees that stay in one state,
// and may search from some of the states that it reaches. What a search may do is counted in a way that no
// cache changes, so a mask is the same whenever it is asked for.
#pragma once

#include "budget/pricer.hpp"

namespace mw {

struct Outcome {
  std::optional<Plan> plan;  // without the end token
  bool impossible = false;   // there is surely none, rather than none was found
};

class Search {
 public:
  Search(States& states, const TokenCounter& counter, Endings& endings, bool costs_hold,
         const ByteSet& avoided)
      : states_(states), counter_(counter), endings_(endings), costs_hold_(costs_hold), avoided_(avoided) {}

  // `affordable` is empty, or holds tokens of the mask that are known to fit.
  Pricing price(State* state, const Mask& mask, u32 room, TokenBits affordable);
  // The state's best ending, or any that takes at most `tokens`.
  const Ending* ending_of(State* state, u32 tokens);
  // The ending along the cheapest moves, which has no more symbols than the state's cost.
  const Ending* shortest_ending(State* state);
  // What price() finds from a state whose ending cannot be written.
  const Outcome& around_bans(State* state) { return searched(state).outcome; }
  // Looks for a plan of at most `tokens`, or at least for one that is shorter than `best`.
  Outcome improve(State* start, u32 tokens, std::optional<Plan> best);
  // The state after a token, as price() sees it.
  State* after_forgetting(State* state, u32 token);

  size_t bytes() const {
    return arena_.bytes() + shortest_.bytes() + (searched_.size() + leaving_.size()) * 96;
  }

 private:
  struct Searched {
    Outcome outcome;
    u64 effort;
  };

  const Searched& searched(State* state);
  State* exactly_after(State* state, u32 token) {
    return states_.step_token(state, token, counter_.vocabulary.texts()[token]);
  }
  template <class Visit>
  void each_successor(State* state, Visit visit);
  template <class Visit>
  void walk(u32 node, State* state, u64 leaving, Visit& visit);
  u64 leaving_bytes(State* state);

  States& states_;
  const TokenCounter& counter_;
  Endings& endings_;
  bool costs_hold_;
  ByteSet avoided_;
  Arena arena_;
  HashTable<const Ending> shortest_;
  std::unordered_map<const State*, Searched> searched_;
  std::unordered_map<const State*, u64> leaving_;
  u64 effort_ = 0;  // nodes of the trie that were visited
};

}  // namespace mw
