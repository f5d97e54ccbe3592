"""Turns mutual left recursion into right recursion: the left-corner transform.

A text of a rule in a left-recursive group begins with a branch of some member that is not left-recursive, and
then climbs from member to member, each time adding what follows the one in the other, up to that rule.
"""

from __future__ import annotations

from collections.abc import Sequence

from maskwright.frontends.normalise.builder import Builder
from maskwright.frontends.normalise.ends import LEFT, End
from maskwright.frontends.normalise.graph import components
from maskwright.ir.nodes import EMPTY_TEXT, NOTHING, Alt, Node, Rule, Seq


def remove_left_recursion(rules: Sequence[Rule], builder: Builder) -> None:
    """Rewrite `rules`, of which none matches the empty text or begins with itself directly."""
    left = End(builder, LEFT)
    corners = {rule: left.rules(rule.body) for rule in rules}
    for group in components(rules, corners.__getitem__):
        if len(group) > 1:
            _transform(group, corners, left)


def _transform(group: list[Rule], corners: dict[Rule, list[Rule]], left: End) -> None:
    build = left.builder
    starts: dict[Rule, Node] = {}
    climbs: dict[Rule, list[tuple[Node, Rule]]] = {rule: [] for rule in group}
    free_climbs: dict[Rule, list[Rule]] = {rule: [] for rule in group}
    for rule in group:
        rest = rule.body
        for corner in filter(climbs.__contains__, corners[rule]):
            tail, rest = left.split(rest, corner)
            climbs[corner].append((build.non_empty(tail), rule))
            if not build.shortest[tail]:
                free_climbs[corner].append(rule)
        starts[rule] = rest

    # A climb that takes no text is folded into the next, or it would be left recursion again.
    reached: dict[Rule, list[Rule]] = {}
    for rule in group:
        reached[rule] = [above for found in components((rule,), free_climbs.__getitem__) for above in found]
        build.work.spend(4 * len(group) * sum(1 + len(climbs[above]) for above in reached[rule]))

    for goal in group:
        onwards = {rule: Rule(goal.name, NOTHING, goal.offset) for rule in group}
        for rule, rest_of_goal in onwards.items():
            ways = [Seq((tail, onwards[higher])) for above in reached[rule] for tail, higher in climbs[above]]
            rest_of_goal.body = Alt([*ways, EMPTY_TEXT] if goal in reached[rule] else ways)
        goal.body = Alt([Seq((starts[rule], onwards[rule])) for rule in group])
