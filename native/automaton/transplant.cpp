#include "automaton/transplant.hpp"

#include <unordered_map>

namespace mw {
namespace {

class Transplanter {
 public:
  explicit Transplanter(States& into) : into_(into) {}

  // Works up from the bottom in a loop, since a stack may be as deep as the output.
  Stack* copy(const Stack* stack) {
    for (std::vector<const Stack*> pending{stack}; !pending.empty();) {
      const Stack* top = pending.back();
      size_t waiting = pending.size();
      for (const Edge& edge : top->edges)
        if (!stacks_.contains(edge.rest)) pending.push_back(edge.rest);
      if (pending.size() > waiting) continue;
      pending.pop_back();
      if (!stacks_.contains(top) && !(stacks_[top] = copy_top(*top))) return nullptr;
    }
    return stacks_[stack];
  }

 private:
  Stack* copy_top(const Stack& stack) {
    Stack* result = stack.done ? into_.stacks().bottom : nullptr;
    for (Edge edge : stack.edges) {
      edge.node = edge.node->rank < into_.nodes().size() ? into_.nodes()[edge.node->rank] : nullptr;
      edge.rest = stacks_[edge.rest];
      if (!edge.node || (edge.frame && !(edge.frame = copy(*edge.frame, *edge.node->collection))))
        return nullptr;
      if (edge.frame && edge.phase() == Edge::kKeys) into_.frames().keys(*edge.frame);
      Stack* one = into_.stacks().push(edge);
      result = result ? into_.stacks().merge(result, one) : one;
    }
    return result;
  }

  Frame* copy(const Frame& frame, const Collection& collection) {
    TermList seen;
    for (const Term* keys : frame.seen)
      if (!seen.emplace_back(into_.terms.adopt(keys))) return nullptr;
    Progress progress = frame;
    progress.seen = seen;
    return into_.frames().intern(collection, progress);
  }

  States& into_;
  std::unordered_map<const Stack*, Stack*> stacks_;
};

Head* copy_head(const Head& head, States& into) {
  if (!head.scan()) return into.heads.adopt(head);
  HeadKey key = head;
  for (const auto& scanner : into.graph.scanners)
    if ((key.term = scanner->adopt(*head.term))) return into.heads.intern(key);
  return nullptr;
}

}  // namespace

State* transplant(const State& state, States& into) {
  std::vector<Item> items;
  for (const Item& item : state.items)
    if (!items.emplace_back(Item{copy_head(*item.head, into), nullptr}).head) return nullptr;
  Transplanter transplanter(into);
  for (size_t i = 0; i < items.size(); ++i)
    if (!(items[i].stack = transplanter.copy(state.items[i].stack))) return nullptr;
  return into.intern(items, state.accepting);
}

}  // namespace mw
