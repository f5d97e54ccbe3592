#include "stacks.hpp"

namespace mw {
namespace {

// Below this, equal tops stay as two edges: less is shared, and the recursion is bounded.
constexpr u32 kMaxMergeDepth = 400;

}  // namespace

Stacks::Stacks(Arena& arena, Work& work, u32 max_depth) : arena_(arena), work_(work), max_depth_(max_depth) {
  bottom = intern({}, true);
}

Stack* Stacks::intern(std::span<const Edge> edges, bool done) {
  Hash hash = Hash{}.with(done);
  for (const Edge& edge : edges) hash = hash.at(edge.node).with(edge.place).at(edge.frame).at(edge.rest);
  if (Stack* known = table_.find(hash)) return known;
  work_.spend(1 + edges.size());
  Stack* stack = arena_.make<Stack>();
  stack->edges = arena_.copy(edges);
  stack->done = done;
  if (done) stack->cost = 0;
  for (const Edge& edge : edges) {
    stack->cost = std::min(stack->cost, plus(edge.cost, edge.rest->cost));
    stack->depth = std::max(stack->depth, edge.rest->depth + 1);
    stack->capped |= edge.node->kind == Node::Kind::Cap;
  }
  if (stack->depth > max_depth_) throw LimitError("max_output_depth", max_depth_);
  return table_.insert(hash, stack);
}

Stack* Stacks::merge(Stack* a, Stack* b, u32 level) {
  if (!a || a == b) return b;
  if (!b) return a;
  Hash key = Hash{}.with(2).at(std::min(a, b)).at(std::max(a, b));
  if (Stack* known = table_.find(key)) return known;
  work_.spend(1 + (a->edges.size() + b->edges.size()) / 4);
  std::vector<Edge> edges;
  edges.reserve(a->edges.size() + b->edges.size());
  std::ranges::merge(a->edges, b->edges, std::back_inserter(edges), {}, &Edge::slot, &Edge::slot);
  size_t kept = 0;
  for (const Edge& edge : edges) {
    Edge* last = kept ? &edges[kept - 1] : nullptr;
    if (last && last->slot() == edge.slot() && (level < kMaxMergeDepth || last->rest == edge.rest))
      last->rest = merge(last->rest, edge.rest, level + 1);
    else
      edges[kept++] = edge;
  }
  return table_.insert(key, intern({edges.data(), kept}, a->done || b->done));
}

}  // namespace mw
