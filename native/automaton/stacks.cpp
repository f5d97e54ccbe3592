#include "automaton/stacks.hpp"

namespace mw {
namespace {

// Joining equal tops all the way down is a subset construction, which ambiguity can make exponential. After
// this many joins for one merge they stay as two edges: less is shared, and the work and recursion are
// bounded.
constexpr u32 kJoinsPerMerge = 48;

// Keeps the results of joins apart from the stacks in the same table, whose hashes begin with 0 or 1.
constexpr u64 kJoinTag = 2;

}  // namespace

Stacks::Stacks(Arena& arena, Work& work, u32 max_depth) : arena_(arena), work_(work), max_depth_(max_depth) {
  bottom = intern({}, true);
}

Stack* Stacks::intern(std::span<const Edge> edges, bool done) {
  Hash hash = Hash{}.with(done);
  for (const Edge& edge : edges) hash = hash.at(edge.node).with(edge.place).at(edge.frame).at(edge.rest);
  if (Stack* known = table_.find(hash)) {
    MW_ASSERT(std::ranges::equal(known->edges, edges) && known->done == done);
    MW_ASSERT(known->depth <= max_depth_);  // one that raised a LimitError was never entered
    return known;
  }
  work_.spend(1 + edges.size());
  Stack* stack = arena_.make<Stack>();
  stack->edges = arena_.copy(edges);
  stack->done = done;
  stack->number = ++made_;
  if (done) stack->cost = 0;
  for (const Edge& edge : edges) {
    stack->cost = std::min(stack->cost, plus(edge.cost, edge.rest->cost));
    stack->depth = std::max(stack->depth, edge.rest->depth + 1);
    stack->capped |= edge.node->kind == GrammarNode::Kind::Cap;
    stack->keys_unknown |= edge.rest->keys_unknown || (edge.frame && edge.frame->keys_unknown);
  }
  if (stack->depth > max_depth_) throw LimitError("max_output_depth", max_depth_);
  return table_.insert(hash, stack);
}

Stack* Stacks::merge(Stack* a, Stack* b) {
  joins_left_ = kJoinsPerMerge;
  return join(a, b);
}

// Takes the edges of both, and makes one of any two with the same top by joining what is under them. The
// result is remembered for the pair.
Stack* Stacks::join(Stack* a, Stack* b) {
  if (a == b) return a;
  Hash key = Hash{}.with(kJoinTag).at(std::min(a, b)).at(std::max(a, b));
  if (Stack* known = table_.find(key)) return known;
  work_.spend(1 + (a->edges.size() + b->edges.size()) / 4);
  joins_left_ -= joins_left_ > 0;
  auto order = [](const Edge& edge) { return std::tuple(edge.slot(), edge.rest->number); };
  std::vector<Edge> edges;
  edges.reserve(a->edges.size() + b->edges.size());
  std::ranges::set_union(a->edges, b->edges, std::back_inserter(edges), {}, order, order);
  size_t kept = 0;
  for (const Edge& edge : edges) {
    if (kept && edges[kept - 1].slot() == edge.slot() && joins_left_)
      edges[kept - 1].rest = join(edges[kept - 1].rest, edge.rest);
    else
      edges[kept++] = edge;
  }
  edges.resize(kept);
  std::ranges::sort(edges, {}, order);
  return table_.insert(key, intern(edges, a->done || b->done));
}

}  // namespace mw
