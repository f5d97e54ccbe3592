// The endings of items, stacks and nodes. Those of collections are in collection_endings.cpp.
#include "budget/endings.hpp"

namespace mw {
namespace {

using NodeKind = GrammarNode::Kind;
using Phase = HeadKey::Phase;

// An ending takes 24 bytes of memory for each of its own, and some tens of nanoseconds.
constexpr u32 kLongestEnding = 600'000;

}  // namespace

// A cost overstates the bytes by at most the width of a character.
bool Endings::is_hopeless(u32 cost, u32 tokens) const {
  return cost > kLongestEnding ||
         cost / kWidestChar > (u64(tokens) + 1) * counter_.vocabulary.longest_token();
}

const Ending* Endings::of_state(const State* state, u32 tokens) {
  if (state->doubtful) return &kUnsure;
  if (state->accepting) return &kFinished;
  const Ending* best = &kNoEnding;
  for (Item item : state->items) {
    u32 cost = states_.cost_through(item);
    if (cost == kNever || is_hopeless(cost, cost > state->cost ? tokens : kNever)) continue;
    if (!item.head->accepting) {
      best = better(best, of_item(item, tokens));
      continue;
    }
    // The grammar may forbid this head to be empty.
    u32 byte = head_texts_.cheapest_byte(item.head);
    item.head = states_.heads.step(item.head, u8(byte));
    best = better(best, counter_.prepend({&byte, 1}, of_item(item, tokens - std::min(tokens, 1u)), arena_));
  }
  return best;
}

const Ending* Endings::of_item(const Item& item, u32 tokens) {
  Head* head = item.head;
  if (head->capture) return of_key(item);
  if (head->keyed && head->phase == Phase::Closed) return after_member(item.stack, head->partial);
  if (head->is_word_list()) return of_words(item, tokens);
  if (!head->tokens && !head->accepting && head->term->kind == Term::Kind::Words) {
    // Before the opening quote, or inside a character.
    u32 byte = head_texts_.cheapest_byte(head);
    Item next{states_.heads.step(head, u8(byte)), item.stack};
    return counter_.prepend({&byte, 1}, of_item(next, tokens - std::min(tokens, 1u)), arena_);
  }
  return of_head(head, of_stack(item.stack));
}

// The texts of a term's derivatives soon join, so each head on the way is remembered.
const Ending* Endings::of_head(Head* head, const Ending* next) {
  if (head->accepting) return next;
  auto key_of = [next](const Head* from) { return ending_key(EndingKind::Head, 0, from, next); };
  const Ending* ending = nullptr;
  std::vector<std::pair<Head*, size_t>> way;
  Symbols text;
  for (head = states_.heads.without_capture(head); head && !head->accepting;) {
    if ((ending = known_.find(key_of(head)))) break;
    way.emplace_back(head, text.size());
    head = head_texts_.append_step(head, text);
  }
  if (!ending) ending = next;
  for (size_t i = way.size(); i--; text.resize(way[i].second))
    ending = known_.insert(key_of(way[i].first),
                           counter_.prepend(std::span(text).subspan(way[i].second), ending, arena_));
  return ending;
}

const Ending* Endings::of_words(const Item& item, u32 tokens) {
  const Term* term = item.head->term;
  const Word& cheapest = *std::ranges::min_element(term->words(), {}, &Word::cost);
  const Ending* best = of_word(item, cheapest, term->passed_chars);
  for (const Word& word : term->words()) {
    if (best->tokens <= tokens) break;
    if (!is_hopeless(word.cost - term->passed_cost, tokens))
      best = better(best, of_word(item, word, term->passed_chars));
  }
  return best;
}

// The ending is built once for the whole word. Each place in the word then uses a suffix of it.
const Ending* Endings::of_word(const Item& item, const Word& word, u32 passed) {
  states_.work.spend();
  Encoding encoding = item.head->encoding;
  const Ending* next = item.head->keyed ? after_member(item.stack, word.tag) : of_stack(item.stack);
  Symbols text;
  const Ending* whole =
      remembered(ending_key(EndingKind::Word, word.size << 2 | u32(encoding), word.chars, next), [&] {
        append_rest_of_word(word, 0, encoding, text);
        return counter_.prepend(text, next, arena_);
      });
  size_t bytes = 0;
  for (u32 c : word.text().first(passed)) bytes += encoding == Encoding::Utf8 ? utf8_size(c) : char_cost(c);
  return skip_symbols(whole, bytes);
}

u32 Endings::bound_of_word(const Item& item, const Word& word, u32 spent) {
  u32 quote = item.head->encoding != Encoding::Utf8;
  if (!item.head->keyed) return plus(word.cost - spent + quote, of_stack(item.stack)->tokens);
  const Edge& edge = item.stack->edges[0];
  const Collection& collection = *edge.frame->collection;
  const Member& member = collection.members[word.tag];
  u32 name = member.name.cost - spent + quote;
  u32 rest = kNever;
  if (item.stack->edges.size() == 1)
    rest = is_incidental(*edge.frame, word.tag) ? of_entries(*edge.frame, false, of_stack(edge.rest))->tokens
                                                : bound_without(*edge.frame, word.tag, of_stack(edge.rest));
  if (rest == kNever)
    return is_hopeless(word.cost, kNever) ? kNever : plus(name, after_member(item.stack, word.tag)->tokens);
  return plus(plus(name, value_cost(collection, member.value)), rest);
}

const Ending* Endings::after_member(Stack* stack, u32 member) {
  const Ending* best = &kNoEnding;
  for (const Edge& edge : stack->edges) best = better(best, after_member(edge, member, of_stack(edge.rest)));
  return best;
}

const Ending* Endings::after_member(const Edge& edge, u32 member, const Ending* next) {
  const Collection& collection = *edge.frame->collection;
  const Frame& frame =
      is_incidental(*edge.frame, member) ? *edge.frame : *states_.frames().after_member(*edge.frame, member);
  return of_node(collection.colon, of_node(collection.members[member].value, of_entries(frame, false, next)));
}

const Ending* Endings::after_key(const Edge& edge, const Capture* key) {
  if (edge.frame->keys_unknown) return &kUnsure;
  const Collection& collection = *edge.frame->collection;
  const Frame& frame = *states_.frames().after_extra(*edge.frame, edge.index(), key);
  const Ending* rest = of_entries(frame, false, of_stack(edge.rest));
  const GrammarNode* value = collection.regions[edge.index()].value;
  return value ? of_node(collection.colon, of_node(value, rest)) : rest;
}

const Ending* Endings::after_head(const Item& item) {
  if (!item.head->capture) return of_stack(item.stack);
  const Ending* best = &kNoEnding;
  for (const Edge& edge : item.stack->edges) best = better(best, after_key(edge, states_.heads.unknown_text));
  return best;
}

const Ending* Endings::of_key(const Item& item) {
  Head* head = item.head;
  const Ending* best = &kNoEnding;
  for (const Edge& edge : item.stack->edges) {
    // The key's text matters only if more may have to be made up, for a least size or for a quota.
    const Collection& collection = *edge.frame->collection;
    bool matters = head->capture != states_.heads.unknown_text &&
                   (u64(edge.frame->count) + 1 < collection.min_size || !collection.quotas.empty());
    Symbols text;
    if (matters) head_texts_.append(head, false, text);
    const Capture* key = matters ? head_texts_.after(head, text)->capture : states_.heads.unknown_text;
    best = better(best, of_head(head, after_key(edge, key)));
    // Just after its opening quote, a key may still be any that the collection's own ending begins with.
    if (head->capture != states_.heads.no_text || !head->in_string()) continue;
    const Ending* whole = of_entries(*edge.frame, true, of_stack(edge.rest));
    if (whole->symbol == '"') best = better(best, whole->next);
  }
  return best;
}

// Works up from the bottom in a loop, since a stack may be as deep as the output.
const Ending* Endings::of_stack(Stack* stack) {
  auto key_of = [](const Stack* of) { return ending_key(EndingKind::Stack, 0, of, nullptr); };
  if (const Ending* known = known_.find(key_of(stack))) return known;
  if (is_hopeless(stack->cost, kNever)) return &kNoEnding;
  for (std::vector<Stack*> pending{stack}; !pending.empty();) {
    Stack* top = pending.back();
    size_t waiting = pending.size();
    auto is_cheapest = [&](const Edge& edge) {
      return !top->done && plus(edge.cost, edge.rest->cost) == top->cost;
    };
    states_.work.spend(1 + top->edges.size() / 4);
    for (const Edge& edge : top->edges)
      if (is_cheapest(edge) && !known_.find(key_of(edge.rest))) pending.push_back(edge.rest);
    if (pending.size() > waiting) continue;
    pending.pop_back();
    remembered(key_of(top), [&] {
      const Ending* best = top->done ? &kFinished : &kNoEnding;
      for (const Edge& edge : top->edges)
        if (is_cheapest(edge)) best = better(best, of_edge(edge, known_.find(key_of(edge.rest))));
      return best;
    });
  }
  return known_.find(key_of(stack));
}

const Ending* Endings::of_edge(const Edge& edge, const Ending* next) {
  const GrammarNode* node = edge.node;
  if (edge.cost == 0) return next;
  if (node->kind == NodeKind::Seq) {
    for (size_t i = node->children.size(); i-- > edge.place;) next = of_node(node->children[i], next);
    return next;
  }
  if (node->kind == NodeKind::Repeat) {
    for (u32 count = edge.place; count < node->min_count; ++count) next = of_node(node->children[0], next);
    return next;
  }
  const Collection& collection = *node->collection;
  if (edge.phase() == Edge::kAfterKey)
    return after_member(edge, edge.index() - u32(collection.regions.size()), next);
  next = of_entries(*edge.frame, edge.phase() == Edge::kKeys, next);
  if (edge.phase() == Edge::kMemberValue) return of_node(collection.members[edge.index()].value, next);
  if (edge.phase() == Edge::kRegionValue) return of_node(collection.regions[edge.index()].value, next);
  return next;
}

const Ending* Endings::of_node(const GrammarNode* node, const Ending* next) {
  if (node->nullable()) return next;
  if (is_hopeless(node->cost, kNever)) return &kNoEnding;
  return remembered(ending_key(EndingKind::Node, 0, node, next), [&] {
    Symbols text;
    return append_node(node, text) ? counter_.prepend(text, next, arena_) : &kNoEnding;
  });
}

// Keeps its own list of what is left, since rules may nest deeper than the machine's stack allows.
bool Endings::append_node(const GrammarNode* node, Symbols& text) {
  if (node->kind == NodeKind::Head) return head_texts_.append(node->head, false, text), true;
  for (std::vector<Part> pending{{node}}; !pending.empty();) {
    states_.work.spend();
    Part part = std::move(pending.back());
    pending.pop_back();
    if (!part.node)
      text.insert(text.end(), part.text.begin(), part.text.end());
    else if ((part.solid || !part.node->nullable()) && !open_node(part, pending, text))
      return false;
  }
  return true;
}

// Writes a head, or pushes the parts of any other node, last first.
bool Endings::open_node(const Part& part, std::vector<Part>& pending, Symbols& text) {
  const GrammarNode* node = part.node;
  bool solid = part.solid || node->kind == NodeKind::NonEmpty;
  if (node->head) {
    head_texts_.append(node->head, solid, text);
  } else if (node->kind == NodeKind::Seq && !node->nullable()) {
    for (size_t i = node->children.size(); i--;) pending.push_back({node->children[i]});
  } else if (node->kind == NodeKind::Repeat && !node->nullable()) {
    pending.insert(pending.end(), node->min_count, {node->children[0]});
  } else if (node->kind == NodeKind::Collection) {
    const Collection& collection = *node->collection;
    auto entries = missing_entries(*states_.frames().start(collection), false);
    if (!entries) return false;
    pending.push_back({entries->empty() ? collection.empty : collection.close});
    for (size_t i = entries->size(); i--;) {
      const Entry& entry = (*entries)[i];
      if (entry.value) pending.insert(pending.end(), {{entry.value}, {collection.colon}});
      pending.insert(pending.end(), {{nullptr, false, key_text(collection, entry)},
                                     {i ? collection.separator : collection.open}});
    }
  } else {
    auto cost_of = [&](const GrammarNode* child) {
      return child->nullable() ? child->solid_cost : child->cost;
    };
    pending.push_back({*std::ranges::min_element(node->children, {}, cost_of), true});
  }
  return true;
}

}  // namespace mw
