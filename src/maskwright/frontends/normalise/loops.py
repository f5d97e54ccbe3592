"""Turns recursion at either end of a rule into repeats.

For any languages, the least solution of

    A = A infix A | A suffix | prefix A | core

is `unit (infix unit)*`, where `unit = prefix* core suffix*`. That holds even if those parts mention `A`, so
only recursion with text on both sides of it is left. It also leaves one parse of `1 + 2 + 3`.
"""

from __future__ import annotations

from collections.abc import Sequence

from maskwright.frontends.normalise.builder import Builder, steps
from maskwright.frontends.normalise.ends import LEFT, RIGHT, End
from maskwright.ir.nodes import NOTHING, Node, Rule, children

# The loops for mutual recursion grow very fast with the rules. What is not looped ends up as tail calls.
_MOST_RULES_LOOPED_TOGETHER = 2
_MOST_WITHOUT_LEFT_RECURSION = 5
# Loops that need more new nodes than this, on top of half as many again, are slower than the recursion.
_FREE_GROWTH = 8


def make_loops(rules: Sequence[Rule], builder: Builder, *, must_loop_left: bool) -> None:
    """Rewrite the bodies of `rules`, which are open in `builder`, where that pays.

    With `must_loop_left`, none begins with itself directly afterwards, whether that pays or not.
    """
    left, right = End(builder, LEFT), End(builder, RIGHT)
    bodies = [rule.body for rule in rules]
    is_few = len(rules) <= _MOST_RULES_LOOPED_TOGETHER
    is_few = is_few or (len(rules) <= _MOST_WITHOUT_LEFT_RECURSION and not any(map(left.rules, bodies)))
    if rules and is_few:
        for rule in rules:
            rule.body = _looped(rule, left, right)
            left.solved.add(rule)
            right.solved.add(rule)
        # The last rule has taken in the others, so if it needs no rule then all the recursion is gone.
        if rules[-1].body not in builder.open or _pays([rule.body for rule in rules], bodies, builder):
            return
        left.solved.clear()
        right.solved.clear()
    for rule, body in zip(rules, bodies, strict=True):
        rule.body = body
        looped = _looped(rule, left, right)
        if looped is body or _pays([looped], [body], builder):
            rule.body = looped
        elif must_loop_left:
            suffix, core = left.split(body, rule)
            rule.body = builder.seq((core, builder.repeat(suffix)))


def _looped(rule: Rule, left: End, right: End) -> Node:
    build = left.builder
    body = left.unpad(right.unpad(rule.body, rule), rule)
    body = left.unloop(right.unloop(body, rule), rule)
    suffix, core = left.split(body, rule)
    prefix, core = right.split(core, rule)
    if suffix is prefix is NOTHING:
        return core
    infix, suffix = right.split(build.loop_body(suffix), rule)
    if suffix is NOTHING and (separator := _after(prefix, core, build)) is not None:
        # A list, `item separator A | item`: looping this way round holds each item once.
        prefix, infix = NOTHING, build.alt((infix, separator))
    unit = build.seq((build.repeat(prefix), core, build.repeat(suffix)))
    return build.seq((unit, build.repeat(build.seq((infix, unit)))))


def _pays(new: Sequence[Node], old: Sequence[Node], builder: Builder) -> bool:
    size = _recursive_size(new, builder)
    return size <= _FREE_GROWTH or size <= _recursive_size(old, builder) * 3 // 2 + _FREE_GROWTH


def _recursive_size(nodes: Sequence[Node], builder: Builder) -> int:
    """How many of the parts of `nodes` hold an open rule."""
    seen = builder.open.intersection(nodes)
    pending = list(seen)
    edges = 0
    for node in pending:
        if type(node) is not Rule:
            for child in children(node):
                edges += 1
                if child in builder.open and child not in seen:
                    seen.add(child)
                    pending.append(child)
    builder.work.spend(2 + len(seen) + edges // 2)
    return 1 + len(seen)


def _after(node: Node, start: Node, builder: Builder) -> Node | None:
    """The rest of `node`, if it begins with a `start` that cannot be empty."""
    first = tuple(steps(start))
    if builder.shortest[start] and tuple(steps(node)[: len(first)]) == first:
        return builder.seq(steps(node)[len(first) :])
    return None
