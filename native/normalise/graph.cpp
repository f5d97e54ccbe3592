#include "normalise/graph.hpp"

namespace mw::normalise {

std::vector<List> components(const List& starts, const std::function<const List&(Expression*)>& below) {
  constexpr size_t kFinished = SIZE_MAX;
  std::vector<List> found;
  Map<size_t> position;
  List path;
  std::vector<size_t> boundaries;
  std::vector<std::pair<size_t, Items>> stack{{kFinished, starts}};
  while (!stack.empty()) {
    auto& [index, unvisited] = stack.back();
    if (unvisited.empty()) {
      if (index != kFinished && boundaries.back() == index) {
        boundaries.pop_back();
        for (Expression* member : found.emplace_back(path.begin() + index, path.end()))
          position[member] = kFinished;
        path.resize(index);
      }
      stack.pop_back();
      continue;
    }
    Expression* vertex = std::exchange(unvisited, unvisited.subspan(1))[0];
    if (auto [place, is_new] = position.try_emplace(vertex, path.size()); is_new) {
      boundaries.push_back(path.size());
      stack.emplace_back(path.size(), below(vertex));
      path.push_back(vertex);
    } else {
      while (place->second != kFinished && place->second < boundaries.back()) boundaries.pop_back();
    }
  }
  return found;
}

// Each vertex in turn is bypassed, unless that has by then become impossible because it leads to itself.
List cycle_breakers(const List& vertices, const Map<List>& edges, Builder& builder) {
  struct Links {
    Set before, after;
    size_t uses = 0;
  };
  Map<Links> links;
  for (const Expression* vertex : vertices) links[vertex];
  for (const Expression* vertex : vertices) {
    for (const Expression* target : edges.at(vertex)) {
      auto theirs = links.find(target);
      if (theirs == links.end()) continue;
      ++theirs->second.uses;
      theirs->second.before.insert(vertex);
      links[vertex].after.insert(target);
    }
  }
  // Of vertices that are used equally, the earliest is kept the longest.
  List order(vertices.rbegin(), vertices.rend()), breakers;
  std::ranges::stable_sort(order, {}, [&](const Expression* vertex) { return links[vertex].uses; });
  for (Expression* vertex : order) {
    auto [sources, targets, uses] = std::move(links[vertex]);
    bool loops = targets.contains(vertex);
    builder.spend(4 + (loops ? 0 : sources.size() * targets.size() / 8));
    if (loops) breakers.push_back(vertex);
    auto bypass = [&](Set& theirs, const Set& others) {
      theirs.erase(vertex);
      if (!loops) theirs.insert(others.begin(), others.end());
    };
    for (const Expression* source : sources) bypass(links[source].after, targets);
    for (const Expression* target : targets) bypass(links[target].before, sources);
  }
  return breakers;
}

}  // namespace mw::normalise
