#include "lexer/indentation.hpp"

#include <functional>
#include <unordered_set>

#include "lexer/product.hpp"

namespace mw {
namespace {

using NodeSet = std::unordered_set<const GrammarNode*>;

// No table's label has this tag, since a tag is an index into a list.
constexpr u32 kBlockTag = kNever;
// A choice of one node needs no copy. Such choices may form a cycle, so only a few in a row are skipped.
constexpr u32 kMaxSkippedChoices = 8;

bool is_block(const GrammarNode* node) {
  return node->kind == GrammarNode::Kind::Label && node->tag == kBlockTag;
}

// The nodes under `root` that are wanted, or have a wanted one under them, by way of `children_of(node)`.
template <class IsWanted, class ChildrenOf = decltype(&GrammarNode::children)>
NodeSet nodes_above(GrammarNode* root, Work& work, IsWanted is_wanted,
                    ChildrenOf children_of = &GrammarNode::children) {
  std::unordered_map<GrammarNode*, std::vector<GrammarNode*>> parents;
  std::vector<GrammarNode*> pending;
  nodes_under(root, work, [&](GrammarNode* node) {
    if (is_wanted(node)) pending.push_back(node);
    for (GrammarNode* child : std::invoke(children_of, node)) parents[child].push_back(node);
    return true;
  });
  NodeSet found;
  for (size_t i = 0; i < pending.size(); ++i)
    if (found.insert(pending[i]).second)
      pending.insert(pending.end(), parents[pending[i]].begin(), parents[pending[i]].end());
  return found;
}

class Indentation : Product {
 public:
  Indentation(GrammarNode* lexed, const LexicalRecords& lexical, Arena& arena, Work& work)
      : Product(arena, work), body_(lexed->children[0]), margin_(lexed->children[1]), lexical_(lexical) {
    auto is_line_end = [&](GrammarNode* node) {
      return op_of(node) == Op::LineEnd || op_of(node) == Op::Block;
    };
    has_lines_ = nodes_above(body_, work, is_line_end);
    may_open_block_ = nodes_above(
        body_, work, [&](GrammarNode* node) { return op_of(node) == Op::Block; },
        [&](GrammarNode* node) { return first_children(node); });
  }

  GrammarNode* expand() {
    std::vector<GrammarNode*> ways;
    for (u32 end : Ends(ends(body_, kInLine))) {
      GrammarNode* text = node_for({body_, kInLine, end});
      ways.push_back(end == kInLine ? text : sequence({text, margin_}));
    }
    finish();
    return choice(ways);
  }

 private:
  // In all but the first, a margin is due. A block opens only straight after a line end, and is never empty.
  enum : u32 { kInLine, kAfterLineEnd, kOpened, kClosed };

  Op op_of(const GrammarNode* node) const {
    auto found = lexical_.find(node);
    return found == lexical_.end() ? Op::Alt : found->second->op;
  }

  // The children that the node can begin with.
  std::span<GrammarNode*> first_children(GrammarNode* node) {
    if (node->kind != GrammarNode::Kind::Seq || !has_lines_.contains(node)) return node->children;
    size_t count = 1;
    while (count < node->children.size() && can_be_empty(node->children[count - 1])) ++count;
    return node->children.first(count);
  }

  bool add_leaf_ends(GrammarNode* node, u32 from, Ends& found) override {
    if (node->kind == GrammarNode::Kind::Head) {
      if (node->nullable()) found.push_back(from);
    } else if (op_of(node) == Op::Block) {
      if (from != kAfterLineEnd) return true;
      for (u32 end : ends_so_far(node->children[0], kOpened))
        if (end == kAfterLineEnd || end == kClosed) found.push_back(kClosed);
    } else if (op_of(node) == Op::Spaced || op_of(node) == Op::LineEnd) {
      if (from != kProbe) found.push_back(op_of(node) == Op::Spaced ? kInLine : kAfterLineEnd);
    } else {
      return false;
    }
    return true;
  }

  GrammarNode* shortcut(const Part& part) override {
    GrammarNode* node = part.node;
    if (op_of(node) == Op::Block) return block(node->children[0]);
    if (op_of(node) == Op::LineEnd)
      return part.from == kInLine ? node->children[0] : sequence({margin_, node->children[0]});
    if (has_lines_.contains(node)) {
      // One margin before a whole statement, rather than one in each of its kinds, is read and copied once.
      bool has_other_start =
          can_be_empty(node) || (part.from == kAfterLineEnd && may_open_block_.contains(node));
      if (part.from == kInLine || has_other_start) return nullptr;
      return sequence({margin_, node_for({node, kInLine, part.to})});
    }
    if (part.from == kInLine) return node;
    if (part.from == part.to) return can_be_empty(node) ? sequence({}) : choice({});
    return can_be_empty(node) ? nullptr : sequence({margin_, node});
  }

  GrammarNode* block(GrammarNode* body) {
    GrammarNode* lines =
        choice({node_for({body, kOpened, kAfterLineEnd}), node_for({body, kOpened, kClosed})});
    GrammarNode* label = make(GrammarNode::Kind::Label, {lines});
    label->tag = kBlockTag;
    return label;
  }

  GrammarNode* body_;
  GrammarNode* margin_;
  const LexicalRecords& lexical_;
  NodeSet has_lines_, may_open_block_;
};

}  // namespace

GrammarNode* place_margins(GrammarNode* lexed, const LexicalRecords& lexical, Arena& arena, Work& work) {
  return lexed->children.size() == 1 ? lexed->children[0] : Indentation(lexed, lexical, arena, work).expand();
}

// A block becomes a choice of its copy in the next column, and of any block beyond that one. The choices
// share their tails, and so take linear space.
GrammarNode* copy_for_columns(GrammarNode* root, const MarginCopies& margins, u32 columns, Arena& arena,
                              Work& work) {
  NodeSet copied =
      nodes_above(root, work, [&](GrammarNode* node) { return margins.contains(node) || is_block(node); });
  HashTable<GrammarNode> copies;
  std::vector<std::pair<GrammarNode*, u32>> pending;
  auto copy_of = [&](GrammarNode* node, u32 column) {
    for (u32 hops = 0;
         hops < kMaxSkippedChoices && node->kind == GrammarNode::Kind::Alt && node->children.size() == 1;
         ++hops)
      node = node->children[0];
    if (auto margin = margins.find(node); margin != margins.end()) return margin->second[column];
    if (!copied.contains(node)) return node;
    Hash key = Hash{}.at(node).with(column);
    if (GrammarNode* known = copies.find(key)) return known;
    GrammarNode* copy = copies.insert(key, &(*arena.make<GrammarNode>() = *node));
    if (is_block(node)) {
      *copy = {};
      if (++column < columns) copy->children = arena.copy(std::array{node->children[0], node});
    }
    pending.emplace_back(copy, column);
    return copy;
  };
  root = copy_of(root, 0);
  while (!pending.empty()) {
    auto [copy, column] = pending.back();
    pending.pop_back();
    work.spend(2 + copy->children.size() / 2);
    copy->children = arena.copy(copy->children);
    copy->suffix_costs = arena.copy(copy->suffix_costs);
    for (GrammarNode*& child : copy->children) child = copy_of(child, column);
  }
  return root;
}

}  // namespace mw
