// What may come after a head: a set of stacks, held as a graph.
//
// One stack lists the grammar nodes that are open around a place in the text, and how far each has come. An
// ambiguous grammar can have exponentially many at once, so a Stack is a set of them: each edge is a top, and
// points to the set of all that can lie under that top. This is Tomita's graph-structured stack
// ("Graph-structured Stack and Natural Language Parsing", 1988). Here it is interned by content, not tied to
// positions in the text, so the same nesting is the same Stack in any output, and states recur.
//
// A push is one look-up. A merge is linear in the edges of the stacks that it joins, and joins only a fixed
// number of levels before it gives up sharing. A stack deeper than `max_output_depth` is a LimitError.
#pragma once

#include "automaton/frames.hpp"

namespace mw {

struct Stack;
struct State;

// The top of some stacks: a place in a node, and all that may lie under it.
struct Edge {
  // Where a collection resumes, in the low bits of `place`. The bits above are a member's or a region's
  // index.
  enum Phase : u32 { kKeys, kAfterKey, kMemberValue, kRegionValue, kAfterValue };
  static constexpr u32 kPhaseBits = 3;

  const GrammarNode* node;
  u32 place;     // Seq: the next child. Repeat: the count so far. Cap: the tokens left
  u32 cost;      // of finishing the node
  Frame* frame;  // null outside a collection
  Stack* rest;

  Phase phase() const { return Phase(place & ((1 << kPhaseBits) - 1)); }
  u32 index() const { return place >> kPhaseBits; }
  // Edges with the same slot are the same top, and differ only in what is under it.
  auto slot() const { return std::tuple(node->rank, place, frame ? frame->number : 0); }
  bool operator==(const Edge&) const = default;
};

struct Stack {
  std::span<const Edge> edges;  // sorted by slot, then by what is under it
  bool done = false;            // the empty stack is among them
  bool capped = false;          // a token cap is on top
  bool keys_unknown = false;    // some frame in it has skipped a key's text
  u32 cost = kNever;            // at least the bytes that finish the cheapest of them
  u32 depth = 0;                // of the deepest
  u32 number = 0;               // in the order of making
  u32 visited = 0;              // the last closure that popped it
  State* closure = nullptr;     // what it begins with, once that has been computed
};

class Stacks {
 public:
  Stacks(Arena& arena, Work& work, u32 max_depth);

  Stack* bottom;  // only the empty stack: nothing follows

  Stack* push(const Edge& edge) { return intern({&edge, 1}, false); }
  // The union of two sets of stacks.
  Stack* merge(Stack* a, Stack* b);

  size_t bytes() const { return table_.bytes(); }

 private:
  Stack* intern(std::span<const Edge> edges, bool done);
  Stack* join(Stack* a, Stack* b);

  Arena& arena_;
  Work& work_;
  u32 max_depth_, joins_left_ = 0, made_ = 0;
  HashTable<Stack> table_;
};

}  // namespace mw
