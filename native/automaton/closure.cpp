// The closure of a stack: the heads that can take the next byte once the head above it has ended, each with
// the stack that will then be under it. It is the epsilon-closure of an NFA, for a grammar, and has two
// passes.
//
// - Up. Each top edge is continued: the next child of a sequence, another round of a repeat, a collection's
//   next mark. Where that can be empty, the stack under the edge is popped too. Each stack is popped once.
// - Down. The nodes that this uncovered are opened until only heads are left, and an edge is pushed for what
//   each has yet to do.
//
// A node can be reached by exponentially many paths, so the way down does not follow paths. A node waits, and
// the stacks that arrive at it are merged. Nodes are opened from the highest rank down, and a node outranks
// all that it can begin with (there is no left recursion), so each is opened once, after its last stack has
// arrived.
#include "automaton/states.hpp"

namespace mw {
namespace {

using NodeKind = GrammarNode::Kind;

// Keeps what follows a key apart from the states in the same table, whose hashes begin with 0 or 1.
constexpr u32 kAfterKeyTag = 7;

bool ranks_lower(const GrammarNode* a, const GrammarNode* b) { return a->rank < b->rank; }

}  // namespace

// After most heads the closure depends on the stack alone, and is kept there. After a key it also depends on
// which key that was: the key is entered in the frame and selects the value, and the result is kept by both.
State* States::resume(Stack* stack, const Head* head) {
  MW_ASSERT(locked_states == this);
  if (!head->keyed) {
    if (!stack->closure) {
      begin_closure();
      pop(stack);
      stack->closure = finish_closure();
    }
    return head->boundary() ? after_boundary(stack->closure, *head->boundary()) : stack->closure;
  }
  Hash key = Hash{}.with(kAfterKeyTag, 0).at(stack).at(head);
  if (State* known = table_.find(key)) return known;
  begin_closure();
  for (const Edge& edge : stack->edges) {
    u32 index = head->capture ? edge.index() : head->partial;
    Frame* frame = head->capture ? frames_.after_extra(*edge.frame, index, head->capture)
                                 : frames_.after_member(*edge.frame, index);
    // This key might repeat the one whose text was skipped.
    closure_.doubtful |= head->capture && edge.frame->keys_unknown;
    after_key(edge, head->capture ? Edge::kRegionValue : Edge::kMemberValue, index, frame);
  }
  return table_.insert(key, finish_closure());
}

// Goes on to the value of that member or region. `frame` already has the key in it.
void States::after_key(const Edge& edge, Edge::Phase phase, u32 index, Frame* frame) {
  const Collection& collection = *edge.node->collection;
  const GrammarNode* value =
      phase == Edge::kRegionValue ? collection.regions[index].value : collection.members[index].value;
  if (value)
    start_node(collection.colon,
               in_collection(edge.node, phase, index, plus(value->cost, frame->cost), frame, edge.rest));
  else
    pop(in_collection(edge.node, Edge::kAfterValue, 0, frame->cost, frame, edge.rest));
}

// A head that is no stand-in comes after the end of the lexer's text.
Head* States::after_boundary(Head* head, const Boundary& boundary) {
  const Scan* scan = head->scan();
  if (!scan || !scan->is_stand_in) return boundary.may_end ? head : heads.dead;
  MW_ASSERT(scan->scanner == boundary.scanner);
  return heads.start(boundary.scanner->begin(*scan, boundary), Encoding::Utf8);
}

State* States::after_boundary(const State* closure, const Boundary& boundary) {
  Hash key = Hash{}.with(kAfterKeyTag, 1).at(closure).at(&boundary);
  if (State* known = table_.find(key)) return known;
  work.spend(1 + closure->items.size() / 2);
  std::vector<Item>& items = closure_.items;
  items.clear();
  for (auto [head, stack] : closure->items)
    if (Head* next = after_boundary(head, boundary); next != heads.dead) items.push_back({next, stack});
  return table_.insert(key, intern(items, closure->accepting && boundary.may_end, closure->doubtful));
}

void States::begin_closure() {
  // A LimitError may have cut the last closure short, and left nodes waiting.
  for (GrammarNode* node : closure_.to_enter) node->waiting = nullptr;
  closure_.to_enter.clear();
  closure_.to_pop.clear();
  closure_.items.clear();
  closure_.accepting = closure_.doubtful = false;
  ++closure_.round;
}

State* States::finish_closure() {
  while (!closure_.to_pop.empty()) {
    Stack* stack = closure_.to_pop.back();
    closure_.to_pop.pop_back();
    work.spend(1 + stack->edges.size());
    if (const State* known = stack->closure) {
      closure_.items.insert(closure_.items.end(), known->items.begin(), known->items.end());
      closure_.accepting |= known->accepting;
      closure_.doubtful |= known->doubtful;
      continue;
    }
    closure_.accepting |= stack->done;
    for (const Edge& edge : stack->edges) continue_from(edge);
  }
  while (!closure_.to_enter.empty()) {
    std::ranges::pop_heap(closure_.to_enter, ranks_lower);
    GrammarNode* node = closure_.to_enter.back();
    closure_.to_enter.pop_back();
    descend(node, std::exchange(node->waiting, nullptr));
  }
  return intern(closure_.items, closure_.accepting, closure_.doubtful);
}

void States::pop(Stack* stack) {
  if (std::exchange(stack->visited, closure_.round) != closure_.round) closure_.to_pop.push_back(stack);
}

// Asks for all the texts of `node`: if it can be empty, what follows it can come next too.
void States::start_node(GrammarNode* node, Stack* stack) {
  enter(node, stack);
  if (node->nullable()) pop(stack);
}

// Asks for the non-empty texts of `node`. A head becomes an item at once; any other node waits to be opened.
void States::enter(GrammarNode* node, Stack* stack) {
  work.spend();
  if (!node->matches_something()) return;
  if (node->kind == NodeKind::Head) {
    if (node->head->first.any() || node->head->tokens) closure_.items.push_back({node->head, stack});
  } else if (node->waiting) {
    // Otherwise the stack would be left over from a closure that a LimitError ended.
    MW_ASSERT(std::ranges::find(closure_.to_enter, node) != closure_.to_enter.end());
    node->waiting = stacks_.merge(node->waiting, stack);
  } else {
    closure_.to_enter.push_back(node);
    node->waiting = stack;
    std::ranges::push_heap(closure_.to_enter, ranks_lower);
  }
}

// Nothing is pushed for a last child, so right recursion does not deepen the stack.
Stack* States::after_child(const GrammarNode* node, u32 child, Stack* stack) {
  if (child + 1 == node->children.size()) return stack;
  return stacks_.push({node, child + 1, node->suffix_costs[child + 1], nullptr, stack});
}

Stack* States::in_collection(const GrammarNode* node, Edge::Phase phase, u32 index, u32 cost, Frame* frame,
                             Stack* stack) {
  return stacks_.push({node, index << Edge::kPhaseBits | phase, cost, frame, stack});
}

// Begins another round, after `count` of them. Without a greatest count, counting stops at the least one, so
// that all later rounds share a stack. As in a sequence, nothing is pushed for the last round.
void States::enter_repeat(const GrammarNode* node, u32 count, Stack* stack) {
  GrammarNode* body = node->children[0];
  if (count == node->max_count || !body->matches_something()) return;
  u32 low = body->nullable() ? 0 : node->min_count;
  u32 done = node->max_count == kUnbounded ? std::min(count + 1, low) : count + 1;
  if (done != node->max_count)
    stack = stacks_.push({node, done, times(body->cost, low - std::min(low, done)), nullptr, stack});
  enter(body, stack);
}

// Enters an opening mark or a separator, but only if some key can follow it: otherwise it would be a dead
// end.
void States::enter_keys(const GrammarNode* node, Frame* frame, GrammarNode* mark, Stack* stack) {
  if (!frames_.keys(*frame).empty())
    enter(mark, in_collection(node, Edge::kKeys, 0, frame->keys_cost, frame, stack));
}

void States::continue_from(const Edge& edge) {
  const GrammarNode* node = edge.node;
  switch (node->kind) {
    case NodeKind::Seq:
      return start_node(node->children[edge.place], after_child(node, edge.place, edge.rest));
    case NodeKind::Repeat:
      enter_repeat(node, edge.place, edge.rest);
      if (edge.cost == 0) pop(edge.rest);
      return;
    case NodeKind::Collection:
      return continue_collection(edge);
    default:
      return pop(edge.rest);
  }
}

// A collection goes round its phases: a mark, kKeys, a key, kAfterKey, the colon, kMemberValue or
// kRegionValue, the value, kAfterValue. The step from kAfterKey needs the key, and so is in resume(),
// unless it is a bare member's, which its edge names.
void States::continue_collection(const Edge& edge) {
  const Collection& collection = *edge.node->collection;
  Frame* frame = edge.frame;
  if (edge.phase() == Edge::kKeys) {
    for (auto [head, region, cost] : frame->keys)
      closure_.items.push_back(
          {head, in_collection(edge.node, Edge::kAfterKey, region, cost, frame, edge.rest)});
  } else if (edge.phase() == Edge::kAfterKey) {
    u32 member = edge.index() - u32(collection.regions.size());
    after_key(edge, Edge::kMemberValue, member, frames_.after_member(*frame, member));
  } else if (edge.phase() == Edge::kAfterValue) {
    // Where keys can run out, whether one is left depends on the key whose text was skipped.
    closure_.doubtful |= frame->keys_unknown && collection.has_scarce_keys;
    if (frame->closable) start_node(collection.close, edge.rest);
    enter_keys(edge.node, frame, collection.separator, edge.rest);
  } else {
    bool member = edge.phase() == Edge::kMemberValue;
    GrammarNode* value =
        member ? collection.members[edge.index()].value : collection.regions[edge.index()].value;
    start_node(value, in_collection(edge.node, Edge::kAfterValue, 0, frame->cost, frame, edge.rest));
  }
}

// Opens a node, with all the stacks that waited at it merged into `stack`.
void States::descend(GrammarNode* node, Stack* stack) {
  switch (node->kind) {
    case NodeKind::Seq:
      for (u32 i = 0; i < node->children.size(); ++i) {
        enter(node->children[i], after_child(node, i, stack));
        if (!node->children[i]->nullable()) break;
      }
      return;
    case NodeKind::Repeat:
      return enter_repeat(node, 0, stack);
    case NodeKind::Label:
      return enter(node->children[0], stacks_.push({node, 0, 0, nullptr, stack}));
    case NodeKind::Cap:
      if (node->head->first.any())
        closure_.items.push_back({node->head, stacks_.push({node, node->max_tokens, 0, nullptr, stack})});
      return;
    case NodeKind::Collection: {
      Frame* frame = frames_.start(*node->collection);
      if (frame->closable) enter(node->collection->empty, stack);
      return enter_keys(node, frame, node->collection->open, stack);
    }
    default:
      for (GrammarNode* child : node->children) enter(child, stack);
  }
}

}  // namespace mw
