// Runs a DFA over all the plain tokens at once, in a fixed time of 0.1 to 0.4 ms.
//
// Some heads let most tokens live, but give a walk nothing to skip: a password's lookaheads, or a text that
// must hold some words and lack another. Such a head still has few states within one token's reach, and few
// kinds of character (kinds.hpp). So its transitions fit in a small table, and the state at each node of the
// vocabulary's CharTree is one look-up from that at its parent. No look-up waits for the one before it.
#pragma once

#include "masks/kinds.hpp"

namespace mw {

class Sweep {
 public:
  static constexpr u32 kDead = 0, kStart = 1;

  Sweep(const CharTests& tests, const Vocabulary& vocabulary, Work& work)
      : vocabulary_(vocabulary),
        tree_(tests.tree(vocabulary)),
        kinds_(tests.kinds(vocabulary)),
        work_(work) {}

  size_t kind_count() const { return kinds_->forks.size() - 1; }
  // next(state, the bytes of a character) is asked once for each kind, and numbers new states in turn.
  // Returns false if it comes to more than `max_states`.
  template <class Next>
  bool run(u32 max_states, Next next);
  // With the heads that `start` leads to as the states.
  bool run(Head* start, Heads& heads);

  // After a run: the tokens that live. The greatest cost is known only if the states were heads.
  PlainInside inside() const;
  // After a run with heads: the tokens of at most room(head after them) characters, where 0 is for none.
  template <class Room>
  TokenBits within(Room room);
  // After a run: a split with a grade for each state in which a token ends, in the order of the states.
  std::shared_ptr<Split> grades() const;
  u32 state_after(u32 token) const { return states_[tree_.ends()[token]]; }

 private:
  static constexpr u16 kUnknown = 0xFFFF;
  static constexpr u32 kMaxTransitions = 1 << 22;
  // A sweep passes about this many nodes in the time of one step.
  static constexpr u64 kSweptPerStep = 64;

  const Vocabulary& vocabulary_;
  const CharTree& tree_;
  SharedSplit kinds_;
  Work& work_;
  BlockVector<u16> states_;   // for each node
  std::vector<Head*> heads_;  // for each state
  u32 state_count_ = 0, farthest_ = 0;
};

template <class Next>
bool Sweep::run(u32 max_states, Next next) {
  std::span<const CharTree::Node> nodes = tree_.nodes();
  work_.note(nodes.size() / kSweptPerStep);
  u32 width = u32(kinds_->forks.size());
  max_states = std::min<u32>({max_states, kUnknown, kMaxTransitions / width});
  state_count_ = kStart + 1;
  std::vector<u16> table(width, kDead);
  table.resize(state_count_ * width, kUnknown);
  states_.resize(nodes.size());
  states_[CharTree::kRoot] = kStart;
  const u32* kind_of = kinds_->inside.data();
  u16 *states = states_.data(), *rows = table.data();
  for (size_t i = CharTree::kRoot + 1; i < nodes.size(); ++i) {
    u32 slot = states[nodes[i].parent] * width + kind_of[nodes[i].label];
    if (rows[slot] == kUnknown) [[unlikely]] {
      u32 kind = slot % width;
      u32 state = kind ? next(slot / width, tree_.labels()[kinds_->forks[kind]].bytes) : kDead;
      if (state >= max_states) return false;
      if (state == state_count_) table.resize(++state_count_ * width, kUnknown);
      (rows = table.data())[slot] = u16(state);
    }
    states[i] = rows[slot];
  }
  return true;
}

template <class Room>
TokenBits Sweep::within(Room room) {
  std::vector<u32> rooms{0};
  for (Head* head : std::span(heads_).subspan(kStart)) rooms.push_back(room(head));
  std::span<const CharTree::Node> nodes = tree_.nodes();
  BlockVector<u16> lengths(nodes.size());
  for (size_t i = CharTree::kRoot + 1; i < nodes.size(); ++i)
    if ((lengths[i] = u16(lengths[nodes[i].parent] + 1)) > rooms[states_[i]]) states_[i] = kDead;
  return inside().bits;
}

}  // namespace mw
