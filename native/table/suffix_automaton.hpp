// The automaton of every run of consecutive chunks in a text, which is how output is held to a quotation.
//
// A text of n chunks has about n^2 / 2 runs, but its suffix automaton has at most 2n states and 3n edges, and
// is built in one pass (Blumer and others, "The smallest automaton recognizing the subwords of a text",
// 1985). Every path from the start is a run, so every state accepts. An edge is a whole chunk, and
// terms/substrings.cpp takes it a character at a time.
//
// Building takes linear time, and a sort of the distinct chunks and of each state's edges. It belongs to the
// table rather than to a grammar's automaton, so that it is shared by all vocabularies and outlasts a flush.
// It never changes once built, and needs no lock.
#pragma once

#include <span>
#include <vector>

#include "base/hash.hpp"

namespace mw {

class SuffixAutomaton {
 public:
  struct Edge {
    u32 chunk, target;
  };
  static constexpr u32 kStart = 0;

  // `lengths` are those of the chunks, and add up to that of `text`. If there are none, each character is a
  // chunk. `text` must outlive the automaton.
  SuffixAutomaton(std::span<const u32> text, std::span<const u32> lengths);

  // Sorted by their chunks' texts, which are distinct, not empty, and free of surrogates.
  std::span<const Edge> edges_from(u32 state) const {
    return edges(first_edge_[state], first_edge_[state + 1] - first_edge_[state]);
  }
  std::span<const Edge> edges(u32 first, u32 count) const { return std::span(edges_).subspan(first, count); }
  u32 index_of(const Edge& edge) const { return u32(&edge - edges_.data()); }
  std::span<const u32> text_of(const Edge& edge) const { return chunks_[edge.chunk]; }

  // Automata with one hash have the same edges at the same indices.
  Hash hash() const { return hash_; }
  u32 longest_chunk() const { return longest_chunk_; }
  size_t bytes() const {
    return chunks_.capacity() * sizeof(chunks_[0]) + edges_.capacity() * sizeof(Edge) +
           first_edge_.capacity() * sizeof(u32);
  }

 private:
  std::vector<u32> number_chunks(std::span<const u32> text, std::span<const u32> lengths);

  std::vector<std::span<const u32>> chunks_;  // the distinct ones, sorted
  std::vector<Edge> edges_;
  std::vector<u32> first_edge_;  // for each state, and one more
  Hash hash_;
  u32 longest_chunk_ = 0;
};

}  // namespace mw
