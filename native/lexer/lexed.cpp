#include "lexer/lexed.hpp"

#include <map>
#include <unordered_set>

#include "lexer/indentation.hpp"
#include "lexer/lexicon.hpp"
#include "lexer/product.hpp"

namespace mw {
namespace {

// The states of this product are the lexicon's promises.
class Promises : Product {
 public:
  Promises(GrammarNode* lexed, bool is_root, u32 ordinal, const LexedParts& parts)
      : Product(parts.arena, parts.work),
        body_(place_margins(lexed, parts.lexical, parts.arena, parts.work)),
        margins_(lexed->children.subspan(1)),
        parts_(parts) {
    Patterns patterns(parts.table, parts.pieces, work_, parts.terms);
    bool is_whole = is_root;
    std::vector<GrammarNode*> roots(margins_.begin(), margins_.end());
    roots.push_back(body_);
    std::vector<GrammarNode*> nodes =
        nodes_under(make(GrammarNode::Kind::Alt, roots), work_, [&](GrammarNode* node) {
          if (op_of(node) == Op::Spaced) {
            Unit unit = units_[node] = read_unit(node, patterns);
            is_whole &= unit.lexeme != kNever || is_empty_text(node->children[0]);
            return false;
          }
          bool is_text = node->head && node->matches_something() && !is_empty_text(node);
          if (is_text || node->collection || op_of(node) != Op::Alt)
            malformed("a lexer's text is in no terminal");
          return true;
        });
    for (const GrammarNode* margin : margins_)
      if (!units_.contains(margin) || units_[margin].lexeme == kNever) malformed("a margin is no terminal");
    patterns.cut_into_symbols();
    lexicon = std::make_shared<Lexicon>(patterns, explore_scans(patterns, lexemes_, work_, parts.terms),
                                        gaps_, is_whole, ordinal, arena_, work_, parts.terms);
    mark_exact_units(nodes);
    for (const GrammarNode* margin : margins_) units_[margin].is_exact = units_[margins_[0]].is_exact;
    std::vector<Unit> units;
    for (const GrammarNode* node : nodes)
      if (auto entry = units_.find(node); entry != units_.end()) units.push_back(entry->second);
    lexicon->find_free(units);
  }

  GrammarNode* rewrite() {
    std::vector<GrammarNode*> ways;
    for (u32 end : Ends(ends(body_, Lexicon::kFresh)))
      if (lexicon->may_end(end)) ways.push_back(node_for({body_, Lexicon::kFresh, end}));
    finish();
    GrammarNode* root = make(GrammarNode::Kind::Alt, ways);
    if (!margins_.empty()) root = copy_for_columns(root, margin_copies_, u32(margins_.size()), arena_, work_);
    return make(GrammarNode::Kind::Alt, {root});
  }

  std::shared_ptr<Lexicon> lexicon;

 private:
  Op op_of(const GrammarNode* node) const {
    auto found = parts_.lexical.find(node);
    return found == parts_.lexical.end() ? Op::Alt : found->second->op;
  }

  bool is_empty_text(const GrammarNode* node) const {
    return node->kind == GrammarNode::Kind::Head && node->head->term == parts_.terms.empty &&
           node->nullable();
  }

  u32 read_lexeme(const GrammarNode* node, Patterns& patterns) {
    if (op_of(node) != Op::Lexeme) return kNever;
    auto [entry, fresh] = lexeme_numbers_.try_emplace(node, u32(lexemes_.size()));
    if (fresh) {
      const Record& record = *parts_.lexical.at(node);
      const Term* filter = closed_term(parts_.pieces[record.children[1]]);
      patterns.add_classes_of(filter);
      u32 place = patterns.add(record.children[0]);
      lexemes_.push_back({place, filter, !Data(record.data).word(), patterns.is_lazy(record.children[0])});
    }
    return entry->second;
  }

  Unit read_unit(const GrammarNode* spaced, Patterns& patterns) {
    std::vector<u32> gap;
    for (const GrammarNode* ignored : spaced->children.subspan(1))
      gap.push_back(read_lexeme(ignored, patterns));
    if (std::ranges::count(gap, kNever)) malformed("what is ignored is no lexeme");
    work_.spend(gap.size() * gaps_.size() / 8);
    u32 number = u32(std::ranges::find(gaps_, gap) - gaps_.begin());
    if (number == gaps_.size()) gaps_.push_back(gap);
    return {read_lexeme(spaced->children[0], patterns), number};
  }

  // Finds the nodes that can begin with an awkward lexeme, and then those that can come just before one.
  void mark_exact_units(const std::vector<GrammarNode*>& nodes) {
    std::unordered_set<const GrammarNode*> begins, precedes;
    for (auto& [node, unit] : units_)
      if (unit.lexeme != kNever && lexicon->is_awkward(unit.lexeme)) begins.insert(node);
    for (size_t known = 0; known < begins.size() + precedes.size();) {
      known = begins.size() + precedes.size();
      for (GrammarNode* node : nodes) {
        if (units_.contains(node)) continue;
        work_.spend(1 + node->children.size() / 4);
        bool is_sequence = node->kind == GrammarNode::Kind::Seq, is_first = false,
             is_next = precedes.contains(node);
        for (size_t i = node->children.size(); i--;) {
          GrammarNode* child = node->children[i];
          bool own = begins.contains(child), is_skipped = !is_sequence || can_be_empty(child);
          if (is_next || (own && node->kind == GrammarNode::Kind::Repeat && node->max_count > 1))
            precedes.insert(child);
          is_first = own || (is_first && is_skipped);
          if (is_sequence) is_next = own || (is_next && is_skipped);
        }
        if (is_first) begins.insert(node);
      }
    }
    for (auto& [node, unit] : units_) unit.is_exact = precedes.contains(node);
  }

  // A part that is no lexeme, such as a JSON value, is to the lexer the end of one text and the start of
  // another.
  bool add_leaf_ends(GrammarNode* node, u32 from, Ends& found) override {
    if (node->kind == GrammarNode::Kind::Head) {
      if (node->nullable()) found.push_back(from);
      return true;
    }
    auto entry = units_.find(node);
    if (entry == units_.end()) return false;
    Unit unit = entry->second;
    if (unit.lexeme != kNever) {
      if (from == kProbe) return true;
      for (const GrammarNode* each : is_margin(node) ? margins_ : std::span(&node, 1))
        std::ranges::copy(lexicon->promises(units_[each], from), std::back_inserter(found));
    } else if (from == kProbe) {
      if (is_empty_text(node->children[0])) found.push_back(kProbe);
    } else if (lexicon->may_end(from)) {
      found = lexicon->promises(unit, Lexicon::kFresh);
      found.push_back(Lexicon::kFresh);
    }
    return true;
  }

  GrammarNode* shortcut(const Part& part) override {
    if (part.node->kind == GrammarNode::Kind::Head) return part.node;
    if (!is_margin(part.node)) return units_.contains(part.node) ? expand(part) : nullptr;
    GrammarNode* stand_in = choice({});
    for (GrammarNode* margin : margins_)
      margin_copies_[stand_in].push_back(expand({margin, part.from, part.to}));
    return stand_in;
  }

  bool is_margin(const GrammarNode* node) const { return !margins_.empty() && node == margins_[0]; }

  GrammarNode* expand(const Part& part) {
    Unit unit = units_[part.node];
    std::vector<GrammarNode*> items;
    if (unit.lexeme == kNever) {
      if (part.to == Lexicon::kFresh) return part.node->children[0];
      items = {part.node->children[0], ignored(unit.gap, Lexicon::kFresh, part.to)};
    } else {
      items = {terminal(unit, part.from, part.to)};
    }
    if (!gaps_[unit.gap].empty()) items.push_back(gap(unit.gap, part.to));
    return sequence(items);
  }

  GrammarNode* terminal(Unit unit, u32 before, u32 promise) {
    GrammarNode* node = make(GrammarNode::Kind::Head, {});
    node->head = parts_.heads.start(lexicon->term(unit, before, promise), Encoding::Utf8);
    node->cost = node->head->cost;
    return node;
  }

  GrammarNode* ignored(u32 number, u32 before, u32 promise) {
    std::vector<GrammarNode*> options;
    for (u32 lexeme : gaps_[number]) options.push_back(terminal({lexeme, number}, before, promise));
    return choice(options);
  }

  GrammarNode* gap(u32 number, u32 promise) {
    GrammarNode*& loop = gap_nodes_[{number, promise}];
    if (!loop) {
      loop = make(GrammarNode::Kind::Repeat, {ignored(number, kNever, promise)});
      loop->max_count = kUnbounded;
    }
    return loop;
  }

  GrammarNode* body_;
  std::span<GrammarNode*> margins_;
  MarginCopies margin_copies_;
  const LexedParts& parts_;
  std::vector<Lexeme> lexemes_;
  std::vector<std::vector<u32>> gaps_;
  std::unordered_map<const GrammarNode*, u32> lexeme_numbers_;
  std::unordered_map<const GrammarNode*, Unit> units_;
  std::map<std::pair<u32, u32>, GrammarNode*> gap_nodes_;
};

}  // namespace

std::vector<GrammarNode*> rewrite_lexed(const std::vector<GrammarNode*>& nodes, const LexedParts& parts,
                                        NodeGraph& graph) {
  const GrammarNode* top = graph.root;
  for (size_t hops = 0; hops < nodes.size() && !parts.lexical.contains(top); ++hops) {
    if (top->children.size() != 1 || top->kind == GrammarNode::Kind::Repeat) break;
    top = top->children[0];
  }
  for (GrammarNode* node : nodes) {
    auto record = parts.lexical.find(node);
    if (record == parts.lexical.end() || record->second->op != Op::Lexed) continue;
    Promises promises(node, node == top, u32(graph.scanners.size()), parts);
    *node = *promises.rewrite();
    graph.scanners.push_back(promises.lexicon);
    graph.is_context_free = false;
  }
  return nodes_under(graph.root, parts.work, [&](GrammarNode* node) {
    auto record = parts.lexical.find(node);
    if (record != parts.lexical.end() && record->second->op != Op::Lexed)
      malformed("a terminal has no lexer");
    graph.has_non_empty |= node->kind == GrammarNode::Kind::NonEmpty;
    return true;
  });
}

}  // namespace mw
