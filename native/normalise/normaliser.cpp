#include "normalise/normaliser.hpp"

#include "normalise/recursion.hpp"

namespace mw::normalise {
namespace {

constexpr u64 kRuleCost = 8;

bool is_finished(const Expression* node) { return node->is_built && !node->is_open; }

Expression* replaced(Expression* node, const Map<Expression*>& replacements) {
  auto found = replacements.find(node);
  return found == replacements.end() ? node : found->second;
}

}  // namespace

Expression* Normaliser::result(Expression* rule) {
  if (auto stale = stale_.extract(rule)) {
    Expression* node = resolved_[rule];
    resolved_[rule] = rebuild(node, outline(node, *stale.mapped()), *stale.mapped());
  }
  return replaced(rule, resolved_);
}

void Normaliser::resolve(const List& rules, Pass pass) {
  auto used_by = [this](Expression* rule) -> const List& { return rules_used_by(rule); };
  for (const List& group : components(rules, used_by)) {
    Expression* rule = group[0];
    Built built;
    if (group.size() == 1 && std::ranges::count(uses_[rule], rule) == 0)
      resolved_[rule] = rebuild_body(rule, built);
    else
      resolve_recursive(group, pass);
  }
}

void Normaliser::resolve_recursive(const List& group, Pass pass) {
  Map<Least> least = least_matches(group);
  List live;
  for (Expression* rule : group) {
    if (least[rule] != Least::NoText) {
      live.push_back(rule);
      continue;
    }
    resolved_[rule] = build_.nothing;
    if (pass == Pass::AsWritten) endless_.push_back(rule);
  }

  // The rules that break the cycles get stand-ins, and the others are inlined into those.
  List kept = cycle_breakers(live, uses_, build_), stand_ins;
  auto can_be_empty = [&](const Expression* rule) { return least[rule] == Least::Empty; };
  auto is_stripped = [&](const Expression* rule) { return can_be_empty(rule) && pass != Pass::AsWritten; };
  for (const Expression* rule : kept) {
    Expression* stand_in =
        stand_ins.emplace_back(build_.adopt(build_.rule_like(rule), 1, pass != Pass::Final));
    resolved_[rule] = is_stripped(rule) ? build_.repeat(stand_in, 0, 1) : stand_in;
  }
  Built built;
  auto used_by = [&](Expression* rule) { return uses_[rule]; };
  auto is_resolved = [&](const Expression* rule) { return resolved_.contains(rule); };
  for (Expression* start : live)
    for (const Vertex& rule : postorder(start, used_by, is_resolved, build_))
      resolved_[rule.node] = rebuild_body(rule.node, built);
  for (size_t i = 0; i < kept.size(); ++i) {
    Expression* body = rebuild_body(kept[i], built);
    stand_ins[i]->items[0] = is_stripped(kept[i]) ? build_.non_empty(body) : body;
  }
  if (pass == Pass::Final) return;

  bool hides_recursion = pass == Pass::AsWritten && std::ranges::any_of(kept, can_be_empty);
  make_loops(stand_ins, build_, !hides_recursion);
  if (!hides_recursion) remove_left_recursion(stand_ins, build_);
  resolve(stand_ins, hides_recursion ? Pass::NonEmpty : Pass::Final);
  auto rebuilt = std::make_shared<Built>();
  for (const Expression* rule : live) stale_[rule] = rebuilt;
}

Normaliser::Outline Normaliser::outline(Expression* start, const Built& done) {
  Outline found;
  Set seen;
  std::vector<std::pair<Expression*, size_t>> path;
  auto enter = [&](Expression* node) {
    if (!node->is(Form::Rule) && !is_finished(node) && !done.contains(node) && seen.insert(node).second)
      path.emplace_back(node, 0);
  };
  size_t edges = 1;
  for (enter(start); !path.empty();) {
    auto& [node, next] = path.back();
    if (next < node->items.size()) {
      enter(node->items[next++]);
      continue;
    }
    edges += next;
    found.parts.push_back(node);
    for (Expression* child : node->items)
      if (child->is(Form::Rule)) found.rules.push_back(child);
    path.pop_back();
  }
  if (start->is(Form::Rule)) found.rules.push_back(start);
  build_.spend(found.parts.size() + edges);
  return found;
}

// The unresolved rules in the body, once for each mention.
const List& Normaliser::rules_used_by(Expression* rule) {
  build_.spend(kRuleCost);
  List& uses = uses_[rule] = (outlines_[rule] = outline(rule->body(), {})).rules;
  std::erase_if(uses, is_finished);
  return uses;
}

Expression* Normaliser::rebuild_body(Expression* rule, Built& built) {
  return rebuild(rule->body(), outlines_[rule], built);
}

// `node` through the builder, with each rule replaced by what it has been resolved to.
Expression* Normaliser::rebuild(Expression* node, const Outline& outline, Built& built) {
  for (Expression* rule : outline.rules)
    if (!built.contains(rule)) built[rule] = result(rule);
  List items;
  for (const Expression* part : outline.parts) {
    if (built.contains(part)) continue;
    items.clear();
    for (Expression* child : part->items) items.push_back(replaced(child, built));
    built[part] = part->is(Form::Seq)        ? build_.seq(items)
                  : part->is(Form::Repeat)   ? build_.repeat(items[0], part->counts.low, part->counts.high)
                  : part->is(Form::Label)    ? build_.label(items[0], part->tag)
                  : part->is(Form::NonEmpty) ? build_.non_empty(items[0])
                                             : build_.alt(items);
  }
  return replaced(node, built);
}

// A least fixed point: a rule is looked at again whenever one that it uses has changed.
Map<Normaliser::Least> Normaliser::least_matches(const List& group) {
  Map<Least> least;
  Map<List> users;
  for (Expression* rule : group) {
    least[rule] = Least::NoText;
    for (const Expression* used : uses_[rule]) users[used].push_back(rule);
  }
  Set queued(group.begin(), group.end());
  for (std::deque<Expression*> pending(group.rbegin(), group.rend()); !pending.empty(); pending.pop_front()) {
    Expression* rule = pending.front();
    queued.erase(rule);
    Least found = least_match(rule, least);
    if (found >= least[rule]) continue;
    least[rule] = found;
    for (Expression* user : users[rule])
      if (least[user] > found && queued.insert(user).second) pending.push_back(user);
  }
  return least;
}

Normaliser::Least Normaliser::least_match(Expression* rule, Map<Least>& least) {
  // What is not in `least` is a leaf, or a rule that has been resolved.
  auto of = [&](Expression* node) {
    if (auto known = least.find(node); known != least.end()) return known->second;
    const Expression* leaf = node->is(Form::Rule) ? result(node) : node;
    return leaf == build_.nothing ? Least::NoText : leaf->shortest ? Least::Text : Least::Empty;
  };
  size_t edges = 1;
  for (const Expression* part : outlines_[rule].parts) {
    edges += part->items.size();
    bool is_choice = part->is(Form::Alt);
    Least found = is_choice ? Least::NoText : part->is(Form::NonEmpty) ? Least::Text : Least::Empty;
    for (Expression* child : part->counts.low ? Items(part->items) : Items())
      found = is_choice ? std::min(found, of(child)) : std::max(found, of(child));
    least[part] = found;
  }
  build_.spend(3 * edges);
  return of(rule->body());
}

}  // namespace mw::normalise
