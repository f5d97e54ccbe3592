// Turns mutual left recursion into right recursion: the left-corner transform (Rosenkrantz and Lewis,
// "Deterministic Left Corner Parsing", 1970).
//
// A text of a rule in a left-recursive group begins with a branch of some member that is not left-recursive,
// and then climbs from member to member, each time adding what follows the one in the other, up to that rule.
// The result grows with the square of the group, or at worst its cube.
#include "normalise/ends.hpp"
#include "normalise/recursion.hpp"

namespace mw::normalise {
namespace {

struct GroupMember {
  struct Climb {
    Expression *tail, *higher;
  };

  Expression* start;  // its branches that begin with no member
  std::vector<Climb> climbs;
  List free_climbs;  // the members to which a climb may take no text
  List reached;      // by any number of those, itself included
};

void transform(const List& group, const Map<List>& corners, End& left, Builder& build) {
  Map<GroupMember> members;
  for (const Expression* rule : group) members[rule];
  for (Expression* rule : group) {
    Expression* start = rule->body();
    for (Expression* corner : corners.at(rule)) {
      if (!members.contains(corner)) continue;
      auto [tail, rest] = left.split(start, corner);
      start = rest;
      members[corner].climbs.push_back({build.non_empty(tail), rule});
      if (!tail->shortest) members[corner].free_climbs.push_back(rule);
    }
    members[rule].start = start;
  }

  // A climb that takes no text is folded into the next, or it would be left recursion again.
  auto free_climbs = [&](Expression* rule) -> const List& { return members[rule].free_climbs; };
  for (Expression* rule : group) {
    for (const List& found : components({rule}, free_climbs)) {
      for (Expression* above : found) {
        members[rule].reached.push_back(above);
        build.spend(4 * group.size() * (1 + members[above].climbs.size()));
      }
    }
  }

  for (Expression* goal : group) {
    Map<Expression*> onwards;
    for (const Expression* rule : group) onwards[rule] = build.rule_like(goal);
    List starts;
    for (const Expression* rule : group) {
      const List& reached = members[rule].reached;
      List ways;
      for (const Expression* above : reached)
        for (auto [tail, higher] : members[above].climbs)
          ways.push_back(build.written(Form::Seq, {tail, onwards[higher]}));
      if (std::ranges::count(reached, goal)) ways.push_back(build.empty);
      onwards[rule]->items[0] = build.written(Form::Alt, ways);
      starts.push_back(build.written(Form::Seq, {members[rule].start, onwards[rule]}));
    }
    goal->items[0] = build.written(Form::Alt, starts);
  }
}

}  // namespace

void remove_left_recursion(const List& rules, Builder& builder) {
  End left(builder, End::kLeft);
  Map<List> corners;
  for (const Expression* rule : rules) corners[rule] = left.rules(rule->body());
  for (const List& group : components(rules, [&](Expression* rule) -> const List& { return corners[rule]; }))
    if (group.size() > 1) transform(group, corners, left, builder);
}

}  // namespace mw::normalise
