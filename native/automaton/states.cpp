#include "automaton/states.hpp"

namespace mw {
namespace {

// `max_compile_work` is counted in a front end's steps, and a step of the core takes a fraction of their
// time.
constexpr u64 kStepsPerCompileStep = 4;
// For the terms and the stack that every grammar starts with, however low the limit is.
constexpr u64 kStepsToStart = 16;

Work compile_work(const Limits& limits) {
  Work work;
  work.reset("max_compile_work", limits.max_compile_work,
             limits.max_compile_work * kStepsPerCompileStep + kStepsToStart);
  return work;
}

}  // namespace

States::States(const Table& table, const Vocabulary* vocabulary, const Limits& limits)
    : work(compile_work(limits)),
      terms(arena, work, limits.max_states),
      heads(arena, work, terms),
      graph(build_nodes(table, vocabulary, arena, work, terms, heads)),
      dead(arena.make<State>()),
      limits_(limits),
      frames_(arena, work, terms, heads),
      stacks_(arena, work, limits.max_output_depth) {
  begin_closure();
  start_node(graph.root, stacks_.bottom);
  start = finish_closure();
}

size_t States::bytes() const {
  size_t scanned = 0;
  for (const auto& scanner : graph.scanners) scanned += scanner->bytes();
  return scanned + arena.bytes() + terms.bytes() + heads.bytes() + frames_.bytes() + stacks_.bytes() +
         table_.bytes();
}

u32 States::cost_through(const Item& item) {
  if (!item.head->accepting) return plus(item.head->cost, item.stack->cost);
  // To end a terminal may take a separator, and so cost more than to go on with it.
  if (const Scan* scan = item.head->scan()) return plus(scan->onward_cost, item.stack->cost);
  int byte = graph.has_non_empty ? heads.cheapest_byte(item.head) : -1;
  return byte < 0 ? kNever : plus(plus(heads.step(item.head, u8(byte))->cost, 1), item.stack->cost);
}

State* States::intern(std::vector<Item>& items, bool accepting, bool doubtful) {
  if (items.empty() && !accepting && !doubtful) return dead;
  if (items.size() > 1) {
    work.spend(items.size() / 2);
    std::ranges::sort(items, {}, [](const Item& item) { return item.head->number; });
    size_t kept = 0;
    for (const Item& item : items) {
      if (kept && items[kept - 1].head == item.head)
        items[kept - 1].stack = stacks_.merge(items[kept - 1].stack, item.stack);
      else
        items[kept++] = item;
    }
    items.resize(kept);
  }
  Hash hash = Hash{}.with(accepting, doubtful);
  for (const Item& item : items) hash = hash.at(item.head).at(item.stack);
  if (State* known = table_.find(hash)) {
    MW_ASSERT(std::ranges::equal(known->items, items) && known->accepting == accepting &&
              known->doubtful == doubtful);
    return known;
  }
  work.spend(2);
  State* state = arena.make<State>();
  state->items = arena.copy(items);
  state->accepting = accepting;
  state->doubtful = doubtful;
  if (accepting) state->cost = 0;
  for (const Item& item : items) {
    state->first |= item.head->first;
    state->cost = std::min(state->cost, cost_through(item));
    state->has_shortcut |= item.head->shareable || item.head->is_word_list();
    state->keyed |= item.head->capture != nullptr;
    state->wants_token |= item.head->tokens != nullptr;
    state->capped |= item.stack->capped;
  }
  auto changes_with_each_char = [](const Item& item) {
    const Term* term = item.head->term;
    return item.head->keyed || term->kind == Term::Kind::Words || term->kind == Term::Kind::Meet ||
           (term->is_class_repeat() && term->max_count != kUnbounded);
  };
  state->leaping = std::ranges::all_of(items, &Head::in_string, &Item::head) &&
                   std::ranges::any_of(items, changes_with_each_char);
  // A byte that leaves the only head as it is leaves the state as it is, so what the head has learnt is
  // reused.
  if (items.size() == 1 && !items[0].head->accepting && !accepting)
    state->next.set_loops(items[0].head->next.loops());
  return table_.insert(hash, state);
}

// Computes one transition. Each head takes the byte; it stays if it can take more, and if it can end, the
// items that follow it are added. Both may happen.
State* States::advance(State* state, u8 byte) {
  MW_ASSERT(locked_states == this);
  work.spend(1 + state->items.size() / 4);
  std::vector<Item>& items = advanced_;
  items.clear();
  // Often the result is just what follows one head, which is a state already and need not be interned again.
  State* only_source = nullptr;
  bool accepting = false, doubtful = state->doubtful;
  for (auto [head, stack] : state->items) {
    Head* next = heads.step(head, byte);
    if (next->first.any()) items.push_back({next, stack});
    if (!next->accepting) continue;
    State* after = resume(stack, next);
    only_source = items.empty() && !accepting && !doubtful ? after : nullptr;
    items.insert(items.end(), after->items.begin(), after->items.end());
    accepting |= after->accepting;
    doubtful |= after->doubtful;
  }
  if (items.empty() && !accepting && doubtful == state->doubtful) return dead;
  if (only_source && only_source->items.size() == items.size()) return only_source;
  return intern(items, accepting, doubtful);
}

State* States::leap(State* state, u32 token, std::string_view ascii) {
  MW_ASSERT(locked_states == this);
  advanced_.clear();
  for (auto [head, stack] : state->items)
    if (Head* next = heads.leap(head, ascii); next != heads.dead) advanced_.push_back({next, stack});
  const Leap* others = state->leaps.load(std::memory_order_relaxed);
  Leap* made = arena.make<Leap>();
  *made = {token, others ? others->length + 1 : 1, intern(advanced_, false), others};
  state->leaps.store(made, std::memory_order_release);
  return made->target;
}

State* States::without_captures(State* state) {
  if (!state->keyed) return state;
  std::vector<Item> items(state->items.begin(), state->items.end());
  for (Item& item : items) item.head = heads.without_capture(item.head);
  return std::ranges::equal(items, state->items) ? state : intern(items, state->accepting, state->doubtful);
}

std::span<const GrammarNode* const> States::nodes() {
  std::vector<const GrammarNode*> pending(by_rank_.empty(), graph.root);
  while (!pending.empty()) {
    const GrammarNode* node = pending.back();
    pending.pop_back();
    by_rank_.resize(std::max<size_t>(by_rank_.size(), node->rank + 1));
    if (!std::exchange(by_rank_[node->rank], node))
      pending.insert(pending.end(), node->children.begin(), node->children.end());
  }
  return by_rank_;
}

State* States::unite(State* a, State* b) {
  if (a == dead || b == dead) return a == dead ? b : a;
  std::vector<Item> items(a->items.begin(), a->items.end());
  items.insert(items.end(), b->items.begin(), b->items.end());
  return intern(items, a->accepting || b->accepting);
}

State* States::step_token(State* state, u32 token, std::string_view text) {
  MW_ASSERT(locked_states == this);
  if (state->capped) state = spend_caps(state);
  State* result = text.empty() ? dead : state;
  for (size_t i = 0; i < text.size() && result != dead; ++i) result = step(result, u8(text[i]));
  if (state->wants_token)
    for (auto [head, stack] : state->items)
      if (head->tokens && head->tokens->has(token)) result = unite(result, resume(stack, head));
  return result->capped ? close_caps(result) : result;
}

// Takes one token off each cap that is open. A cap's count is in the top edge of its head's stack.
State* States::spend_caps(State* state) {
  std::vector<Item> items;
  for (auto [head, stack] : state->items) {
    if (stack->done) items.push_back({head, stacks_.bottom});
    for (Edge edge : stack->edges) {
      if (edge.node->kind == GrammarNode::Kind::Cap && edge.place > 0) --edge.place;
      items.push_back({head, stacks_.push(edge)});
    }
  }
  return intern(items, state->accepting);
}

// Drops the heads whose cap is spent; what follows them is in the state already. A head in the middle of a
// character is kept just long enough to finish it, so that the output stays valid UTF-8.
State* States::close_caps(State* state) {
  std::vector<Item> items;
  for (auto [head, stack] : state->items) {
    if (stack->done) items.push_back({head, stacks_.bottom});
    for (const Edge& edge : stack->edges) {
      HeadKey key = *head;
      if (edge.node->kind != GrammarNode::Kind::Cap || edge.place > 0) {
        items.push_back({head, stacks_.push(edge)});
      } else if (key.phase != HeadKey::Phase::Whole) {
        key.term =
            terms.meet({key.term, key.phase == HeadKey::Phase::Skip ? terms.empty : terms.any_char}, {});
        if (Head* last = heads.intern(key); last != heads.dead) items.push_back({last, stacks_.push(edge)});
      }
    }
  }
  return intern(items, state->accepting);
}

}  // namespace mw
