// Turns recursion at either end of a rule into repeats.
//
// For any languages, the least solution of
//
//     A = A infix A | A suffix | prefix A | core
//
// is `unit (infix unit)*`, where `unit = prefix* core suffix*`. That holds even if those parts mention A, so
// only recursion with text on both sides of it is left. It also leaves one parse of 1 + 2 + 3.
#include "normalise/ends.hpp"
#include "normalise/recursion.hpp"

namespace mw::normalise {
namespace {

// The loops for mutual recursion grow very fast with the rules. What is not looped ends up as tail calls.
constexpr size_t kMostLoopedTogether = 2, kMostWithoutLeftRecursion = 5;
// Loops that need more new nodes than this, on top of half as many again, are slower than the recursion.
constexpr size_t kFreeGrowth = 8;

// How many of the parts of `nodes` hold an open rule.
size_t recursive_size(const List& nodes, Builder& builder) {
  Set seen;
  List pending;
  auto meet = [&](Expression* node) {
    if (node->is_open && seen.insert(node).second) pending.push_back(node);
  };
  std::ranges::for_each(nodes, meet);
  size_t edges = 0;
  for (size_t i = 0; i < pending.size(); ++i) {
    if (pending[i]->is(Form::Rule)) continue;
    edges += pending[i]->items.size();
    std::ranges::for_each(pending[i]->items, meet);
  }
  builder.spend(2 + seen.size() + edges / 2);
  return 1 + seen.size();
}

bool pays(const List& looped, const List& written, Builder& builder) {
  size_t size = recursive_size(looped, builder);
  return size <= kFreeGrowth || size <= recursive_size(written, builder) * 3 / 2 + kFreeGrowth;
}

// The rest of `node`, if it begins with a `start` that cannot be empty. Otherwise null.
Expression* rest_after(Expression* node, Expression* start, Builder& builder) {
  List first = steps(start), items = steps(node);
  auto [unmatched, rest] = std::ranges::mismatch(first, items);
  return start->shortest && unmatched == first.end() ? builder.seq({rest, items.end()}) : nullptr;
}

Expression* looped(Expression* rule, End& left, End& right, Builder& build) {
  Expression* body = left.unpad(right.unpad(rule->body(), rule), rule);
  body = left.unloop(right.unloop(body, rule), rule);
  auto [after_rule, others] = left.split(body, rule);
  auto [prefix, core] = right.split(others, rule);
  if (after_rule == build.nothing && prefix == build.nothing) return core;
  auto [infix, suffix] = right.split(build.loop_body(after_rule), rule);
  // A list, `item separator A | item`: looping this way round holds each item once.
  if (Expression* separator = suffix == build.nothing ? rest_after(prefix, core, build) : nullptr) {
    prefix = build.nothing;
    infix = build.alt({infix, separator});
  }
  Expression* unit = build.seq({build.repeat(prefix), core, build.repeat(suffix)});
  return build.seq({unit, build.repeat(build.seq({infix, unit}))});
}

}  // namespace

void make_loops(const List& rules, Builder& builder, bool must_loop_left) {
  End left(builder, End::kLeft), right(builder, End::kRight);
  List bodies, loops;
  for (const Expression* rule : rules) bodies.push_back(rule->body());
  auto begins_with_rule = [&](Expression* body) { return !left.rules(body).empty(); };
  bool is_few = rules.size() <= kMostLoopedTogether ||
                (rules.size() <= kMostWithoutLeftRecursion && std::ranges::none_of(bodies, begins_with_rule));
  if (is_few && !rules.empty()) {
    for (Expression* rule : rules) {
      rule->items[0] = loops.emplace_back(looped(rule, left, right, builder));
      left.solved.insert(rule);
      right.solved.insert(rule);
    }
    // The last rule has taken in the others, so if it needs no rule then all the recursion is gone.
    if (!loops.back()->is_open || pays(loops, bodies, builder)) return;
    left.solved.clear();
    right.solved.clear();
  }
  for (size_t i = 0; Expression* rule : rules) {
    Expression* body = rule->items[0] = bodies[i++];
    if (Expression* loop = looped(rule, left, right, builder);
        loop == body || pays({loop}, {body}, builder)) {
      rule->items[0] = loop;
    } else if (must_loop_left) {
      auto [suffix, core] = left.split(body, rule);
      rule->items[0] = builder.seq({core, builder.repeat(suffix)});
    }
  }
}

}  // namespace mw::normalise
