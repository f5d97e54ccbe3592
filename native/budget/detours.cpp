#include "budget/detours.hpp"

#include <unordered_map>

namespace mw {
namespace {

class DetourTest {
 public:
  DetourTest(const Detours& detours, States& states) : detours_(detours), states_(states) {}

  bool passes() {
    if (states_.graph.scanners.empty() || detours_.missing.meets(kContinuationBytes)) return false;
    for (const auto& scanner : states_.graph.scanners) {
      auto keeps_cost = scanner->without(detours_.missing, detours_.absent);
      if (!keeps_cost) return false;
      keeps_cost_[scanner.get()] = *std::move(keeps_cost);
    }
    std::vector<const GrammarNode*> nodes = nodes_by_rank();
    auto is_lexed = [](const GrammarNode* node) {
      const Head* head = node->head;
      return !node->collection && (!head || head->scan() || (!head->tokens && !head->first.any()));
    };
    if (!std::ranges::all_of(nodes, is_lexed)) return false;
    facts_.resize(states_.nodes().size());
    for (bool changed = true; std::exchange(changed, false);) {
      states_.work.note(nodes.size() / 4);
      for (const GrammarNode* node : nodes) {
        Facts& facts = facts_[node->rank];
        if (facts == Facts{true, true}) continue;
        Facts before = std::exchange(facts, facts_of(*node));
        changed |= facts != before;
      }
    }
    return later_parts_are_cheap();
  }

 private:
  struct Facts {
    bool is_solid_cheap = false;  // one of its cheapest texts, the empty one aside, lacks the missing bytes
    bool is_enterable = false;    // a text of it can begin with a byte that is not absent

    bool operator==(const Facts&) const = default;
  };

  std::vector<const GrammarNode*> nodes_by_rank() {
    std::vector<const GrammarNode*> nodes;
    for (const GrammarNode* node : states_.nodes())
      if (node && node->matches_something()) nodes.push_back(node);
    return nodes;
  }

  Facts known(const GrammarNode* node) const {
    return node->matches_something() ? facts_[node->rank] : Facts{};
  }
  bool is_cheap(const GrammarNode* node) const { return node->nullable() || known(node).is_solid_cheap; }

  Facts facts_of(const GrammarNode& node) const {
    if (const Head* head = node.head)
      return {head->scan() && keeps_cost_.at(head->scan()->scanner)(*head->scan()),
              !head->first.within(detours_.absent)};
    bool is_sequence = node.kind == GrammarNode::Kind::Seq, is_first = true, are_all_cheap = true;
    Facts any;
    for (const GrammarNode* child : node.children) {
      bool is_cheapest =
          node.kind == GrammarNode::Kind::Repeat || (child->nullable() ? child->solid_cost : child->cost) ==
                                                        (node.nullable() ? node.solid_cost : node.cost);
      any.is_solid_cheap |= is_cheapest && known(child).is_solid_cheap;
      any.is_enterable |= is_first && known(child).is_enterable;
      is_first &= !is_sequence || child->nullable();
      are_all_cheap &= is_cheap(child);
    }
    return is_sequence && !node.nullable() ? Facts{are_all_cheap, any.is_enterable} : any;
  }

  // These are what a stack can hold: all but the first child of a sequence, and the rounds that a repeat
  // needs.
  bool later_parts_are_cheap() const {
    std::vector<bool> met(facts_.size());
    for (std::vector<const GrammarNode*> pending{states_.graph.root}; !pending.empty();) {
      const GrammarNode* node = pending.back();
      pending.pop_back();
      if (!known(node).is_enterable || met[node->rank]) continue;
      met[node->rank] = true;
      bool is_sequence = node->kind == GrammarNode::Kind::Seq;
      bool needs_all = is_sequence || (node->kind == GrammarNode::Kind::Repeat && node->min_count > 1);
      auto later = node->children.subspan(is_sequence);
      if (needs_all && !std::ranges::all_of(later, [&](auto* child) { return is_cheap(child); }))
        return false;
      pending.insert(pending.end(), node->children.begin(), node->children.end());
    }
    return true;
  }

  const Detours& detours_;
  States& states_;
  std::unordered_map<const Scanner*, Scanner::KeepsCost> keeps_cost_;
  std::vector<Facts> facts_;  // by rank
};

}  // namespace

Detours detours_for(const Vocabulary& vocabulary, const u32* permitted) {
  Detours detours{vocabulary.missing_bytes(permitted), {}};
  std::array<bool, 256> is_held{};
  for (u32 token = 0; token < vocabulary.size(); ++token)
    if (!permitted || test_bit(permitted, token))
      for (char byte : vocabulary.texts()[token]) is_held[u8(byte)] = true;
  detours.missing.each([&](u8 byte) {
    if (!is_held[byte]) detours.absent.add(byte);
  });
  return detours;
}

bool are_free(const Detours& detours, States& states) { return DetourTest(detours, states).passes(); }

}  // namespace mw
