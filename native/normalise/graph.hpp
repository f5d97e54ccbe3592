// Walks over graphs of expressions of any depth, without recursion.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "normalise/builder.hpp"

namespace mw::normalise {

template <class Value>
using Map = std::unordered_map<const Expression*, Value>;
using Set = std::unordered_set<const Expression*>;

struct Vertex {
  Expression* node;
  List below;
};

// The vertices of an acyclic graph that are not done, each once and after all those below it.
template <class Below, class IsDone>
std::vector<Vertex> postorder(Expression* start, Below below, IsDone is_done, Builder& builder) {
  std::vector<Vertex> order;
  if (is_done(start)) return order;
  Set seen{start};
  std::vector<std::pair<Vertex, size_t>> path{{{start, below(start)}, 0}};
  size_t edges = 0;
  while (!path.empty()) {
    auto& [vertex, next] = path.back();
    if (next == vertex.below.size()) {
      edges += next;
      order.push_back(std::move(vertex));
      path.pop_back();
    } else if (Expression* child = vertex.below[next++]; !is_done(child) && seen.insert(child).second) {
      path.push_back({{child, below(child)}, 0});
    }
  }
  builder.spend(1 + order.size() + edges / 2);
  return order;
}

// The strongly connected components, each after all those below it (Gabow, "Path-based depth-first search for
// strong and biconnected components", 2000). below(vertex) is called once for each, and its result must stay.
std::vector<List> components(const List& starts, const std::function<const List&(Expression*)>& below);

// Few of `vertices` that between them lie on every cycle, preferring those that many edges lead to.
List cycle_breakers(const List& vertices, const Map<List>& edges, Builder& builder);

}  // namespace mw::normalise
