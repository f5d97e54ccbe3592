// The automaton over bytes: where a text can be in the grammar, and where each byte leads from there.
//
// A state is a set of items. An item pairs a head (the regular part that is being read) with a stack (all
// that may come after it). A byte advances each head; where one can end, the heads that its stack begins with
// join the state. states.cpp advances states, and closure.cpp finds those heads.
//
// A recursive grammar has endlessly many states, so they are made only when a text or a mask reaches them.
// Each is interned, and keeps its transitions and its mask: the second visit is a look-up, for any matcher of
// the grammar. This is the lazy DFA of RE2 (Cox, "Regular Expression Matching in the Wild", 2010), whose
// states here also carry stacks, as those of ALL(*) do (Parr, Harwell and Fisher, "Adaptive LL(*) Parsing",
// 2014).
//
// At worst every byte makes a new state, at a cost that grows with the grammar's size and, if it is
// ambiguous, with the text's length. `work` bounds the time of a step, and Automaton the memory.
//
// Invariants:
//
// - Whatever computes holds the automaton's lock (matcher/automaton.hpp). A published state is constant but
//   for its atomic fields, so known_step() needs none.
// - A hash is an identity: two states, stacks or frames with one hash are taken to be equal, without
//   comparing them (base/hash.hpp says why that is safe). They are hashed by the addresses of their parts,
//   which mean something only inside one automaton.
// - A LimitError may come from any spending of work, and leaves every table valid. An object enters its
//   table, and a transition its state, only when it is whole; what was half made is never found again.
//   Scratch space is reset by its next user, not by its last.
#pragma once

#include "automaton/stacks.hpp"

namespace mw {

struct Mask;
class States;

// The states whose lock this thread holds, if any. It is kept up only where assertions are on.
inline thread_local const States* locked_states = nullptr;

// The quarters of `max_step_work` that this thread may spend on a step (matcher/audit.hpp).
inline thread_local u32 step_quarters = 4;

// One way to go on: `head` takes at least one more byte or a token, then comes `stack`. If the head may
// also end here, the heads that follow it are items of the same state.
struct Item {
  Head* head;
  Stack* stack;

  bool operator==(const Item&) const = default;
};

// A transition by a whole token, which skips the states in between. A state's leaps are a linked list.
struct Leap {
  u32 token;
  u32 length;  // of the list, from this leap on
  State* target;
  const Leap* next;
};

struct State {
  ByteSet first;  // at least the bytes that can come next
  Transitions<State> next;
  std::span<const Item> items;      // sorted by head, one for each
  std::atomic<const Mask*> mask{};  // null until it is first asked for
  std::atomic<const Leap*> leaps{};
  // Tokens that surely finish the output after any next one, once a budget has asked (budget/planner.hpp).
  std::atomic<u32> enough{kNever};
  // The most that its mask, and that one step from it, have cost any matcher (matcher/audit.hpp).
  std::atomic<u32> mask_price{}, step_price{};
  u32 cost = kNever;       // at least the bytes to the nearest end
  bool accepting = false;  // the text may end here
  // A mask's walk passed a key without noting its text, and what is allowed here depends on that text. The
  // walk then doubts its tokens (masks/masks.hpp). No matcher is ever in such a state.
  bool doubtful = false;
  // Inside keys and counted strings each character makes a new state, so whole tokens are taken at once.
  bool leaping = false;
  bool has_shortcut = false;    // some head needs no walk of states for its part of a mask
  bool keyed = false;           // some head is capturing a key
  bool wants_token = false;     // some head takes a token by its id
  bool mask_needs_key = false;  // it has forgotten a key on which its mask depends; needs the lock
  bool capped = false;          // some head is limited to a number of tokens
};

// Owns all that is built for one grammar. It is freed together, with `arena`.
class States {
 public:
  States(const Table& table, const Vocabulary* vocabulary, const Limits& limits);
  States(const States&) = delete;

  Arena arena;
  Work work;
  TermStore terms;
  Heads heads;
  NodeGraph graph;
  State *dead, *start;

  // Needs no lock. Null if the transition is not computed yet.
  State* known_step(State* state, u8 byte) const {
    return state->first.has(byte) ? state->next.get(state, byte) : dead;
  }
  State* step(State* state, u8 byte) {
    State* known = known_step(state, byte);
    return known ? known : state->next.set(state, byte, advance(state, byte), arena);
  }
  // The state after a whole token, which also serves token references and caps. A special token has no text.
  State* step_token(State* state, u32 token, std::string_view text);
  // For a `leaping` state, by a token of ASCII that stands for itself in a JSON string.
  State* leap(State* state, u32 token, std::string_view ascii);
  // The state that follows once `head` has ended, with `stack` under it.
  State* resume(Stack* stack, const Head* head);
  // What a node's head becomes when a lexer's terminal has ended just before it.
  Head* after_boundary(Head* head, const Boundary& boundary);
  // The one state with these items. Sorts `items`, and merges the stacks of those with the same head.
  State* intern(std::vector<Item>& items, bool accepting, bool doubtful = false);
  // At least the bytes to the nearest end through this item. It is kNever for a head that may end here, since
  // the heads that follow it are then the shorter way, unless the grammar can forbid it to be empty.
  u32 cost_through(const Item& item);

  // The same state, with no note of the key that it is in.
  State* without_captures(State* state);

  Frames& frames() { return frames_; }
  Stacks& stacks() { return stacks_; }
  // By rank, which is the same in every automaton of a grammar. Null where no node that the root reaches has
  // it.
  std::span<const GrammarNode* const> nodes();

  // Renews the allowance of work.
  void begin_step() {
    work.reset("max_step_work", limits_.max_step_work, u64(limits_.max_step_work) * step_quarters / 4);
  }
  const Limits& limits() const { return limits_; }
  size_t bytes() const;

 private:
  // The closure that is being computed. It is kept between calls to save allocations.
  struct Closure {
    std::vector<Item> items;
    std::vector<Stack*> to_pop;
    std::vector<GrammarNode*> to_enter;  // a heap by rank
    bool accepting, doubtful;
    u32 round = 0;  // counts closures, so that Stack::visited never needs clearing
  };

  State* advance(State* state, u8 byte);
  State* unite(State* a, State* b);
  State* spend_caps(State* state);
  State* close_caps(State* state);

  State* after_boundary(const State* closure, const Boundary& boundary);
  void begin_closure();
  State* finish_closure();
  void pop(Stack* stack);
  void continue_from(const Edge& edge);
  void continue_collection(const Edge& edge);
  void after_key(const Edge& edge, Edge::Phase phase, u32 index, Frame* frame);
  void start_node(GrammarNode* node, Stack* stack);
  void enter(GrammarNode* node, Stack* stack);
  void descend(GrammarNode* node, Stack* stack);
  void enter_repeat(const GrammarNode* node, u32 count, Stack* stack);
  void enter_keys(const GrammarNode* node, Frame* frame, GrammarNode* mark, Stack* stack);
  Stack* after_child(const GrammarNode* node, u32 child, Stack* stack);
  Stack* in_collection(const GrammarNode* node, Edge::Phase phase, u32 index, u32 cost, Frame* frame,
                       Stack* stack);

  Limits limits_;
  Frames frames_;
  Stacks stacks_;
  HashTable<State> table_;
  Closure closure_;
  std::vector<Item> advanced_;
  std::vector<const GrammarNode*> by_rank_;  // filled in when it is first needed
};

}  // namespace mw
