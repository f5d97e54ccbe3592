#include "lexer/product.hpp"

namespace mw {

GrammarNode* Product::make(GrammarNode::Kind kind, const std::vector<GrammarNode*>& children) {
  work_.spend(2 + children.size() / 4);
  GrammarNode* node = arena_.make<GrammarNode>();
  node->kind = kind;
  node->children = arena_.copy(children);
  if (kind == GrammarNode::Kind::Seq) node->suffix_costs = arena_.array<u32>(children.size() + 1);
  return newest_ = node;
}

// A sequence must have a child, so the empty text is a repeat of nothing.
GrammarNode* Product::sequence(const std::vector<GrammarNode*>& children) {
  if (children.empty()) return make(GrammarNode::Kind::Repeat, {choice({})});
  return children.size() == 1 ? children[0] : make(GrammarNode::Kind::Seq, children);
}

GrammarNode* Product::choice(const std::vector<GrammarNode*>& children) {
  return children.size() == 1 ? children[0] : make(GrammarNode::Kind::Alt, children);
}

const Product::Ends& Product::ends_so_far(GrammarNode* node, u32 from, u32 place) {
  // A repeat's ends are taken to be the same after any number of rounds. That may be too many, and the nodes
  // that it leads to then turn out to match nothing.
  if (node->kind == GrammarNode::Kind::Repeat) place = std::min(place, 1u);
  Hash key = Hash{}.at(node).with(from, place);
  Relation* relation = relation_table_.find(key);
  work_.spend();
  if (!relation) {
    relation = relation_table_.insert(key, &relations_.emplace_back(Relation{node, from, place, {}, {}}));
    pending_relations_.push_back(relation);
  }
  if (updating_) relation->readers.push_back(updating_);
  return relation->ends;
}

// A least fixed point: a relation is looked at again whenever one that it has read grows.
const Product::Ends& Product::ends(GrammarNode* node, u32 from, u32 place) {
  const Ends& found = ends_so_far(node, from, place);
  while (!pending_relations_.empty()) {
    updating_ = pending_relations_.back();
    pending_relations_.pop_back();
    update(*updating_);
    updating_ = nullptr;
  }
  return found;
}

void Product::update(Relation& relation) {
  relation.is_pending = false;
  GrammarNode* node = relation.node;
  u32 from = relation.from, place = relation.place;
  Ends found;
  auto add = [&](const Ends& more) { found.insert(found.end(), more.begin(), more.end()); };
  if (add_leaf_ends(node, from, found)) {
  } else if (node->kind == GrammarNode::Kind::Seq && place == node->children.size()) {
    found.push_back(from);
  } else if (node->kind == GrammarNode::Kind::Seq) {
    for (u32 middle : ends_so_far(node->children[place], from)) add(ends_so_far(node, middle, place + 1));
  } else if (node->kind == GrammarNode::Kind::Repeat) {
    if (place > 0 || node->min_count == 0) found.push_back(from);
    if (place < node->max_count)
      for (u32 middle : ends_so_far(node->children[0], from)) add(ends_so_far(node, middle, 1));
  } else if (node->kind != GrammarNode::Kind::NonEmpty || from != kProbe) {
    for (GrammarNode* child : node->children) add(ends_so_far(child, from));
  }
  work_.spend(found.size() / 8);
  std::ranges::sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  if (found == relation.ends) return;
  relation.ends = std::move(found);
  // Each will read it again, and so be listed again.
  for (Relation* reader : std::exchange(relation.readers, {}))
    if (!std::exchange(reader->is_pending, true)) pending_relations_.push_back(reader);
}

bool Product::leads(GrammarNode* node, u32 from, u32 to, u32 place) {
  return std::ranges::binary_search(ends(node, from, place), to);
}

GrammarNode* Product::node_for(const Part& part) {
  Hash key = Hash{}.at(part.node).with(part.from, part.to).with(part.place);
  if (GrammarNode* known = made_.find(key)) return known;
  if (!leads(part.node, part.from, part.to, part.place)) return made_.insert(key, choice({}));
  if (GrammarNode* quick = part.place == 0 ? shortcut(part) : nullptr) return made_.insert(key, quick);
  return made_.insert(key, blanks_.emplace_back(part, choice({})).second);
}

// A blank is a choice of one node, as a rule is. It takes that node's place if the node is its own.
void Product::finish() {
  while (!blanks_.empty()) {
    auto [part, blank] = blanks_.back();
    blanks_.pop_back();
    GrammarNode* built = build(part);
    bool is_own = built == newest_ && !built->children.empty();
    *blank = is_own ? *built : *make(GrammarNode::Kind::Alt, {built});
  }
}

GrammarNode* Product::build(const Part& part) {
  GrammarNode* node = part.node;
  if (node->kind == GrammarNode::Kind::Seq) return build_sequence(part);
  if (node->kind == GrammarNode::Kind::Repeat) return build_repeat(part);
  std::vector<GrammarNode*> children;
  for (GrammarNode* child : node->children)
    if (leads(child, part.from, part.to)) children.push_back(node_for({child, part.from, part.to}));
  // A change of state is progress too, even where it takes no text.
  bool is_plain = node->kind == GrammarNode::Kind::NonEmpty && part.from != part.to;
  GrammarNode* made = make(is_plain || children.empty() ? GrammarNode::Kind::Alt : node->kind, children);
  made->tag = node->tag;
  return made;
}

GrammarNode* Product::build_sequence(Part part) {
  std::vector<GrammarNode*> items;
  for (auto children = part.node->children; part.place < children.size(); ++part.place) {
    Ends middles = ends(children[part.place], part.from);
    std::erase_if(middles, [&](u32 middle) { return !leads(part.node, middle, part.to, part.place + 1); });
    auto item = [&](u32 middle) { return node_for({children[part.place], part.from, middle}); };
    if (middles.size() == 1) {
      items.push_back(item(middles[0]));
      part.from = middles[0];
      continue;
    }
    std::vector<GrammarNode*> ways;
    for (u32 middle : middles)
      ways.push_back(sequence({item(middle), node_for({part.node, middle, part.to, part.place + 1})}));
    items.push_back(choice(ways));
    break;
  }
  return sequence(items);
}

// While rounds can change the state, the repeat is written as right recursion, which does not deepen a stack.
GrammarNode* Product::build_repeat(const Part& part) {
  GrammarNode *node = part.node, *body = node->children[0];
  bool unbounded = node->max_count == kUnbounded, hollow = can_be_empty(body);
  u32 low = hollow ? 0 : node->min_count - std::min(node->min_count, part.place);
  Ends middles = ends(body, part.from);
  std::erase_if(middles, [&](u32 middle) { return !leads(node, middle, part.to, 1); });
  if (part.from == part.to && middles == Ends{part.from}) {
    GrammarNode* loop = make(GrammarNode::Kind::Repeat, {node_for({body, part.from, part.to})});
    loop->min_count = low;
    loop->max_count = unbounded ? kUnbounded : node->max_count - part.place;
    return loop;
  }
  std::vector<GrammarNode*> ways;
  if (low == 0 && part.from == part.to) ways.push_back(sequence({}));
  u32 place = unbounded && low == 0 ? std::max(part.place, 1u) : part.place + 1;
  for (u32 middle : middles) {
    bool is_last = place == node->max_count;
    if (part.place == node->max_count || (is_last && middle != part.to)) continue;
    GrammarNode* round = node_for({body, part.from, middle});
    if (hollow && middle == part.from) round = make(GrammarNode::Kind::NonEmpty, {round});
    ways.push_back(is_last ? round : sequence({round, node_for({node, middle, part.to, place})}));
  }
  return choice(ways);
}

}  // namespace mw
